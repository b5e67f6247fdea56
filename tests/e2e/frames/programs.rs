//! Programs that others wrote, and other languages' runtimes.

use std::fs;
use std::process::Command;

use ktau_tests::{CHECKOUT, Process, Redis, in_guest, lab, require_programs, workload_path};

use super::launch;

#[test]
fn debians_redis_reads_and_writes_where_its_own_counters_say() {
    let lab = lab!();
    require_programs!("redis-benchmark");
    let redis = Redis::start(&lab);
    let session = lab.ktaud(&["--stacks"]).attach(&[redis.server.pid()]);
    let [before] = redis.statistics(["total_reads_processed"]);
    redis.client("redis-benchmark", &["-n", "2000", "-t", "set,get", "-q"]);
    let [after] = redis.statistics(["total_reads_processed"]);
    let report = session.detach().report;
    let stacks = report.thread(redis.server.pid()).stacks();
    let reads = stacks.function("readQueryFromClient").total.routine("SYSCALL", "read").calls;
    // The first query's read came before its count, and the last one's end of file after it.
    assert!((1..=2).contains(&(reads - (after - before))), "{reads} {before} {after}");
    assert!(report.whole_share() > 0.99, "{}", report.whole_share());
}

#[test]
fn a_compiles_stacks_are_whole() {
    let lab = lab!();
    let source = format!("{CHECKOUT}/tests/workloads/unlinked.c");
    let mut compile = Command::new("cc");
    let report = launch(&lab, compile.args(["-O2", "-D_GNU_SOURCE", &source, "-o", "out"])).report;
    assert!(report.whole_share() > 0.99, "{}", report.whole_share());
    assert_eq!(report.thread_named("as").more["command_line"][0], "as");
}

#[test]
fn a_stripped_go_program_has_its_names_and_counts() {
    let lab = lab!();
    let program = if in_guest() {
        workload_path("frames_go")
    } else {
        require_programs!("go");
        let (source, program) =
            (format!("{CHECKOUT}/tests/workloads/frames.go"), lab.path("frames"));
        Process::run(Command::new("go").args(["build", "-ldflags=-s -w", "-o", &program, &source]))
            .success();
        program.into()
    };
    let report = launch(&lab, &Command::new(program)).report;
    let count = |name| report.sum(|it| it.stacks().getppids_in(name));
    assert_eq!(["main.left", "main.right"].map(count), [5000, 10_000]);
    assert!(report.whole_share() > 0.99, "{}", report.whole_share());
}

#[test]
fn node_has_names_with_a_perf_map_and_advice_without() {
    let lab = lab!();
    require_programs!("node");
    let script = "function ask() { for (let n = 0; n < 300; n++) process.getegid() }\n\
                  ask(); console.log(process.pid)";
    fs::write(lab.path("a.js"), script).unwrap();
    let flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"];
    let run = launch(&lab, Command::new("node").args(flags).arg("a.js"));
    let pid = run.ktaud.stdout.trim().parse().unwrap();
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    let stacks = run.report.thread(pid).stacks();
    let ask = stacks.function("ask");
    assert_eq!((ask.total.routine("SYSCALL", "getegid").calls, ask.line), (300, Some(1)));
    let without = launch(&lab, Command::new("node").arg("a.js")).report;
    assert_eq!([&run.report, &without].map(|it| it.warnings_about(flags[0])), [0, 1]);
}
