//! Each rule behind the opening sentences, on either side of its threshold.

use ktau_analysis::findings::{self, Deeper, Finding};
use ktau_analysis::overview::{Overview, OverviewBuilder};
use ktau_analysis::totals::TotalsBuilder;
use ktau_core::model::profile::Profile;
use ktau_core::model::waits::{WaitKind, Waker};
use ktau_core::{Group, GroupSet, Kind};
use ktau_fixtures::{Fixture, KernelSpan, locked_server};

const MS: u64 = 1_000_000;

fn found(profile: &Profile) -> Vec<Finding> {
    findings::of(profile, &Overview::of(profile))
}

fn texts(profile: &Profile) -> Vec<String> {
    found(profile).into_iter().map(|finding| finding.text).collect()
}

/// The one finding that stands out, and where it leads.
#[track_caller]
fn notable(profile: &Profile) -> (String, Deeper) {
    let notable = Vec::from_iter(found(profile).into_iter().filter(|finding| finding.is_notable));
    let [Finding { text, deeper: Some(deeper), .. }] = &notable[..] else { panic!("{notable:?}") };
    (text.clone(), *deeper)
}

#[track_caller]
fn assert_healthy(profile: &Profile) {
    assert_eq!(texts(profile).last().unwrap(), "Nothing stands out.");
}

fn working(user_ms: u64, spans: &[KernelSpan]) -> Profile {
    Fixture::new("run").calls(&["work"], 1, user_ms * MS, spans).finish()
}

#[test]
fn idle_threads_change_no_share() {
    let expected = [
        "3 threads spent 125 ms on the CPU: 115 ms (92.0%) in user code and 10.0 ms (8.0%) in the \
         kernel. Off the CPU they spent 1.90 ms held up and 60.0 s idle. Most blocked time was in futex.",
        "The functions with most time on the CPU are handle (100 ms, 80.0%) and flush_log (25.0 ms, 20.0%).",
        "Nothing stands out.",
    ];
    assert_eq!(texts(&locked_server(1, 60_000)), expected);
}

#[test]
fn a_small_function_does_not_stand_for_the_time_outside_it() {
    let profile =
        Fixture::new("run").calls(&[], 1, 90 * MS, &[]).calls(&["f"], 1, 10 * MS, &[]).finish();
    assert!(
        texts(&profile)[1].ends_with("More, 90.0 ms (90.0%), lies outside the recorded functions.")
    );
}

#[test]
fn a_wait_stands_out_with_its_chain() {
    let text = "Waits held threads up for 570 ms, 82.0% of their active time. The largest: handle \
                waited 300 ms on the lock queue_lock, released by writer in flush_log, which \
                meanwhile waited 270 ms in fdatasync on /db/wal, for the disk vda.";
    assert_eq!(notable(&locked_server(300, 60_000)), (text.into(), Deeper::Waits));
    // 13.3 ms and 15.2 ms, beside 125 ms on the CPU.
    assert_healthy(&locked_server(7, 60_000));
    assert_eq!(notable(&locked_server(8, 60_000)).1, Deeper::Waits);
}

#[test]
fn waiting_for_a_child_stands_out_only_if_the_child_is_not_in_the_report() {
    let parent = |is_followed| {
        let mut fixture = Fixture::new("run");
        fixture.calls(&["main"], 1, MS, &[KernelSpan::blocked_in("wait4", 900 * MS)]);
        let reason = &mut fixture.wait(&["main"], "wait4", 900 * MS).reason;
        (reason.kind, reason.woken_by) =
            (WaitKind::Child, Some(Waker { is_followed, ..Waker::default() }));
        fixture.finish()
    };
    assert_healthy(&parent(true));
    assert_eq!(notable(&parent(false)).1, Deeper::Waits);
}

#[test]
fn a_wait_for_a_cpu_stands_out_with_its_culprit() {
    let hogs = [7, 8].map(|pid| KernelSpan::preempted_by("hog", pid, 50 * MS));
    let text = "Threads waited 100 ms for a CPU, 10.0% of their active time. They lost 100 ms of it behind hog.";
    assert_eq!(notable(&working(900, &hogs)), (text.into(), Deeper::Noise));
    assert_healthy(&working(901, &hogs));
    let sibling = [KernelSpan::preempted_by("app", 1000, 50 * MS)];
    assert!(notable(&working(50, &sibling)).0.ends_with("behind each other."));
    assert_healthy(&working(1, &[KernelSpan::preempted_by("hog", 7, 9 * MS)]));
}

#[test]
fn the_kernel_stands_out_with_its_routine_and_the_programs_function() {
    let program = |samples| {
        let mut fixture = Fixture::new("run");
        let faults = [KernelSpan::new(Kind::MinorFault, "minor_fault", 5000, 100 * MS)];
        fixture.stack(&["main", "load", "memset@/lib/libc.so.6"], samples, &faults).finish()
    };
    let text = "The kernel took 25.0% of the time on the CPU. Its largest part is minor page faults, \
                with 100 ms in 5,000 events, 100.0% of that in load.";
    assert_eq!(notable(&program(300)), (text.into(), Deeper::Group(Group::Except)));
    assert!(texts(&program(300))[1].ends_with("is load (~400 ms, 100.0%)."));
    assert_healthy(&program(301));
}

#[test]
fn slow_calls_stand_out_if_a_cause_is_to_blame() {
    let server = |stall_ns| {
        let mut fixture = Fixture::new("run");
        fixture.profile.run.slowest = 10;
        fixture.calls(&["get"], 990, MS, &[]);
        fixture.calls(&["get"], 10, MS, &[KernelSpan::syscall("fsync", 1, stall_ns)]).finish()
    };
    let (text, deeper) = notable(&server(5 * MS));
    assert!(text.starts_with("get has slow calls.") && text.ends_with("the system call fsync."));
    assert_eq!(deeper, Deeper::Tail(1));
    assert_healthy(&server(MS / 2));
}

/// The launcher comes before the ranks or after them, and works harder than any.
fn job(late_ms: u64, launcher_is_first: bool) -> Profile {
    let mut fixture = Fixture::new("job");
    fixture.calls(&["launch"], 1, 9000 * MS, &[]).end_thread(9).name = "mpirun".into();
    for rank in 0..4 {
        let user_ms = if rank == 2 { 100 + late_ms } else { 100 };
        fixture.calls(&["solve"], 1, user_ms * MS, &[]).end_thread(rank).rank = Some(rank);
    }
    fixture.profile.threads.rotate_left(usize::from(!launcher_is_first));
    fixture.finish()
}

#[test]
fn a_late_rank_stands_out_and_the_launcher_is_left_out() {
    for launcher_is_first in [true, false] {
        let profile = job(50, launcher_is_first);
        let text = "Rank 2 spent 150 ms in solve, against a median of 100 ms on the others: user time grew by 50.0 ms.";
        assert_eq!(notable(&profile), (text.into(), Deeper::Ranks));
        assert!(texts(&profile)[0].starts_with("4 threads spent 450 ms on the CPU"));
        assert_eq!(Overview::of(&profile).launcher[0].name, "mpirun");
    }
    assert_healthy(&job(5, true));
}

#[test]
fn ranks_that_were_not_compared_are_said_not_to_be() {
    let profile = job(50, true);
    let mut builder = OverviewBuilder::new(TotalsBuilder::default(), 3);
    profile.threads.iter().for_each(|thread| builder.add(&profile.events, thread));
    let found = findings::of(&profile, &builder.finish(&profile.events));
    let texts = Vec::from_iter(found.iter().map(|finding| finding.text.as_str()));
    assert!(!texts.contains(&"Nothing stands out."), "{texts:?}");
    assert_eq!(found.last().unwrap().deeper, Some(Deeper::Ranks));
}

#[test]
fn what_was_not_measured_is_neither_user_time_nor_vouched_for() {
    let mut profile = working(100, &[KernelSpan::blocked_in("read", 5 * MS)]);
    profile.run.measured = GroupSet::only([Group::Sched, Group::Irq, Group::Bh]);
    let expected = [
        "1 thread spent 100 ms on the CPU, not divided into user and kernel. Off the CPU it spent \
         5.00 ms blocked. Most blocked time was in read.",
        "The function with most time on the CPU is work (100 ms, 100.0%).",
        "Nothing stands out in what is known here, which leaves out what held threads up and the kernel's exact share.",
    ];
    assert_eq!(texts(&profile), expected);
}

#[test]
fn without_its_hooks_the_kernel_stands_out_by_enough_samples() {
    let light = |samples, kernel_samples| {
        let mut profile = Fixture::new("run").stack(&["copy"], samples, &[]).finish();
        profile.run.measured = GroupSet::only([Group::Sched]);
        profile.threads[0].stacks.as_mut().unwrap().tree.nodes[1].own.kernel_samples =
            kernel_samples;
        profile
    };
    let text =
        "Going by samples, the kernel took ~25.0% of the undivided time, 100.0% of that in copy.";
    assert_eq!(notable(&light(100, 25)), (text.into(), Deeper::Function(1)));
    assert!(texts(&light(100, 24))[0].ends_with("Of 100 samples, 24.0% were in the kernel."));
    for quiet in [light(100, 24), light(99, 99)] {
        assert!(found(&quiet).iter().all(|finding| !finding.is_notable));
    }
}
