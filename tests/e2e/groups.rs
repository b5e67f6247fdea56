//! Exact counts for known work in each group, in a launched and in an attached program.

use std::sync::LazyLock;

use ktau_tests::{Cost, Lab, Report, TIMER_IRQ, lab, real_time_turn, require_root, workload};

static REPORTS: LazyLock<[Report; 2]> =
    LazyLock::new(|| Lab::default().launch_and_attach(&workload("groups", &["all"])));

fn check(region: &str, check: impl Fn(&Cost)) {
    require_root!();
    for report in &*REPORTS {
        let function = report.function(region);
        assert_eq!((function.calls, function.open), (1, false));
        check(&function.total);
    }
}

#[test]
fn system_calls() {
    check("syscalls", |cost| {
        cost.assert_syscalls(&[("getppid", 1000)]);
        assert!(cost.group("SYSCALL").exclusive_ns > 0);
        assert!(cost.group("KERNEL").calls >= 1000);
        for absent in ["SIGNAL", "SOCKET"] {
            assert_eq!(cost.group(absent), Default::default(), "{absent}");
        }
    });
}

#[test]
fn estimates_accompany_system_calls() {
    check("syscalls", |cost| {
        assert!(cost.estimated_overhead_ns > Some(0));
        assert!(cost.estimated_unseen_kernel_ns > Some(0));
    });
}

#[test]
fn touched_pages() {
    check("faults", |cost| {
        assert_eq!(cost.calls_by_routine("EXCEPT"), [("minor_fault", 256)].into());
        assert_eq!(cost.group("EXCEPT").calls, 256);
        assert!(cost.group("EXCEPT").exclusive_ns > 0);
        cost.assert_syscalls(&[]);
    });
}

#[test]
fn faults_nest_in_a_system_call() {
    check("faults in read", |cost| {
        cost.assert_syscalls(&[("read", 1)]);
        let (read, faults) = (cost.group("SYSCALL"), cost.group("EXCEPT"));
        assert_eq!(faults.calls, 64);
        assert!(faults.time_ns > 0 && read.time_ns >= read.exclusive_ns + faults.time_ns);
    });
}

#[test]
fn signals() {
    check("signals", |cost| {
        assert_eq!(cost.calls_by_routine("SIGNAL"), [("SIGUSR1", 100), ("SIGUSR2", 7)].into());
        assert_eq!(cost.group("SIGNAL").calls, 107);
        assert!(cost.group("SIGNAL").exclusive_ns > 0);
        cost.assert_syscalls(&[("getpid", 2), ("tgkill", 107), ("rt_sigreturn", 107)]);
    });
}

#[test]
fn a_sleep_is_blocked_time_inside_its_system_call() {
    check("sleep", |cost| {
        cost.assert_syscalls(&[("clock_nanosleep", 1)]);
        let (call, blocked) = (cost.group("SYSCALL"), cost.routine("SCHED", "blocked"));
        assert_eq!(blocked.calls, 1);
        assert!(call.time_ns >= 200_000_000);
        assert!(blocked.time_ns > 0 && call.time_ns >= call.exclusive_ns + blocked.time_ns);
        // Its time may be none: the scheduler bills a wake-up on an idle CPU to the woken thread.
        assert_eq!(cost.routine("SCHED", "runqueue").calls, 1);
    });
}

#[test]
fn a_wait_for_the_cpu_begins_at_the_wake_up_even_if_that_is_hidden() {
    let (lab, _turn) = (lab!(), real_time_turn());
    for withheld in ["", "sched_wakeup"] {
        let ktaud = lab.ktaud(&[]).env("KTAU_WITHOUT_HOOKS", withheld);
        let run = ktaud.launch(&workload("groups", &["woken_early"])).finish().success();
        let bounds = run.ktaud.stdout.trim().split_once(' ').unwrap();
        let [least_ns, most_ns] = <[&str; 2]>::from(bounds).map(|ns| ns.parse::<u64>().unwrap());
        let cost = &run.report.function("sleep").total;
        let [blocked, queued] = ["blocked", "runqueue"].map(|name| cost.routine("SCHED", name));
        assert_eq!([blocked.calls, queued.calls, run.report.losses["wakeups_missed"]], [1, 1, 0]);
        // The scheduler has a clock of its own.
        let within = least_ns / 100 * 99..most_ns / 100 * 101;
        assert!(within.contains(&queued.time_ns), "{queued:?} against {within:?}");
    }
}

#[test]
fn a_spin_beside_a_rival_is_preempted() {
    check("preempted", |cost| {
        let preempted = cost.routine("SCHED", "preempted");
        assert!(preempted.calls >= 5 && preempted.time_ns > 0, "{preempted:?}");
        assert_eq!(cost.group("SCHED").calls, preempted.calls);
    });
}

#[test]
fn a_spin_takes_timer_interrupts() {
    check("spin", |cost| {
        assert!(cost.routine("IRQ", TIMER_IRQ).calls > 0, "{:#?}", cost.routines);
        assert!(cost.group("IRQ").exclusive_ns > 0);
        assert_eq!(cost.group("IRQ").calls, cost.calls_by_routine("IRQ").values().sum::<u64>());
    });
}
