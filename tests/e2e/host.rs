//! Machines that lack something. Only ktaud's own view is changed, so these can run anywhere.

use ktau_tests::{AS_NOBODY, GROUPS, Report, lab, workload};

/// A wrapper that hides a folder from the command after it.
fn hiding(folder: &str) -> [&str; 6] {
    ["unshare", "--mount", "sh", "-c", r#"mount -t tmpfs tmpfs "$0" && exec "$@""#, folder]
}

#[test]
fn without_privilege_the_fix_is_sudo() {
    let lab = lab!();
    lab.ktaud(&[]).public(&lab).under(AS_NOBODY).assert_refuses(&["sudo"]);
}

#[test]
fn root_without_capabilities_is_told_which_are_missing() {
    let no_capabilities = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    let lab = lab!();
    lab.ktaud(&[]).public(&lab).under(&no_capabilities).assert_refuses(&["CAP_BPF"]);
}

#[test]
fn without_btf_the_kernel_option_is_named() {
    lab!().ktaud(&[]).under(&hiding("/sys/kernel/btf")).assert_refuses(&["CONFIG_DEBUG_INFO_BTF"]);
}

#[test]
fn the_version_of_the_kernel_decides_nothing() {
    let ktaud = lab!().ktaud(&[]).under(&["setarch", "--uname-2.6"]);
    let run = ktaud.launch(&workload("family", &["nested"])).finish().success();
    run.report.assert_work("inner", 3, 60);
}

#[test]
fn neither_tracefs_nor_locked_memory_is_needed() {
    let lab = lab!();
    let wrapper = [&hiding("/sys/kernel/tracing")[..], &["prlimit", "--memlock=0"]].concat();
    let run = lab.ktaud(&[]).under(&wrapper).launch(&workload("family", &["nested"])).finish();
    run.success().report.assert_work("inner", 3, 60);
}

fn unmeasured(report: &Report) -> Vec<&str> {
    let is_null = |group: &&str| report.threads[0].total.groups[*group].is_none();
    GROUPS.into_iter().filter(is_null).collect()
}

#[test]
fn a_group_whose_hook_is_missing_is_not_measured_and_the_rest_work() {
    let lab = lab!();
    let cases: [(_, &[_]); 3] = [
        ("netif_receive_skb", &["TCP", "ICMP"]),
        ("page_fault_kernel", &["EXCEPT"]),
        ("signal_deliver,softirq_exit", &["BH", "SIGNAL"]),
    ];
    for (hooks, groups) in cases {
        let ktaud = lab.ktaud(&[]).env("KTAU_WITHOUT_HOOKS", hooks);
        let run = ktaud.launch(&workload("network", &["all"])).finish().success();
        let missing = unmeasured(&run.report);
        assert!(groups.iter().all(|group| missing.contains(group)), "without {hooks}: {missing:?}");
        run.report.function("tcp4").total.assert_syscalls(&[("write", 100), ("read", 100)]);
        assert_eq!(run.report.function("unix").total.group("SOCKET").calls, 200);
        assert!(run.text().contains("not measured"));
        run.ktaud.assert_mentions(groups);
    }
}
