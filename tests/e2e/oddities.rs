//! Unusual ways into the kernel, unusual names, and ktau's own work.

use std::collections::BTreeSet;

use ktau_tests::{Lab, Run, lab, workload};

fn unharmed(lab: &Lab, mode: &str) -> Run {
    lab.launch_unharmed(&workload("oddities", &[mode])).success()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_system_call_has_one_name_in_both_abis() {
    let report = unharmed(&lab!(), "compat_calls").report;
    report.function("both abis").total.assert_syscalls(&[("getppid", 110)]);
}

#[test]
#[cfg(target_arch = "aarch64")]
fn a_system_call_has_one_name_in_a_32_bit_program() {
    use std::os::unix::fs::PermissionsExt;
    // An ELF header and one segment, so that no compiler for that machine is needed.
    let header = [0x464c_457f, 0x01_0101, 0, 0, 0x28_0002, 1, 0x1_0054, 52, 0, 0x500_0000];
    let segment = [0x20_0034, 1, 0, 1, 0, 0x1_0000, 0x1_0000, 108, 108, 5, 0x1_0000];
    // `getppid` twice, which in the 64-bit table is `write`, and `exit_group(0)`.
    let code = [0xe3a0_7040, 0xef00_0000, 0xef00_0000, 0xe3a0_0000, 0xe3a0_70f8, 0xef00_0000];
    let words = header.into_iter().chain(segment).chain(code);
    let lab = lab!();
    let program = lab.path("narrow");
    std::fs::write(&program, Vec::from_iter(words.flat_map(u32::to_le_bytes))).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let report = lab.launch(&std::process::Command::new(program)).report;
    assert_eq!(report.threads[0].total.getppids(), 2);
}

#[test]
fn system_calls_that_do_not_exist_are_counted() {
    let report = unharmed(&lab!(), "unknown_calls").report;
    assert_eq!(report.function("unknown").total.group("SYSCALL").calls, 4);
    report.function("later").total.assert_syscalls(&[("getppid", 30)]);
}

#[test]
fn faults_that_never_complete_heal() {
    let report = unharmed(&lab!(), "bad_addresses").report;
    assert_eq!(report.function("bad addresses").total.routine("SIGNAL", "SIGSEGV").calls, 10);
    report.function("bad buffer").total.assert_syscalls(&[("read", 1)]);
    let later = &report.function("later").total;
    later.assert_syscalls(&[("getppid", 30), ("clock_nanosleep", 1)]);
    assert!(later.group("EXCEPT").time_ns < later.group("SYSCALL").time_ns, "no fault stays open");
}

#[test]
fn awkward_names_stay_distinct() {
    let run = unharmed(&lab!(), "odd_names");
    let thread = run.report.thread_with("<&>");
    let work: BTreeSet<_> =
        thread.functions.iter().map(|function| function.total.getppids()).collect();
    assert_eq!((work, thread.functions.len()), ((1..=13).collect(), 13));
    thread.assert_work("quote\"d", 1, 1);
    thread.assert_work(&("x".repeat(4095) + "b"), 1, 13);
    assert!(!run.text().contains("new\nline"), "a name cannot break a row of the table");
}

#[test]
fn names_are_known_by_their_text() {
    let report = unharmed(&lab!(), "reused_buffer").report;
    report.assert_work("name 1", 2, 1);
    report.assert_work("name 2", 1, 2);
    report.assert_work("name 3", 1, 3);
}

#[test]
fn the_work_of_ktau_itself_is_charged_to_no_function() {
    let report = unharmed(&lab!(), "new_regions").report;
    let (thread, parent) = (report.thread_with("parent"), report.function("parent"));
    assert_eq!(thread.functions.len(), 2001);
    parent.total.assert_syscalls(&[]);
    assert_eq!(parent.total.group("EXCEPT").calls, 0);
    assert!(thread.ktau_ns > 0);
}
