//! Planted faults: `ktau report --tail` names each, and `ktau check` catches what it should.

use ktau_tests::{Finished, Lab, Process, Run, ktau, lab, require, workload};

fn serve(lab: &Lab, arguments: &[&str]) -> Run {
    let _turn = ktau_tests::real_time_turn();
    lab.ktaud(&["--slowest", "20"]).launch(&workload("tail", arguments)).finish().success()
}

fn ask(run: &Run, question: &str) -> Finished {
    Process::run(
        ktau(&question.split(' ').collect::<Vec<_>>()).arg(&run.output).env_remove("COLUMNS"),
    )
}

/// Asserts that the first cause that the report blames has these words.
#[track_caller]
fn assert_blames(run: &Run, cause: &str) {
    let text = ask(run, "report --tail handle").success().stdout;
    let blamed = text.split_once("of the difference went to ").map(|(_, rest)| rest);
    let first = blamed.and_then(|rest| rest.lines().next()?.split(", and ").next());
    assert!(first.is_some_and(|first| first.contains(cause)), "{text}");
}

#[test]
fn a_sound_server_is_not_blamed_and_meets_its_budget() {
    let lab = lab!();
    let run = serve(&lab, &["sound"]);
    let text = ask(&run, "report --tail handle").success().stdout;
    assert!(text.contains("Nothing stands out"), "{text}");
    ask(&run, "check --function handle --max syscalls/call=2 --max signals=0").success();
}

#[test]
fn a_cpu_hog_is_named() {
    let lab = lab!();
    let run = serve(&lab, &["cpu_hog"]);
    assert_blames(&run, "behind hog");
    let text = ask(&run, "report --noise --filter handle").success().stdout;
    let by_function =
        text.split("Interference by function").nth(1).and_then(|rest| rest.lines().nth(2));
    assert!(by_function.is_some_and(|row| row.contains(" hog (pid ")), "{text}");
}

#[test]
fn a_burst_of_page_faults_is_named() {
    let lab = lab!();
    let run = serve(&lab, &["page_faults"]);
    assert_blames(&run, "minor page faults");
    let over = ask(&run, "check --function handle --max faults=0");
    assert!(over.status == 1 && over.stdout.contains("minor_fault 16,0"), "{over:#?}");
}

#[test]
fn an_fsync_is_named() {
    let lab = lab!();
    let on_disk = rustix::fs::statfs("/var/tmp").is_ok_and(|system| system.f_type != 0x0102_1994);
    require!(on_disk, "/var/tmp is missing or a tmpfs, where fsync does nothing");
    assert_blames(&serve(&lab, &["disk"]), "fsync");
}

#[test]
fn a_contended_lock_is_named() {
    assert_blames(&serve(&lab!(), &["lock"]), "blocked in futex");
}

#[test]
fn a_signal_storm_is_named() {
    assert_blames(&serve(&lab!(), &["signal_storm"]), "signals");
}

#[test]
fn slow_user_code_is_named() {
    assert_blames(&serve(&lab!(), &["user_code"]), "user code");
}

mod guest {
    use std::fs;

    use ktau_tests::{in_guest, lab};

    #[test]
    #[ignore = "runs in the guests of `cargo xtask test --all`"]
    fn cgroup_throttling_is_named() {
        assert!(in_guest(), "only `cargo xtask test --all` may run this test");
        let (lab, group) = (lab!(), "/sys/fs/cgroup/throttled");
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu").unwrap();
        fs::create_dir(group).unwrap();
        fs::write(format!("{group}/cpu.max"), "10000 200000").unwrap();
        let run = super::serve(&lab, &["throttled", group]);
        fs::remove_dir(group).unwrap();
        super::assert_blames(&run, "cgroup throttling");
    }
}
