//! `--all`, which runs in disposable guests only.

use ktau_tests::{Process, in_guest, lab, workload};

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn the_whole_machine_has_stacks() {
    assert!(in_guest(), "only `cargo xtask test --all` may run this test");
    let lab = lab!();
    let mut old = Process::serving(&workload("frames", &["serve"]));
    let mut session = lab.ktaud(&["--all", "--stacks", "--sample-rate", "99"]).start();
    session.process.await_stderr("ktaud: attached");
    old.request(300);
    Process::run(&workload("frames", &["shapes"])).success();
    let report = session.detach().report;
    assert_eq!(report.thread(old.pid()).stacks().getppids_in("ask"), 300);
    let stacks: Vec<_> = report.threads.iter().map(|thread| thread.stacks()).collect();
    let sum = |name| stacks.iter().map(|stacks| stacks.getppids_in(name)).sum::<u64>();
    assert_eq!(["on_other_stack", "large", "in_thread"].map(sum), [500, 1600, 60]);
}
