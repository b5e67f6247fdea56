//! SOCKET, TCP, ICMP and BH, in a launched and in an attached program.

use std::sync::LazyLock;

use ktau_tests::{Cost, Lab, Report, require_root, workload};

/// The last is read as on Linux 6.1, with helper calls.
static REPORTS: LazyLock<[Report; 3]> = LazyLock::new(|| {
    let (lab, all) = (Lab::default(), workload("network", &["all"]));
    let [launched, attached] = lab.launch_and_attach(&all);
    let ktaud = lab.ktaud(&[]).env("KTAU_WITHOUT_HOOKS", "bpf_rdonly_cast");
    [launched, attached, ktaud.launch(&all).finish().success().report]
});

/// How often each region sends, and then receives.
const TIMES: u64 = 100;

fn check(regions: &[&str], check: impl Fn(&Cost)) {
    require_root!();
    for report in &*REPORTS {
        regions.iter().for_each(|region| check(&report.function(region).total));
    }
}

/// A packet on loopback is received inside the call that sent it, unless the kernel leaves that
/// to another thread, which the sender then has to make way for.
fn undisturbed(cost: &Cost) -> u64 {
    TIMES.saturating_sub(cost.group("SCHED").calls)
}

/// Checks a protocol's calls, and returns how many of its packets were received.
fn received(cost: &Cost, group: &str, calls: [&str; 2]) -> u64 {
    let calls_of =
        |name: &str| cost.routine(group, &format!("{}:{name}", group.to_lowercase())).calls;
    cost.assert_syscalls(&calls.map(|name| (name, TIMES)));
    assert_eq!(calls.map(calls_of), [TIMES; 2]);
    assert_eq!(cost.group("SOCKET").calls, 2 * TIMES);
    assert_eq!(cost.group(group).calls, 2 * TIMES + calls_of("receive"));
    assert!(cost.group(group).exclusive_ns > 0);
    assert!(cost.group("SOCKET").time_ns <= cost.group("SYSCALL").time_ns);
    assert!(cost.routine("BH", "NET_RX").calls >= undisturbed(cost));
    calls_of("receive")
}

#[test]
fn tcp_writes() {
    check(&["tcp4", "tcp6"], |cost| {
        // Each byte is one packet. How many acknowledgements there are is up to the kernel.
        assert!(received(cost, "TCP", ["write", "read"]) >= undisturbed(cost));
    });
}

#[test]
fn pings() {
    check(&["ping4", "ping6"], |cost| {
        let packets = received(cost, "ICMP", ["sendto", "recvfrom"]);
        assert!((2 * undisturbed(cost)..=2 * TIMES).contains(&packets), "{packets} packets");
    });
}

#[test]
fn other_sockets_are_neither_tcp_nor_icmp() {
    check(&["udp", "unix"], |cost| {
        let expected = [("socket:read", TIMES), ("socket:write", TIMES)];
        assert_eq!(cost.calls_by_routine("SOCKET"), expected.into());
        assert_eq!(cost.group("SOCKET").calls, 2 * TIMES);
        assert!(cost.group("SOCKET").exclusive_ns > 0);
    });
}

#[test]
fn a_pipe_in_place_of_a_socket_is_no_socket() {
    check(&["pipe"], |cost| {
        cost.assert_syscalls(&[("write", TIMES), ("read", TIMES)]);
        assert_eq!(cost.group("SOCKET"), Default::default());
    });
}
