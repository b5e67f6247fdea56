//! ktaud as a wrapper: streams, exit status, sudo, and mistakes that it catches beforehand.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use ktau_tests::{Lab, NOBODY, Process, built, lab, require_programs, shell, workload, wrapped};

#[test]
fn the_streams_and_the_status_are_those_of_the_command() {
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&shell(r#"read -r line; echo "got $line"; exit 7"#));
    session.process.send("this");
    let run = session.finish();
    assert_eq!((run.ktaud.status, run.ktaud.stdout.as_str()), (7, "got this\n"));
    run.ktaud.assert_mentions(&["ktau report"]);
}

#[test]
fn under_sudo_the_command_and_the_output_belong_to_the_user() {
    let lab = lab!();
    require_programs!("sudo");
    // No ordinary user need have the right to sudo here. So root calls it, and the variables in
    // which sudo names its caller are changed.
    let ids = format!("SUDO_UID={NOBODY} SUDO_GID={NOBODY} SUDO_USER=nobody");
    let wrapper: Vec<_> = ["sudo", "env"].into_iter().chain(ids.split(' ')).collect();
    let ktaud = lab.ktaud(&[]).under(&wrapper).output(lab.path("made/on/the/way"));
    let run = ktaud.launch(&shell("id; touch written; exit 7")).finish();
    let expected = Process::run(Command::new("sudo").args(["-u", "nobody", "id"])).success();
    assert_eq!((run.ktaud.status, &run.ktaud.stdout), (7, &expected.stdout));
    let files = fs::read_dir(&run.output).unwrap().map(|entry| entry.unwrap().path());
    for path in
        files.chain(["written", "made", "made/on/the/way"].map(|name| lab.path(name).into()))
    {
        let file = fs::metadata(&path).unwrap();
        assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY), "{}", path.display());
    }
}

#[test]
fn under_sudo_a_linked_program_records() {
    let lab = lab!();
    let run = lab.ktaud(&[]).for_nobody().launch(&lab.public(&workload("family", &["children"])));
    let report = run.finish().success().report;
    report.assert_work("before", 1, 11);
    report.assert_work("after spawn", 1, 30);
}

#[test]
fn a_missing_command_is_named_and_leaves_the_directory_free() {
    let lab = lab!();
    let ktaud = || lab.ktaud(&[]).output(lab.path("out"));
    let failed = ktaud().launch(&Command::new("no-such-command")).process.finish();
    assert_eq!(failed.status, 127);
    failed.assert_mentions(&["no-such-command"]);
    ktaud().launch(&shell("true")).finish().success();
}

#[test]
fn a_missing_pid_is_named() {
    // No pid can be this large.
    let failed = lab!().ktaud(&["--pid", "4194305"]).start().process.finish();
    assert_ne!(failed.status, 0);
    failed.assert_mentions(&["4194305", "no such process"]);
}

#[test]
fn an_unwritable_output_is_refused() {
    let lab = lab!();
    fs::write(lab.path("file"), "").unwrap();
    let output = lab.path("file/out");
    lab.ktaud(&[]).output(&output).assert_refuses(&[&output]);
}

fn doctor(lab: &Lab, wrapper: &[&str]) -> ktau_tests::Finished {
    Process::run(&wrapped(wrapper, &lab.public(Command::new(built("ktaud")).arg("doctor"))))
}

#[test]
fn the_doctor_approves_of_this_machine() {
    let verdict = doctor(&lab!(), &[]).success();
    assert!((verdict.stdout + &verdict.stderr).contains("BTF"));
}

/// Without this test, a verifier that refused the direct reads would only make ktau slower.
#[test]
fn the_doctor_finds_direct_reads_wherever_the_kernel_has_them() {
    let verdict = doctor(&lab!(), &[]).success().stdout;
    let (btf, name) = (std::fs::read("/sys/kernel/btf/vmlinux").unwrap(), b"\0bpf_rdonly_cast\0");
    let has_them = btf.windows(name.len()).any(|window| window == name);
    assert_eq!(verdict.contains("direct reads"), has_them, "{verdict}");
}

#[test]
fn the_doctor_says_when_linked_programs_are_out_of_reach() {
    let verdict = doctor(&lab!(), &["setpriv", "--bounding-set=-sys_ptrace"]).success().stdout;
    assert!(verdict.contains("FAIL  regions") && verdict.contains("CAP_SYS_PTRACE"), "{verdict}");
}

#[test]
fn the_doctor_tells_an_ordinary_user_to_use_sudo() {
    let verdict = doctor(&lab!(), ktau_tests::AS_NOBODY);
    assert_ne!(verdict.status, 0);
    assert!((verdict.stdout + &verdict.stderr).contains("sudo"));
}

#[test]
fn a_command_without_its_dashes_gets_a_tip() {
    for (program, words) in
        [("ktaud", &["./app"][..]), ("ktaud", &["-o", "out", "./app"]), ("ktau", &["run", "./app"])]
    {
        let refusal =
            Process::run(std::process::Command::new(ktau_tests::built(program)).args(words));
        assert_eq!(refusal.status, 2);
        refusal.assert_mentions(&["comes after `--`"]);
    }
}

#[test]
fn each_common_mistake_gets_its_own_tip() {
    let refusal = |line: &str| {
        let (program, words) = line.split_once(' ').unwrap();
        let refusal = Process::run(Command::new(built(program)).args(words.split(' ')));
        assert_eq!(refusal.status, 2, "{line}");
        refusal
    };
    refusal("ktaud report").assert_mentions(&["`ktau report`"]);
    refusal("ktau doctor").assert_mentions(&["`sudo ktaud doctor`"]);
    refusal("ktaud --pid redis").assert_mentions(&["$(pidof NAME)"]);
    refusal("ktaud --pid --duration 1s").assert_mentions(&["prints nothing"]);
    for line in ["ktau reprot", "ktau report one two"] {
        assert!(!refusal(line).stderr.contains("comes after `--`"), "{line}");
    }
}

#[test]
fn pids_may_be_parted_by_spaces_as_pidof_prints_them() {
    let failed = lab!().ktaud(&["--pid", "4194305", "4194306"]).start().process.finish();
    assert_eq!(failed.status, 125);
    failed.assert_mentions(&["no such process"]);
}
