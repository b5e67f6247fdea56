//! ktau against tools and counters that know nothing of it.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Redis, Report, Run, lab, require_programs, workload, wrapped};

/// Checks each line `REGION GROUP ROUTINE LOW HIGH`, and returns the sum of the lower bounds for
/// each routine, which shows that there was something to count.
fn assert_within_bounds(run: &Run) -> BTreeMap<&str, u64> {
    let mut witnessed = BTreeMap::new();
    for line in run.ktaud.stdout.lines() {
        let [region, group, routine, low, high] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("five words in `{line}`");
        };
        let [low, high] = [low, high].map(|bound| bound.parse::<u64>().unwrap());
        let calls = run.report.function(region).total.routine(group, routine).calls;
        assert!((low..=high).contains(&calls), "ktau counted {calls} against `{line}`");
        *witnessed.entry(routine).or_default() += low;
    }
    witnessed
}

#[test]
fn kernel_counters_of_faults_and_switches_agree() {
    let run = lab!().launch(&workload("witness", &["rusage"]));
    let witnessed = assert_within_bounds(&run);
    assert!(["minor_fault", "blocked", "preempted"].iter().all(|name| witnessed[name] >= 10));
}

#[test]
fn kernel_counters_of_interrupts_and_softirqs_agree() {
    // The kernel would count the interrupts of ktau's samples too, which ktau leaves out.
    let (lab, witness) = (lab!(), workload("witness", &["interrupts"]));
    let run = lab.ktaud(&["--no-stacks"]).launch(&witness).finish().success();
    let witnessed = assert_within_bounds(&run);
    assert!(witnessed[ktau_tests::TIMER_IRQ] >= 5 && witnessed["TIMER"] >= 5);
}

#[test]
fn getrusage_agrees_on_major_faults() {
    // Unlike the temporary directory, this is sure to lie on a disk.
    let run = lab!().launch(&workload("witness", &["disk", env!("CARGO_TARGET_TMPDIR")]));
    assert!(assert_within_bounds(&run)["major_fault"] >= 32);
}

type Calls = BTreeMap<String, u64>;

fn calls_in(report: &Report) -> Calls {
    let mut calls = Calls::new();
    for (name, count) in report.threads.iter().flat_map(|t| t.total.calls_by_routine("SYSCALL")) {
        *calls.entry(name.to_owned()).or_default() += count;
    }
    calls
}

/// The calls in a log of `strace --follow-forks`, whose lines begin `PID NAME(`, but for those of
/// the first process, whose pid comes second.
fn calls_in_log(path: &str) -> (Calls, u32) {
    let log = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let first = log.split_whitespace().next().unwrap();
    let mut calls = Calls::new();
    for (pid, rest) in log.lines().filter_map(|line| line.split_once(' ')) {
        let call = rest.split_whitespace().next().and_then(|word| word.split_once('('));
        if let Some((name, _)) = call.filter(|_| pid != first) {
            *calls.entry(name.to_owned()).or_default() += 1;
        }
    }
    (calls, first.parse().unwrap())
}

/// Both watch the same run, since few real programs make the same calls twice.
fn assert_strace_agrees(lab: &Lab, command: &Command) -> Calls {
    let log = lab.path("strace.log");
    // strace sees its own child only from the exec on. So that is a shell, which is left out.
    let traced = wrapped(
        &["strace", "--follow-forks", "-o", &log, "sh", "-c", r#""$@"; exit"#, "sh"],
        command,
    );
    let mut report = lab.launch(&traced).report;
    let (theirs, shell) = calls_in_log(&log);
    report.threads.retain(|thread| thread.name != "strace" && thread.pid != shell);
    assert_eq!(calls_in(&report), theirs);
    theirs
}

#[test]
fn strace_agrees_on_tar() {
    let lab = lab!();
    require_programs!("strace", "tar");
    fs::create_dir(lab.path("tree")).unwrap();
    for number in 1..=50 {
        fs::write(lab.path(&format!("tree/{number}")), "x".repeat(number * 500)).unwrap();
    }
    let calls = assert_strace_agrees(&lab, Command::new("tar").args(["-czf", "tree.tgz", "tree"]));
    assert!(calls["openat"] >= 50);
}

#[test]
fn a_compile_makes_the_calls_that_strace_sees() {
    let lab = lab!();
    require_programs!("strace", "cc");
    fs::write(lab.path("hello.c"), "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n")
        .unwrap();
    let calls = assert_strace_agrees(&lab, Command::new("cc").arg("hello.c"));
    assert!(calls["exit_group"] >= 4, "the driver, the compiler, the assembler and the linker");
}

#[test]
fn redis_under_its_benchmark_agrees_with_its_own_statistics() {
    let lab = lab!();
    require_programs!("redis-check-rdb", "redis-benchmark", "redis-cli");
    let redis = Redis::start(&lab);
    let session = lab.ktaud(&[]).attach(&[redis.server.pid()]);
    let counters = || redis.statistics(["total_reads_processed", "total_writes_processed"]);
    let before = counters();
    redis.client("redis-benchmark", &["-n", "5000", "-c", "10", "-t", "set,get", "-q"]);
    let after = counters();
    redis.server.await_sleep();
    let report = session.detach().report;
    let served = &report.thread(redis.server.pid()).total;
    let [reads, writes] = ["tcp:read", "tcp:write"].map(|name| served.routine("TCP", name).calls);
    assert!(writes >= 10_000);
    // Redis answers the first query after counting its read, and the second before counting its
    // write and the read that finds the connection closed.
    assert_eq!([reads, writes], [after[0] - before[0] + 2, after[1] - before[1] + 1]);
}
