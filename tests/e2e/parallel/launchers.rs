//! Ranks find their numbers, and each other's run, under each launcher.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, built, lab, require_programs, wrapped};

use super::jobs::{Mpi, compile, read, source};

/// The N and C of each thread that called `MPI_Init`.
fn places(lab: &Lab, directory: &str) -> Vec<(u32, u32)> {
    let report = read(lab, directory);
    report.threads_with("MPI_Init").iter().map(|thread| (thread.node, thread.context)).collect()
}

const TWO_RANKS: [(u32, u32); 2] = [(0, 0), (1, 0)];

fn ring(lab: &Lab) {
    compile(lab, "mpifort.mpich -DBINDING=90", "bindings.F90", "ring");
    // It does not end in an exec, so each rank has a parent of its own.
    fs::write(lab.path("wrapper"), "\"$@\"\nexit\n").unwrap();
}

#[test]
fn mpichs_ranks_share_a_run_through_wrappers_ports_and_an_inherited_job() {
    let lab = lab!();
    require_programs!("mpiexec.mpich", "mpifort.mpich");
    ring(&lab);
    let _node = lab.serve("socket", &[], &[]);
    let inherited = "-genv PMIX_RANK 0 -genv PMIX_NAMESPACE outer -genv SLURM_JOB_ID 7";
    for (out, options) in [("plain", ""), ("port", "-pmi-port"), ("inherited", inherited)] {
        let ranks = format!("sh wrapper ./ktau run --mpi -o {out} -- sh wrapper ./ring");
        Mpi::Mpich.run(&lab, &format!("{options} -np 2 {ranks}"));
        assert_eq!(places(&lab, out), TWO_RANKS, "{out}");
        // Without the wrappers, only the environment tells the rank.
        let ranks = format!("sh wrapper ./ktau run -o {out}-bare -- true");
        Mpi::Mpich.run(&lab, &format!("{options} -np 2 {ranks}"));
        let threads = read(&lab, &format!("{out}-bare")).threads;
        assert_eq!(threads.iter().map(|it| (it.node, it.context)).collect::<Vec<_>>(), TWO_RANKS);
    }
}

#[test]
fn mpichs_ranks_that_profile_themselves_keep_each_others_files_and_replace_the_last_jobs() {
    let lab = lab!();
    require_programs!("mpiexec.mpich", "mpifort.mpich");
    ring(&lab);
    let preload = lab.path("libktau_mpi.so");
    for _job in 0..2 {
        let ranks = format!("sh wrapper env PROFILEDIR=prof LD_PRELOAD={preload} ./ring");
        Mpi::Mpich.run(&lab, &format!("-np 2 {ranks}"));
        assert_eq!(places(&lab, "prof"), TWO_RANKS);
    }
}

#[test]
fn mpi_is_asked_for_the_rank() {
    let lab = lab!();
    require_programs!("mpiexec.mpich", "mpifort.mpich");
    ring(&lab);
    let _node = lab.serve("socket", &[], &[]);
    // This variable goes before MPICH's, and here is wrong for one of the ranks.
    let misled = "-genv OMPI_COMM_WORLD_RANK 0 -genv KTAU_RUN_ID job -np 2";
    Mpi::Mpich.run(&lab, &format!("{misled} ./ktau run --mpi -o prof -- ./ring"));
    assert_eq!(places(&lab, "prof"), TWO_RANKS);
    assert!(fs::exists(lab.path("prof/profile.1.0.0")).unwrap());
}

#[test]
fn each_step_of_srun_is_a_run_with_its_ranks() {
    let lab = lab!();
    require_programs!("srun", "mpifort.openmpi", "ip");
    compile(&lab, "mpifort.openmpi -DBINDING=90", "bindings.F90", "ring");
    let script = format!(
        "{} serve --socket socket 2>ktaud.log &
        until [ -S socket ]; do sleep 0.1; done
        srun --mpi=pmix -n 2 ./ktau run --mpi -o prof -- ./ring
        srun --mpi=none -n 3 ./ktau run -o tasks -- true
        ! srun --mpi=none -n 1 ./ktau run -o tasks -- true",
        built("ktaud").display()
    );
    let mut job = Command::new(source("slurm.sh"));
    job.args(["bash", "-ec", &script]).current_dir(lab.directory());
    job.envs([("KTAU_SOCKET", "socket"), ("OMPI_MCA_btl", "self,vader"), ("OMPI_MCA_pml", "ob1")]);
    let apart: Vec<_> =
        "unshare --net --uts --pid --fork --kill-child --mount-proc".split(' ').collect();
    let job = Process::run(&wrapped(&apart, &job)).success();
    assert_eq!(job.stdout, "3\n");
    job.assert_mentions(&["slurm-2.0"]);
    assert_eq!(places(&lab, "prof"), TWO_RANKS);
    let tasks = read(&lab, "tasks").threads;
    assert_eq!(tasks.iter().map(|thread| thread.node).collect::<Vec<_>>(), [0, 1, 2]);
    assert!(tasks.iter().all(|thread| thread.total.user_ns.is_some()));
}
