//! The rank and the job that an MPI launcher or a batch system gives a process.
//!
//! [`rank`] and [`id`] take a lookup, so that they serve for another process's environment too.

use super::pmi::Launcher;

/// MPI launchers come first: under Slurm, `mpirun`'s ranks inherit their daemon's `SLURM_PROCID`.
/// Likewise those of MPICH's `mpiexec` inherit its `PMIX_RANK`.
const RANK_VARIABLES: [&str; 8] = [
    OPEN_MPI_RANK,
    "PMI_RANK",
    "PMI_ID",
    "PMIX_RANK",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "SLURM_PROCID",
];
const OPEN_MPI_RANK: &str = "OMPI_COMM_WORLD_RANK";

/// Names the run where the launcher does not. It must be equal on all ranks.
pub const ID_VARIABLE: &str = "KTAU_RUN_ID";

/// A prefix, the variable that names a job, and others that tell its steps or namesakes apart.
/// Slurm is last, because the ranks of one `mpirun` can lie in different steps of its job.
const ID_SOURCES: [(&str, &str, &[&str]); 10] = [
    ("named", ID_VARIABLE, &[]),
    // Open MPI 4 numbers its jobs with 16 bits, but also hands each a random key.
    ("pmix", "PMIX_NAMESPACE", &["OMPI_MCA_orte_precondition_transports"]),
    ("ompi", "OMPI_MCA_ess_base_jobid", &["OMPI_MCA_orte_precondition_transports"]),
    ("hydra", "I_MPI_HYDRA_UUID", &[]),
    ("flux", "FLUX_JOB_ID", &[]),
    ("pals", "PALS_APID", &[]),
    ("alps", "ALPS_APP_ID", &[]),
    ("pmi", "PMI_KVSNAME", &[]),
    ("pmi", "PMI_JOBID", &["SLURM_STEP_ID"]),
    ("slurm", "SLURM_JOB_ID", &["SLURM_STEP_ID", "SLURM_RESTART_COUNT"]),
];

pub fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| variable(name)?.trim().parse().ok())
}

/// An id that all ranks of one job step share, and no other job has.
pub fn id(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let set = |name: &&str| variable(name).filter(|value| !value.is_empty());
    ID_SOURCES.iter().find_map(|(prefix, job, details)| {
        let job = format!("{prefix}-{}", set(job)?);
        Some(details.iter().filter_map(set).fold(job, |id, detail| format!("{id}.{detail}")))
    })
}

/// [`id`] for this process, which can also ask a launcher that sets none.
pub fn id_of_this_process() -> Option<String> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_own_id = [ID_VARIABLE, OPEN_MPI_RANK, "I_MPI_HYDRA_UUID"].map(variable);
    let launcher = has_own_id.iter().all(Option::is_none).then(|| Launcher::find(variable));
    let Some(launcher) = launcher.flatten() else { return id(variable) };
    // Under MPICH's launcher, any id in the environment is that of a job around it.
    launcher.hydra_id(variable).or_else(|| id(variable)).or_else(|| launcher.id_on_this_host())
}

/// The id of a run that is part of no job.
pub fn own_id(started_unix_ns: u64, pid: u32) -> String {
    format!("{started_unix_ns:x}-{pid}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(text: &str) -> impl Fn(&str) -> Option<String> {
        move |name| {
            let mut pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        }
    }

    #[test]
    fn mpirun_inside_slurm_gives_its_own_ranks_and_one_id() {
        let near = environment("SLURM_JOB_ID=9 SLURM_PROCID=0 PMIX_NAMESPACE=a@1 PMIX_RANK=1");
        let far = environment("SLURM_JOB_ID=9 SLURM_STEP_ID=4 PMIX_NAMESPACE=a@1 PMIX_RANK=5");
        assert_eq!((rank(&near), rank(&far)), (Some(1), Some(5)));
        assert_eq!([id(&near).unwrap(), id(&far).unwrap()], ["pmix-a@1"; 2]);
    }

    #[test]
    fn the_nearest_launcher_gives_the_rank() {
        let around = "SLURM_PROCID=0 SLURM_JOB_ID=9";
        let inner = ["PMIX_RANK=0 PMI_RANK=3", "PMIX_RANK=0 PMI_ID=3", "FLUX_TASK_RANK=3"];
        for inner in inner {
            assert_eq!(rank(environment(&format!("{around} {inner}"))), Some(3), "{inner}");
        }
        assert_eq!(id(environment(&format!("{around} FLUX_JOB_ID=f2"))).unwrap(), "flux-f2");
    }

    #[test]
    fn the_steps_of_a_slurm_job_differ() {
        assert_eq!(id(environment("SLURM_JOB_ID=9 SLURM_STEP_ID=0")).unwrap(), "slurm-9.0");
        assert_eq!(id(environment("SLURM_JOB_ID=9 SLURM_STEP_ID=1")).unwrap(), "slurm-9.1");
    }

    #[test]
    fn empty_and_malformed_values_count_as_unset() {
        let odd = environment("PMIX_NAMESPACE= PMI_RANK=-1");
        assert_eq!((rank(&odd), id(&odd)), (None, None));
    }
}
