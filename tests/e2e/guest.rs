//! Tests that change the kernel's settings. They run one at a time, in disposable guests only.

use std::fs;

use ktau_tests::{Lab, in_guest, lab, workload};

/// A file in /proc or /sys, which gets its old value back when this is dropped.
pub struct Setting {
    path: &'static str,
    old: String,
}

impl Setting {
    pub fn change(path: &'static str, value: &str) -> Self {
        assert!(in_guest(), "only `cargo xtask test --all` may run this test");
        let old = fs::read_to_string(path).unwrap();
        fs::write(path, value).unwrap_or_else(|error| panic!("{path}: {error}"));
        assert_ne!(fs::read_to_string(path).unwrap(), old, "{path} is as it was");
        Self { path, old }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        let _ = fs::write(self.path, &self.old);
    }
}

fn assert_an_ordinary_user_records(lab: &Lab) {
    let session = lab.ktaud(&[]).for_nobody().launch(&lab.public(&workload("family", &["nested"])));
    let report = session.finish().success().report;
    report.assert_work("inner", 3, 60);
    assert!(report.thread_with("inner").total.group("EXCEPT").calls > 0);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn hardened_settings_do_not_matter() {
    let lab = lab!();
    let _settings = [
        Setting::change("/proc/sys/kernel/perf_event_paranoid", "4"),
        Setting::change("/proc/sys/kernel/kptr_restrict", "2"),
        Setting::change("/proc/sys/kernel/yama/ptrace_scope", "2"),
        Setting::change("/proc/sys/net/core/bpf_jit_harden", "2"),
    ];
    assert_an_ordinary_user_records(&lab);
}

/// An aarch64 machine has only one clock.
#[cfg(target_arch = "x86_64")]
fn slow_clock() -> Setting {
    Setting::change("/sys/devices/system/clocksource/clocksource0/current_clocksource", "acpi_pm")
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
#[cfg(target_arch = "x86_64")]
fn a_clock_that_takes_a_system_call_is_not_billed() {
    let lab = lab!();
    let _clock = slow_clock();
    let report = lab.launch(&workload("family", &["nested"])).report;
    report.function("outer").total.assert_syscalls(&[("getppid", 92)]);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
#[cfg(target_arch = "x86_64")]
fn reading_such_a_clock_moves_no_counter_so_that_traces_replay_exactly() {
    let lab = lab!();
    let _clock = slow_clock();
    let trace_bytes = |options: &[&str]| {
        let run = lab.ktaud(options).launch(&workload("traced", &["varied"])).finish().success();
        crate::traces::assert_replays_exactly(&lab, &run);
        fs::metadata(crate::traces::trace_file(&run)).unwrap().len()
    };
    let plain = trace_bytes(&["--trace"]);
    let counted = trace_bytes(&["--trace", "--counter", "task-clock"]);
    // Each of some 650 boundaries adds a record of about 8 bytes. If reading the clock moved the
    // counter, each would try 16 times, and add a record each time.
    assert!(counted < plain + 650 * 50, "{counted} bytes against {plain}");
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn a_cpu_that_comes_online_counts_system_calls_and_is_reported_to_miss_faults() {
    let lab = lab!();
    let offline = Setting::change("/sys/devices/system/cpu/cpu1/online", "0");
    let mut session = lab.ktaud(&[]).launch(&workload("groups", &["on_second_cpu"]));
    session.process.await_stdout("ready");
    drop(offline);
    let report = session.finish().success().report;
    report.assert_work("syscalls", 1, 1000);
    assert_eq!(report.losses["cpus_without_fault_hooks"], 1);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn threads_that_reuse_ids_inherit_no_counts() {
    let lab = lab!();
    let _few_ids = Setting::change("/proc/sys/kernel/pid_max", "400");
    let report = lab.launch(&workload("scale", &["passing_threads", "500"])).report;
    let workers = report.threads_with("work");
    assert_eq!(workers.len(), 500);
    assert!(workers.iter().all(|worker| worker.total.getppids() == 1));
}

/// The fault would take the `mmap_lock` of whichever process is running, which can deadlock it.
#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
#[cfg(target_arch = "aarch64")]
fn no_ebpf_program_loads_from_a_null_pointer() {
    use ktau_tests::{Process, shell};

    assert!(in_guest());
    let lab = lab!();
    let tracing = |script: &str| {
        Process::run(&shell(&format!("cd /sys/kernel/tracing && {script}"))).success().stdout
    };
    tracing(
        "mount -t tracefs none . && cd \"$PWD\" && echo p:fault ex_handler_bpf >kprobe_events \
         && echo 1 >events/kprobes/enable",
    );
    let mut machine = lab.ktaud(&["--all", "--stacks"]).start();
    machine.process.await_stderr("ktaud: attached");
    let probed = lab.ktaud(&["--probe", "outer"]).launch(&workload("probed", &["nested"]));
    assert_eq!(probed.finish().success().report.function("outer").calls, 3);
    machine.detach();
    let counts = tracing("cat kprobe_profile && echo 0 >events/kprobes/enable && umount -l .");
    assert_eq!(Vec::from_iter(counts.split_whitespace()), ["fault", "0", "0"]);
}

/// These come last, because only a reboot undoes them.
mod irreversible {
    use ktau_tests::{Process, lab, workload};

    use super::Setting;

    #[test]
    #[ignore = "runs in the guests of `cargo xtask test --all`"]
    fn lockdown_is_named_once_it_forbids_reading_the_kernel() {
        const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
        let lab = lab!();
        let _as_with_secure_boot = Setting::change(LOCKDOWN, "integrity");
        super::assert_an_ordinary_user_records(&lab);
        let _strictest = Setting::change(LOCKDOWN, "confidentiality");
        lab.ktaud(&[]).assert_refuses(&["lockdown"]);
        Process::run(&workload("family", &["children"])).success();
    }
}
