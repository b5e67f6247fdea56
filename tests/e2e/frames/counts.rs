//! Each event is counted at its own stack, and user time is shared out fairly.

use ktau_tests::{Process, Report, Signal, lab, workload};

use super::{assert_none_lost, launch};

#[test]
fn counts_equal_those_of_the_same_program_with_marks() {
    let lab = lab!();
    let marked = lab.launch(&workload("frames_marked", &["callers"])).report;
    let found = launch(&lab, &workload("frames", &["callers"])).report;
    let stacks = found.threads[0].stacks();
    for name in ["left", "right", "ask", "fault", "sleepy", "nap"] {
        let (frame, region) = (&stacks.function(name).total, &marked.function(name).total);
        assert_eq!(frame.calls_by_routine("SYSCALL"), region.calls_by_routine("SYSCALL"), "{name}");
        let sleeps = [frame, region].map(|cost| cost.routine("SCHED", "blocked").calls);
        assert!(sleeps[0] == sleeps[1] || !["sleepy", "nap"].contains(&name), "{name}: {sleeps:?}");
    }
    let faults = |name| stacks.function(name).own.group("EXCEPT").calls;
    assert_eq!(faults("fault"), marked.function("fault").own.group("EXCEPT").calls);
    assert_eq!(["left", "right"].map(|it| stacks.getppids_in(it)), [20_000, 40_000]);
    assert!(found.threads[0].functions.is_empty() && marked.threads[0].more["stacks"].is_null());
    assert_none_lost(&found);
}

#[test]
fn frames_of_every_shape_have_their_counts() {
    let lab = lab!();
    let run = launch(&lab, &workload("frames", &["shapes"]));
    let report = Report::read_with_paths(&run.output);
    let stacks: Vec<_> = report.threads.iter().map(|thread| thread.stacks()).collect();
    let expected: [(&[&str], u64); 8] = [
        (&["main", "large", "ask"], 1600),
        (&["main", "large", "sized_at_run_time", "ask"], 600),
        (&[&["main"][..], &["recurse"; 2001], &["ask"]].concat(), 1000),
        (&["main", "on_own_stack", "interrupted", "handler", "ask"], 500),
        (&["main", "on_other_stack", "interrupted", "handler", "ask"], 500),
        (&["coroutine", "ask"], 70),
        (&["in_thread", "ask"], 60),
        (&["ask"], 3810),
    ];
    for (frames, count) in expected {
        let found: u64 = stacks.iter().map(|stacks| stacks.getppids_under(frames)).sum();
        assert_eq!(found, count, "{:?}", &frames[..frames.len().min(5)]);
    }
    let calls = |name, group, routine| stacks[0].function(name).total.routine(group, routine).calls;
    assert_eq!(calls("through_vdso", "SYSCALL", "clock_gettime"), 40);
    // Each is delivered once, and returned from once.
    assert_eq!(calls("on_other_stack", "SIGNAL", "SIGUSR1"), 50);
    assert!(stacks[0].functions.iter().any(|frame| frame.object.as_deref() == Some("[vdso]")));
    assert_none_lost(&report);
}

#[test]
fn a_burst_on_a_new_stack_is_exact_while_ktaud_is_stopped() {
    let lab = lab!();
    let mut target = Process::serving(&workload("frames", &["burst"]));
    let session = lab.ktaud(&["--stacks"]).attach(&[target.pid()]);
    session.process.signal(Signal::STOP);
    target.request(0);
    session.process.signal(Signal::CONT);
    let report = session.detach().report;
    assert_eq!(report.threads[0].stacks().getppids_in("counting"), 100_000);
    assert_none_lost(&report);
}

#[test]
fn stacks_that_find_the_ring_full_are_counted_and_change_no_total() {
    let lab = lab!();
    let mut command = workload("frames", &["distinct", "16"]);
    let mut target = Process::serving(command.env("WORKLOAD_WAITS", "1"));
    let session = lab.ktaud(&["--stacks"]).attach(&[target.pid()]);
    session.process.signal(Signal::STOP);
    target.send("go");
    target.finish().success();
    session.process.signal(Signal::CONT);
    let report = session.finish().success().report;
    let (stacks, lost) = (report.threads[0].stacks(), report.losses["stack_events_lost"]);
    let (placed, unknown) = (stacks.getppids_in("main"), stacks.function("[unknown]"));
    assert!(placed > 1000 && lost >= unknown.total.getppids() && unknown.total.getppids() > 1000);
    assert_eq!(placed + unknown.total.getppids(), 1 << 16);
    assert!(stacks.whole.unwrap() < 0.9);
}

#[test]
fn past_the_limit_stacks_fold_under_their_callers_and_are_counted() {
    let lab = lab!();
    let mut session = lab.ktaud(&["--stacks"]).launch(&workload("frames", &["distinct", "16"]));
    for _ in 0..16 {
        session.process.await_stdout("more");
        session.process.send("go");
    }
    let report = session.finish().success().report;
    let stacks = report.threads[0].stacks();
    let folded = stacks.function("[folded]").total.getppids();
    assert!(folded > 0 && report.losses["stacks_folded"] >= folded);
    assert!(stacks.getppids_in("main") + report.losses["stack_events_lost"] >= 1 << 16);
}

#[test]
fn shares_of_user_time_are_within_three_points_of_the_programs_clock() {
    let lab = lab!();
    let run = launch(&lab, &workload("frames", &["split", "1500"]));
    let own: Vec<f64> = run.ktaud.stdout.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let stacks = run.report.threads[0].stacks();
    let sampled =
        ["most", "some", "least"].map(|it| stacks.function(it).total.user_ns.unwrap() as f64);
    for (own_ns, sampled_ns) in own.iter().zip(sampled) {
        let error = own_ns / own.iter().sum::<f64>() - sampled_ns / sampled.iter().sum::<f64>();
        assert!(error.abs() < 0.03, "{own:?} {sampled:?}");
    }
}

#[test]
fn the_samplers_interrupts_are_not_the_programs() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--stacks", "--sample-rate", "10000"]);
    let report = ktaud.launch(&workload("frames", &["split", "200"])).finish().success().report;
    let stacks = report.threads[0].stacks();
    let samples: u64 = stacks.functions.iter().map(|frame| frame.samples).sum();
    let ticks = report.threads[0].total.routine("IRQ", ktau_tests::TIMER_IRQ).calls;
    // Each sample is a timer interrupt. The rest are the kernel's ticks, and other programs' timers.
    assert!(samples > 500 && ticks < samples, "{samples} samples, {ticks} ticks");
}
