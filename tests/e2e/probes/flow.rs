//! Every way into and out of a probed function.

use std::process::Command;

use ktau_tests::{Lab, Process, Signal, built, eventually, lab, require_programs, workload};

use super::{ask, assert_nested, launch_unharmed, probed, probing, source};

#[test]
fn calls_nest_with_and_without_batches() {
    let lab = lab!();
    let command = probed(&lab, "nested");
    for withheld in ["", "uprobe_multi"] {
        let ktaud = probing(&lab, &["outer", "inn*"]).env("KTAU_WITHOUT_HOOKS", withheld);
        let report = ktaud.launch(&command).finish().success().report;
        assert_nested(&report);
        let inner = report.function("inner");
        assert_eq!(inner.more["probed"], true);
        assert!(inner.total.estimated_overhead_ns > Some(0));
        assert_eq!(report.losses["probe_exits_unpaired"], 0);
    }
}

#[test]
fn a_tail_call_leaves_no_frame_open() {
    let lab = lab!();
    let report = launch_unharmed(&lab, &["wrap", "work"], &probed(&lab, "tail_calls")).report;
    report.assert_work("wrap", 1000, 0);
    report.assert_work("work", 1000, 1000);
    let thread = report.thread_with("work");
    assert_eq!(thread.total.getppids(), 1000);
    assert!(thread.functions.iter().all(|row| !row.open && row.more["unwound"] == 0));
}

/// `catcher` calls `mid` and that `leaf`, which jumps back 100 times. Then `catcher` sleeps.
#[track_caller]
fn assert_unwinds(lab: &Lab, prefix: &str, command: &Command) {
    let names = ["catcher", "mid", "leaf"].map(|name| format!("{prefix}{name}"));
    let run = launch_unharmed(lab, &names.each_ref().map(String::as_str), command);
    assert_eq!(run.ktaud.stdout, "caught 100\n");
    let functions = &run.report.threads[0].functions;
    let [catcher, mid, leaf] =
        names.map(|name| functions.iter().find(|row| row.name.starts_with(&name)).unwrap());
    for left in [mid, leaf] {
        assert_eq!((left.calls, left.open, &left.more["unwound"]), (100, false, &100.into()));
        assert_eq!(left.total.routine("SYSCALL", "clock_nanosleep").calls, 0, "{}", left.name);
    }
    assert_eq!([mid, leaf].map(|row| &row.more["subcalls"]), [100, 0], "depth does not grow");
    assert_eq!(leaf.own.getppids(), 100);
    assert_eq!(catcher.own.routine("SYSCALL", "clock_nanosleep").calls, 1);
    assert_eq!((catcher.calls, &catcher.more["unwound"]), (1, &0.into()));
}

#[test]
fn siglongjmp_ends_the_calls_that_it_leaves() {
    let lab = lab!();
    assert_unwinds(&lab, "", &probed(&lab, "catcher"));
}

#[test]
fn an_exception_ends_the_calls_that_it_leaves() {
    let lab = lab!();
    assert_unwinds(&lab, "shop::", &lab.public(&workload("throwing", &[])));
}

#[test]
fn a_panic_ends_the_calls_that_it_leaves() {
    let lab = lab!();
    assert_unwinds(&lab, "panics::", &lab.public(&Command::new(built("examples/panics"))));
}

#[test]
fn fibers_that_change_threads_are_counted_as_unpaired() {
    let lab = lab!();
    let report =
        launch_unharmed(&lab, &["yielding", "outer", "inner"], &probed(&lab, "fibers")).report;
    let yielding = report.function("yielding");
    assert_eq!((yielding.calls, &yielding.more["unwound"]), (2, &2.into()));
    assert_eq!(yielding.total.getppids(), 0);
    assert_eq!(report.losses["probe_exits_unpaired"], 2);
    assert_nested(&report);
}

#[test]
fn go_is_refused_and_has_thread_totals() {
    let lab = lab!();
    require_programs!("go");
    let mut go = Command::new("go");
    go.args(["build", "-o", &lab.path("recursion"), &source("recursion.go")]);
    Process::run(go.env("GOCACHE", lab.path("cache")).env("GOPATH", lab.path("go"))).success();
    let command = Command::new(lab.path("recursion"));
    for pattern in ["main.descend", "*"] {
        let refusal = probing(&lab, &[pattern]).launch(&command).process.finish();
        assert_eq!((refusal.status, &*refusal.stdout), (125, ""));
        refusal.assert_mentions(&["not probed", "Go program"]);
        assert_eq!(refusal.stderr.lines().count(), 1, "{}", refusal.stderr);
    }
    let mut script = Command::new("sh");
    let refused =
        probing(&lab, &["main.*"]).launch(script.args(["-c", &lab.path("recursion")])).finish();
    for text in [&refused.ktaud.stderr, &refused.text()] {
        assert!(text.contains("use `ktaud --stacks`") && !text.contains("`--probe`"), "{text}");
    }
    let run = lab.launch(&command);
    let latency = Process::run(ktau_tests::ktau(&["report", "--latency"]).arg(&run.output));
    latency.assert_mentions(&["those of a Go program cannot be counted"]);
    assert_eq!(run.ktaud.stdout, "survived\n");
    assert_eq!(run.report.sum(|thread| thread.total.getppids()), 1);
}

#[test]
fn traps_pass_a_deadly_seccomp_filter_and_are_not_billed() {
    let lab = lab!();
    let report = launch_unharmed(&lab, &["outer", "inner"], &probed(&lab, "sandboxed")).report;
    assert_nested(&report);
    assert_eq!(report.function("outer").total.group("EXCEPT").calls, 0);
}

#[test]
fn static_probes_make_a_region_and_leave_their_semaphores_as_they_were() {
    let lab = lab!();
    let mut target = Process::serving(&probed(&lab, "orders"));
    for withheld in ["", "uprobe_multi"] {
        let ktaud = lab.ktaud(&["--usdt", "order__start..shop:order__done", "--probe", "inner"]);
        let session = ktaud.env("KTAU_WITHOUT_HOOKS", withheld).attach(&[target.pid()]);
        assert_eq!([ask(&mut target, "10"), ask(&mut target, "20")], ["1 1"; 2]);
        let report = session.detach().report;
        report.assert_work("order__start..shop:order__done", 2, 2);
        assert_eq!(report.function("order__start..shop:order__done").total.getppids(), 32);
        assert_eq!(ask(&mut target, "1"), "0 0");
    }
}

#[test]
fn a_tiny_hot_function_is_switched_off_and_marked() {
    let lab = lab!();
    let mut target = Process::serving(&probed(&lab, "hot"));
    for withheld in ["", "uprobe_multi"] {
        let ktaud = probing(&lab, &["tiny", "inner"]).env("KTAU_WITHOUT_HOOKS", withheld);
        let session = ktaud.attach(&[target.pid()]);
        assert_eq!(ask(&mut target, "100000"), "probed");
        let mut rounds = 1;
        eventually("the probes are gone", || {
            rounds += 1;
            (ask(&mut target, "10") == "untouched").then_some(())
        });
        let run = session.detach();
        let tiny = run.report.function("tiny");
        assert_eq!((tiny.calls, &tiny.more["throttled"]), (100_000, &true.into()));
        run.report.assert_work("inner", rounds, rounds);
        assert!(run.text().contains("throttled"), "{}", run.text());
    }
}

#[test]
fn keep_hot_counts_every_call() {
    let lab = lab!();
    let mut target = Process::serving(&probed(&lab, "hot"));
    let session = lab.ktaud(&["--probe", "tiny", "--keep-hot"]).attach(&[target.pid()]);
    assert_eq!(ask(&mut target, "150000"), "probed");
    let report = session.detach().report;
    let tiny = report.function("tiny");
    assert_eq!((tiny.calls, &tiny.more["throttled"]), (150_000, &false.into()));
}

#[test]
fn hits_that_ktaud_is_too_late_for_are_counted() {
    const CALLS: u64 = 400_000;
    let lab = lab!();
    let mut target = Process::serving(&probed(&lab, "hot"));
    let session = lab.ktaud(&["--probe", "tiny", "--keep-hot"]).attach(&[target.pid()]);
    session.process.signal(Signal::STOP);
    target.request(CALLS);
    session.process.signal(Signal::CONT);
    let run = session.detach();
    let missing = CALLS - run.report.function("tiny").calls;
    assert!(missing > 0 && run.report.losses["stream_records_lost"] >= 2 * missing);
    assert_eq!(run.report.thread(target.pid()).total.getppids(), 1);
    run.ktaud.assert_mentions(&["stream_records_lost"]);
}

#[test]
fn the_slowest_probed_calls_have_their_own_breakdowns() {
    let lab = lab!();
    let mut session =
        lab.ktaud(&["--probe", "uneven", "--slowest", "20"]).launch(&probed(&lab, "uneven_calls"));
    session.process.send("go");
    let report = session.finish().success().report;
    let slowest = &report.function("uneven").slowest;
    assert!(slowest.is_sorted_by(|a, b| a.wall_ns >= b.wall_ns));
    let mut work: Vec<_> = slowest
        .iter()
        .map(|call| (call.getppids(), call.routine("SYSCALL", "read").calls))
        .collect();
    work.sort_unstable();
    let expected: Vec<_> = (0..20).map(|call| (call, if call == 7 { 3 } else { 0 })).collect();
    assert_eq!(work, expected);
}
