//! The rank and the job that an MPI launcher or a batch system gives a process.
//!
//! [`rank`] and [`id`] take a lookup, so that they serve for another process's environment too.

/// MPI launchers come first: under Slurm, `mpirun`'s ranks inherit their daemon's `SLURM_PROCID`.
const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE", "SLURM_PROCID"];

/// Names the run where the launcher does not. It must be equal on all ranks.
pub const ID_VARIABLE: &str = "KTAU_RUN_ID";

/// A prefix, the variable that names a job, and others that tell its steps or namesakes apart.
/// Slurm is last, because the ranks of one `mpirun` can lie in different steps of its job.
const ID_SOURCES: [(&str, &str, &[&str]); 9] = [
    ("named", ID_VARIABLE, &[]),
    // Open MPI 4 numbers its jobs with 16 bits, but also hands each a random key.
    ("pmix", "PMIX_NAMESPACE", &["OMPI_MCA_orte_precondition_transports"]),
    ("ompi", "OMPI_MCA_ess_base_jobid", &["OMPI_MCA_orte_precondition_transports"]),
    ("hydra", "I_MPI_HYDRA_UUID", &[]),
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
