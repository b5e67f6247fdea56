//! The ways of choosing what is followed, and when stacks are on.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ktau_tests::{AS_NOBODY, Process, lab, workload};

use crate::serve::{SOCKET, report, run_as};

#[test]
fn a_thread_that_never_wakes_is_blocked_at_its_stack() {
    let lab = lab!();
    let mut target = Process::serving(&workload("frames", &["serve"]));
    ktau_tests::eventually("both threads sleep", || {
        let tasks = fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().flatten();
        let mut states = tasks.map(|task| fs::read_to_string(task.path().join("stat")).unwrap());
        states.all(|state| state.contains(") S ")).then_some(())
    });
    let session = lab.ktaud(&["--stacks"]).attach(&[target.pid()]);
    target.request(500);
    session.snapshot(|report| report.thread(target.pid()).stacks().getppids_in("ask") == 500);
    target.request(500);
    let report = session.detach().report;
    let (idle, main) = (report.thread_named("idle"), report.thread(target.pid()));
    assert_eq!(idle.stacks().function("idle").total.wall_ns, idle.total.wall_ns);
    assert_eq!(main.stacks().getppids_in("ask"), 1000);
    assert_eq!(main.more["command_line"][1], "serve");
}

#[test]
fn probes_and_marks_switch_stacks_off_unless_they_are_asked_for() {
    let lab = lab!();
    let [marked, plain] = ["frames_marked", "frames"].map(|name| workload(name, &["shapes"]));
    for options in [&["--probe", "large"][..], &["--trace"], &["--no-stacks"]] {
        let report = lab.ktaud(options).launch(&plain).finish().success().report;
        assert!(report.threads.iter().all(|thread| thread.more["stacks"].is_null()), "{options:?}");
    }
    for (options, command) in
        [(&["--stacks", "--probe", "large"][..], &plain), (&["--stacks"], &marked)]
    {
        let report = lab.ktaud(options).launch(command).finish().success().report;
        assert_eq!(report.function("large").total.getppids(), 1600);
        assert_eq!(report.thread_with("large").stacks().getppids_in("large"), 1600);
    }
    lab.ktaud(&["--sample-rate", "0"]).assert_refuses(&["--sample-rate"]);
}

#[test]
fn under_serve_a_user_gets_names_only_from_files_that_they_may_read() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let program = lab.public(&workload("frames", &["callers"]));
    for (mode, output, named) in [(0o755, "readable", 20_000), (0o711, "secret", 0)] {
        fs::set_permissions(program.get_program(), Permissions::from_mode(mode)).unwrap();
        Process::run(&run_as(AS_NOBODY, &lab, &["--stacks", "-o", output], &program)).success();
        let report = report(&lab, output);
        assert_eq!(report.threads[0].stacks().getppids_in("left"), named);
        assert_eq!(report.warnings_about("has no names"), usize::from(named == 0));
    }
}
