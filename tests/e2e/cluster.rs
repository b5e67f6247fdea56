//! MPI jobs, and several nodes that write into one directory.

use std::fs;
use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_DAEMON, AS_NOBODY, Lab, Process, Report, built, ktau, lab, real_time_turn, require,
    require_programs, shell, workload, wrapped,
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const MPIRUN: &str = "mpirun --oversubscribe --bind-to none --mca btl self,vader --mca pml ob1 \
    --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1";

/// Compiles the solver, with regions of its own if it is given a `library`.
fn solver(lab: &Lab, library: Option<&str>) -> String {
    ["ktau", "libktau.so", "libktau_mpi.so"].iter().for_each(|name| drop(lab.install(name)));
    let mut compiler = Command::new("mpicc");
    compiler.args(["-O1", "-Wall", "-Werror", "-o", &lab.path("solver"), "tests/mpi/solver.c"]);
    if let Some(library) = library {
        compiler.args([
            "-DREGIONS",
            "-Iprofiler-client/include",
            "-Wl,--gc-sections,--strip-debug,-rpath,$ORIGIN",
        ]);
        compiler.arg(library);
    }
    Process::run(compiler.current_dir(ROOT)).success();
    lab.path("solver")
}

pub fn mpirun(lab: &Lab, arguments: &str) -> Command {
    let mut command = Command::new("env");
    command.args(MPIRUN.split_whitespace().chain(arguments.split_whitespace()));
    command.envs(["HOME", "TMPDIR"].map(|name| (name, lab.directory())));
    command.env("KTAU_SOCKET", lab.path("socket")).current_dir(lab.directory());
    command
}

fn usable_cpus() -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// A process named `noisy`. No ordinary work can keep it from `cpu`.
fn noise(lab: &Lab, user: &[&str], cpu: usize) -> Process {
    let (noisy, cpu) = (lab.public(&workload("noisy", &[])), cpu.to_string());
    Process::serving(&wrapped(
        &[&["chrt", "-f", "2", "taskset", "-c", &cpu], user].concat(),
        &noisy,
    ))
}

/// The N of each thread that called `function`, with its number of calls.
fn calls_by_rank(report: &Report, function: &str) -> Vec<(u32, u64)> {
    let threads = report.threads_with(function).into_iter();
    threads.map(|thread| (thread.node, thread.function(function).calls)).collect()
}

#[test]
fn the_noisy_process_on_one_ranks_core_is_named() {
    let lab = lab!();
    require_programs!("mpirun", "mpicc", "strip");
    let cpus = usable_cpus();
    require!(cpus.len() >= 2, "it takes two CPUs");
    let _node = lab.serve("socket", &["chrt", "-f", "3"], &[]);
    let solver = solver(&lab, built("libktau.a").to_str());
    // The service comes before the job, so reading symbols would make it the greater culprit.
    Process::run(Command::new("strip").arg(&solver)).success();
    let run = format!("./ktau run --mpi --no-stacks --no-waits -o prof -- {solver} 12");
    let ranks =
        [cpus[0], cpus[0], cpus[1], cpus[0]].map(|cpu| format!("-np 1 taskset -c {cpu} {run}"));
    // The machine's other work would be a true culprit too, so the job comes before it.
    let launcher = [&["chrt", "-r", "1"], AS_NOBODY].concat();
    let turn = real_time_turn();
    let noise = noise(&lab, AS_NOBODY, cpus[1]);
    let job = Process::run(&wrapped(&launcher, &mpirun(&lab, &ranks.join(" : "))));
    let culprit = format!("noisy (pid {}) took", noise.pid());
    drop((noise, turn));
    assert_eq!(job.success().stdout, "residual 336\n");

    let report = Report::read(Path::new(&lab.path("prof")));
    for function in ["relax", "MPI_Sendrecv", "MPI_Allreduce"] {
        assert_eq!(calls_by_rank(&report, function), [0, 1, 2, 3].map(|rank| (rank, 12)));
    }
    let mut by_rank = ktau(&["report", "--by", "rank", &lab.path("prof")]);
    let text = Process::run(by_rank.env("COLUMNS", "500")).success().stdout;
    let finding = text.lines().find(|line| line.starts_with("Rank ")).unwrap_or_default();
    let words = ["Rank 2 on ", &format!("(CPUs {})", cpus[1]), " in relax,", &culprit];
    assert!(words.iter().all(|word| finding.contains(word)), "{text}");
}

#[test]
fn mpi_calls_are_regions_without_a_rebuild_and_beside_the_shared_library() {
    let lab = lab!();
    require_programs!("mpirun", "mpicc");
    let _node = lab.serve("socket", &[], &[]);
    for (out, library) in [("plain", None), ("shared", Some(lab.install("libktau.so")))] {
        let solver = solver(&lab, library.as_deref());
        let job = mpirun(&lab, &format!("-np 2 ./ktau run --mpi -o {out} -- {solver} 3"));
        assert_eq!(Process::run(&wrapped(AS_NOBODY, &job)).success().stdout, "residual 9\n");
        let report = Report::read(Path::new(&lab.path(out)));
        assert_eq!(calls_by_rank(&report, "MPI_Allreduce"), [(0, 3), (1, 3)]);
        assert_eq!(calls_by_rank(&report, "MPI_Finalize"), [(0, 1), (1, 1)]);
        assert_eq!(report.threads_with("relax").len(), if library.is_some() { 2 } else { 0 });
        assert_eq!(report.warnings_about("second copy"), 0);
        assert!(report.threads.iter().all(|thread| thread.total.user_ns.is_some()));
    }
}

#[test]
fn ktaud_around_mpirun_numbers_by_rank() {
    let lab = lab!();
    require_programs!("mpirun", "mpicc");
    let job = mpirun(&lab, &format!("-np 3 {} 2", solver(&lab, built("libktau.a").to_str())));
    let report = lab.ktaud(&[]).for_nobody().launch(&job).finish().success().report;
    assert_eq!(calls_by_rank(&report, "relax"), [(0, 2), (1, 2), (2, 2)]);
    assert!(report.threads_with("relax").iter().all(|thread| thread.more["rank"] == thread.node));
}

#[test]
fn another_users_task_is_named_only_if_the_administrator_allows() {
    let lab = lab!();
    let cpu = usable_cpus()[0];
    let work = shell("i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done");
    for (name, options) in [("hidden", &[][..]), ("named", &["--name-others"])] {
        let _node = lab.serve(name, &[], options);
        let pinned = wrapped(&["taskset", "-c", &cpu.to_string()], &work);
        let run = wrapped(AS_NOBODY, &lab.ktau_run(name, &["-o", &format!("{name}-out")], &pinned));
        let turn = real_time_turn();
        let noise = noise(&lab, AS_DAEMON, cpu);
        Process::run(&wrapped(&["chrt", "-r", "1"], &run)).success();
        drop((noise, turn));
        let out = lab.path(&format!("{name}-out"));
        let has_name = fs::read_dir(&out).unwrap().any(|file| {
            fs::read(file.unwrap().path()).unwrap().windows(5).any(|word| word == b"noisy")
        });
        assert_eq!(has_name, name == "named");
        let text = Process::run(&ktau(&["report", "--noise", &out])).success().stdout;
        assert!(has_name || text.contains("another user"), "{text}");
    }
}

#[test]
fn nodes_with_a_daemon_each_share_a_directory_and_keep_another_job_out() {
    let lab = lab!();
    let nodes = ["north", "south"].map(|name| {
        let named = format!("echo {name} >/proc/sys/kernel/hostname && exec \"$@\"");
        let apart = "unshare --uts --net --pid --fork --mount-proc sh -c".split(' ');
        (name, lab.serve(name, &apart.chain([&named[..], "-"]).collect::<Vec<_>>(), &[]))
    });
    let family = lab.public(&workload("family", &["nested"]));
    // A rank's child is a context of that rank, however short its life.
    let with_child = wrapped(&["sh", "-c", "/bin/true; exec \"$@\"", "-"], &family);
    let rank = |job: &str, rank: usize| {
        let (name, node) = &nodes[rank / 2];
        let entered =
            [("uts", "uts"), ("net", "net"), ("mount", "mnt"), ("pid", "pid_for_children")]
                .map(|(kind, file)| format!("--{kind}=/proc/{}/ns/{file}", node.daemon.pid()));
        let entered = entered.each_ref().map(String::as_str);
        let run = lab.ktau_run(name, &["-o", &lab.path("prof")], &with_child);
        let mut run = wrapped(&[&["nsenter"], &entered[..], AS_NOBODY].concat(), &run);
        Process::spawn(run.env("SLURM_JOB_ID", job).env("SLURM_PROCID", rank.to_string()))
    };
    for running in [0, 1, 2, 3].map(|number| rank("41", number)) {
        running.finish().success();
    }
    let intruder = rank("42", 0).finish();
    assert_eq!(intruder.status, 125);
    intruder.assert_mentions(&["slurm-41"]);

    let report = Report::read(Path::new(&lab.path("prof")));
    let places: Vec<_> = report.threads.iter().map(|t| (t.node, t.context)).collect();
    assert_eq!(places, [0, 1, 2, 3].map(|rank| [(rank, 0), (rank, 1)]).concat());
    for thread in report.threads.iter().filter(|thread| thread.context == 0) {
        thread.assert_work("inner", 3, 60);
        assert_eq!(thread.more["host"], nodes[thread.node as usize / 2].0);
    }
}
