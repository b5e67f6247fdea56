//! The stacks of a CPython that knows nothing of ktau.

use std::process::Command;

use ktau_tests::{CHECKOUT, Process, Report, Stacks, is_installed, lab, require};

fn script() -> String {
    format!("{CHECKOUT}/tests/workloads/python/stacks.py")
}

fn python(interpreter: &str) -> Command {
    let mut python = Command::new(interpreter);
    python.args(["-W", "ignore", &script()]);
    python
}

/// The stacks of the one thread that ran a function.
#[track_caller]
fn stacks_with(report: &Report, function: &str) -> Stacks {
    let has_it = |stacks: &Stacks| stacks.functions.iter().any(|frame| frame.name == function);
    let mut found: Vec<_> = report.threads.iter().map(|it| it.stacks()).filter(has_it).collect();
    assert_eq!(found.len(), 1, "threads with `{function}`");
    found.remove(0)
}

/// After two rounds of the script's work: the kernel knows the stacks of the second.
#[track_caller]
fn assert_exact(report: &Report) {
    let main = stacks_with(report, "first");
    // Before 3.11 a code object does not know its class.
    let second = main.functions.iter().find(|frame| frame.name.ends_with("second")).unwrap();
    let callers = ["first", &second.name, "sorts", "as_key", "steps", "ask", "work"];
    assert_eq!(callers.map(|name| main.getppids_in(name)), [600, 1000, 14, 14, 22, 1666, 1666]);
    for number in 1..=5 {
        assert_eq!(main.getppids_in(&format!("made_{number}")), 2 * number, "made_{number}");
    }
    let first = main.function("first");
    assert_eq!((first.file.clone(), first.line), (Some(script()), Some(13)));

    let in_any = |function| report.sum(|it| it.stacks().getppids_in(function));
    assert_eq!((in_any("in_thread"), in_any("in_child")), (26, 34));
}

fn attach_to(interpreter: &str) {
    require!(is_installed(interpreter), "{interpreter} is not installed: xtask needs micromamba");
    let lab = lab!();
    let mut target = Process::serving(&python(interpreter));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(1);
    target.request(1);
    let report = session.detach().report;
    assert_exact(&report);
    assert_eq!(report.losses["python_frames_unread"], 0);
    // It has not entered the kernel since the attach, so ktaud has read its frames.
    let asleep = stacks_with(&report, "asleep");
    assert!(asleep.function("asleep").total.group("SCHED").time_ns > 0);
}

macro_rules! attach_tests {
    ($($name:ident: $interpreter:literal,)*) => {$(
        #[test]
        fn $name() {
            attach_to($interpreter);
        }
    )*};
}

attach_tests! {
    callers_are_counted_exactly_in_3_9: "cpython-3.9",
    callers_are_counted_exactly_in_3_10: "cpython-3.10",
    callers_are_counted_exactly_in_3_11: "cpython-3.11",
    callers_are_counted_exactly_in_3_12: "cpython-3.12",
    callers_are_counted_exactly_in_3_13: "cpython-3.13",
    callers_are_counted_exactly_in_3_14: "cpython-3.14",
    callers_are_counted_exactly_in_the_stripped_one_of_debian: "/usr/bin/python3",
}

#[test]
fn callers_are_counted_exactly_in_a_launched_interpreter() {
    ktau_tests::require_programs!("python3");
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&python("python3"));
    session.process.await_stdout("ready");
    // With that, ktaud has found the interpreter.
    session.snapshot(|_| true);
    session.process.request(1);
    session.process.request(1);
    assert_exact(&session.finish().success().report);
}

#[test]
fn a_stack_past_the_limit_of_depth_is_not_whole_and_its_innermost_functions_count() {
    ktau_tests::require_programs!("cpython-3.12");
    let lab = lab!();
    let mut target = Process::serving(&python("cpython-3.12"));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(1000);
    target.request(1100);
    let main = stacks_with(&session.detach().report, "deep");
    let getppids = ["<module>", "[unknown]", "deep"].map(|name| main.getppids_in(name));
    assert_eq!(getppids, [1, 1, 2]);
    assert!(main.whole < Some(1.0));
}
