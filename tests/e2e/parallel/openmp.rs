//! `--openmp`, with GCC's runtime and with LLVM's.

use std::process::Command;

use ktau_tests::{Function, Lab, Process, Report, Thread, lab, require_programs};

use super::jobs::{callees, compile, line_of, read, row};

const RESULTS: &str = "results 382500 2 28 4";
const LLVM_RUNTIME: &str = "/usr/lib/llvm-14/lib/libomp.so";

fn calls(report: &Report, name: &str) -> u64 {
    let functions = report.threads.iter().flat_map(|thread| &thread.functions);
    functions.filter(|it| it.name == name).map(|it| it.calls).sum()
}

fn sets_work_apart_from_waiting(lab: &Lab, compiler: &str) {
    compile(lab, compiler, "teams.c", "teams");
    let run = lab.ktaud(&["--openmp"]).launch(&Command::new(lab.path("teams"))).finish().success();
    let (report, lines) = (&run.report, run.ktaud.stdout.lines().collect::<Vec<_>>());
    assert_eq!(lines[1], RESULTS);
    let clock: Vec<f64> = lines[0].split(' ').skip(1).map(|word| word.parse().unwrap()).collect();

    const UNEVEN: &str = "omp parallel in uneven";
    let team = report.threads_with(UNEVEN);
    assert_eq!(team.len(), 2);
    let wait_in = |thread: &Thread, construct: &str, wait: &str| {
        let callees = callees(&run.output, thread, construct).into_iter();
        callees.filter(|it| it.name == wait).map(|it| (it.calls, it.own_ns)).next().unwrap()
    };
    let line = line_of("teams.c", "// uneven");
    for (thread, work_ns) in team.iter().zip(&clock) {
        let Function { calls, open, own, more, .. } = thread.function(UNEVEN);
        assert_eq!((*calls, *open), (1, false));
        assert!(
            more["kind"] == "openmp" && more["file"] == "teams.c" && more["line"] == line,
            "{more:?}"
        );
        assert_eq!(own.routine("SYSCALL", "clock_nanosleep").calls, 1);
        assert!((own.wall_ns as f64 / work_ns - 1.0).abs() < 0.25, "{} {work_ns}", own.wall_ns);
        assert_eq!(thread.function("omp barrier").more["kind"], "openmp_wait");
    }
    // It would be 300 ms longer with the idle time that follows.
    let (barriers, waited_ns) = wait_in(team[1], UNEVEN, "omp barrier");
    assert!(barriers == 1 && (waited_ns as f64 - clock[2]).abs() < 200e6, "{waited_ns} {clock:?}");
    assert!(wait_in(team[0], UNEVEN, "omp barrier").1 < waited_ns / 2);

    let [holder, waiter] = [0, 1].map(|it| wait_in(team[it], "omp parallel in locks", "omp lock"));
    assert!((holder.0, waiter.0) == (1, 1) && waiter.1 > holder.1, "{holder:?} {waiter:?}");
    let counted =
        ["omp critical", "omp task in tasks", "omp parallel in loops", "omp parallel in nested"];
    assert_eq!(counted.map(|name| calls(report, name)), [2, 8, 100, 6]);
    let in_tasks = team.iter().filter_map(|thread| thread.find("omp task in tasks"));
    assert_eq!(
        in_tasks.map(|it| it.own.routine("SYSCALL", "clock_nanosleep").calls).sum::<u64>(),
        8
    );

    let text = run.text();
    let row = row(&text, "OpenMP constructs", &format!("{UNEVEN} (teams.c:{line})"));
    let imbalance: f64 = row[8].trim_end_matches('%').parse().unwrap();
    let expected = 100.0 * (clock[0] - clock[1]) / 2.0 / clock[0];
    assert!(row[..2] == ["1", "2"] && (imbalance - expected).abs() < 8.0, "{expected} {text}");
}

#[test]
fn work_is_apart_from_waiting_with_gcc() {
    sets_work_apart_from_waiting(&lab!(), "cc -O2 -fopenmp");
}

#[test]
fn work_is_apart_from_waiting_with_clang() {
    let lab = lab!();
    require_programs!("clang-14");
    sets_work_apart_from_waiting(&lab, "clang-14 -O2 -fopenmp");
}

#[test]
fn gccs_code_on_llvms_runtime_counts_each_wait_once_and_needs_no_daemon() {
    let lab = lab!();
    require_programs!("clang-14");
    compile(&lab, "cc -O2 -fopenmp", "teams.c", "teams");
    let mut run = lab.ktau_run("none", &["--openmp"], Command::new("./teams").arg("quick"));
    Process::run(run.env("LD_PRELOAD", LLVM_RUNTIME)).success();
    let report = read(&lab, "ktau-out");
    let counted = ["omp critical", "omp lock", "omp task in tasks", "omp parallel in loops"];
    assert_eq!(counted.map(|name| calls(&report, name)), [2, 2, 8, 100]);
}

#[test]
fn plugins_keep_the_runtimes_that_they_bring() {
    let lab = lab!();
    require_programs!("clang-14", "python3");
    compile(&lab, "cc -O2 -fopenmp -shared -fPIC", "teams.c", "gcc.so");
    compile(&lab, "clang-14 -O2 -fopenmp -shared -fPIC", "teams.c", "llvm.so");
    let script = "import ctypes
for name in ['./gcc.so', './llvm.so']: ctypes.CDLL(name).main(2, None)";
    let mut python = Command::new("python3");
    python.args(["-c", script]).current_dir(lab.directory());
    let alone = Process::run(&python).success().stdout;
    assert_eq!(Process::run(&lab.ktau_run("none", &["--openmp"], &python)).success().stdout, alone);
    assert_eq!(calls(&read(&lab, "ktau-out"), "omp parallel in loops"), 200);
}
