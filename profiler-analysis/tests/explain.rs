//! Tails and ranks, on invented figures.

use ktau_analysis::ranks::Ranks;
use ktau_analysis::sink::Sink;
use ktau_analysis::tail::{NoTail, Tail};
use ktau_analysis::totals::Totals;
use ktau_core::model::event::Cause;
use ktau_core::model::profile::Profile;
use ktau_core::{Group, GroupSet, Kind};
use ktau_fixtures::{Fixture, KernelSpan};

fn tail_of(profile: &Profile) -> Result<Tail, NoTail> {
    let totals = Totals::of(&profile.threads);
    Tail::of(profile, &totals, totals.find("handle").unwrap())
}

/// 2,000 calls of 50 us with everyday noise, and `faulty` more that have this in addition.
fn server(faulty: u64, user_ns: u64, fault: &[KernelSpan]) -> Profile {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 50;
    let with = |more: &[KernelSpan]| [&[KernelSpan::syscall("read", 1, 5000)], more].concat();
    let path = ["server::handle"];
    fixture.calls(&path, 1959, 45_000, &with(&[]));
    fixture.calls(
        &path,
        40,
        60_000,
        &with(&[KernelSpan::new(Kind::Vector, "local_timer", 1, 70_000)]),
    );
    fixture.calls(&path, 1, 45_000, &with(&[KernelSpan::preempted_by("cron", 9, 12_000_000)]));
    fixture.calls(&path, faulty, 45_000 + user_ns, &with(fault)).finish()
}

#[test]
fn each_planted_fault_is_named_first() {
    let major = [
        KernelSpan::new(Kind::MajorFault, "major_fault", 2, 30_000),
        KernelSpan::blocked_in("page_fault", 900_000),
    ];
    let signals = [
        KernelSpan::new(Kind::Signal, "SIGUSR1", 100, 0),
        KernelSpan::syscall("tgkill", 100, 200_000),
    ];
    let throttled =
        KernelSpan::new(Kind::Preempted, "preempted", 1, 900_000).because(Cause::Throttled);
    let faults: [(u64, &[KernelSpan], Sink, &str); 8] = [
        (0, &[KernelSpan::preempted_by("hog", 7, 3_000_000)], Sink::CpuWait, "behind hog (pid 7)"),
        (
            90_000,
            &[KernelSpan::new(Kind::MinorFault, "minor_fault", 300, 400_000)],
            Sink::MinorFaults,
            "minor page faults",
        ),
        (0, &major, Sink::MajorFaults, "major page faults"),
        (
            0,
            &[KernelSpan::blocked_in("fsync", 200_000)],
            Sink::Blocked(Some("fsync".into())),
            "blocked in fsync",
        ),
        (
            0,
            &[KernelSpan::blocked_in("futex", 900_000)],
            Sink::Blocked(Some("futex".into())),
            "a lock",
        ),
        (700_000, &signals, Sink::Signals, "signals"),
        (0, &[throttled], Sink::Throttled, "cgroup throttling"),
        (9_000_000, &[KernelSpan::new(Kind::Signal, "SIGPROF", 9, 0)], Sink::User, "user code"),
    ];
    for (user_ns, fault, sink, phrase) in faults {
        let tail = tail_of(&server(8, user_ns, fault)).unwrap();
        assert_eq!(tail.blamed().map(|cause| &cause.sink).collect::<Vec<_>>(), [&sink]);
        assert!(tail.explanation().contains(phrase), "{}", tail.explanation());
        assert_eq!((tail.calls, tail.slow_calls.len(), tail.typical_ns), (2008, 21, 50_000));
    }
}

#[test]
fn everyday_noise_is_not_blamed_but_one_long_stall_is() {
    let quiet = tail_of(&server(0, 0, &[])).unwrap();
    assert_eq!(quiet.blamed().count(), 0);
    assert!(quiet.explanation().ends_with("within ordinary variation."));
    let stalled = tail_of(&server(1, 0, &[KernelSpan::blocked_in("fsync", 80_000_000)])).unwrap();
    assert!(stalled.explanation().contains("blocked in fsync"));
}

#[test]
fn what_is_unknown_is_said_to_be() {
    let mut unmeasured = server(8, 9_000_000, &[]);
    unmeasured.run.measured = GroupSet::NONE;
    assert!(tail_of(&unmeasured).unwrap().explanation().contains("not measured"));
    let none_kept = Fixture::new("run").calls(&["handle"], 500, 1000, &[]).finish();
    assert!(tail_of(&none_kept).unwrap_err().to_string().contains("--slowest"));
}

#[test]
fn the_slowest_calls_of_several_threads_have_no_gap() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 2;
    fixture.calls(&["f"], 5, 900, &[]).end_thread(0);
    fixture.calls(&["f"], 1, 100, &[]).calls(&["f"], 1, 990, &[]).end_thread(0);
    let totals = Totals::of(&fixture.profile.threads);
    let kept =
        totals.across[1].slowest.iter().map(|(call, thread)| (call.cost.wall_ns(), &thread[..5]));
    assert_eq!(kept.collect::<Vec<_>>(), [(990, "0.0.1"), (900, "0.0.0"), (900, "0.0.0")]);
}

/// Ranks that compute, with `noise_ns` taken from the last, and then wait for each other.
fn job(ranks: u32, noise_ns: u64) -> Profile {
    let mut fixture = Fixture::new("job");
    for rank in 0..ranks {
        let taken_ns = if rank == ranks - 1 { noise_ns } else { 0 };
        let spans = [
            KernelSpan::preempted_by("backup", 77, taken_ns),
            KernelSpan::preempted_by("app", 5, 9_000_000),
        ];
        fixture.calls(&["solve"], 1, 10_000_000 + 9000 * u64::from(rank), &spans);
        fixture.calls(&["barrier"], 1, 1000 + noise_ns - taken_ns, &[]).end_thread(rank).rank =
            Some(rank);
    }
    fixture.calls(&[], 1, 1000, &[KernelSpan::blocked_in("wait4", 90_000_000)]).end_thread(ranks);
    fixture.finish()
}

#[test]
fn a_programs_processes_are_one_culprit_and_sleeping_helpers_are_no_outlier() {
    let mut fixture = Fixture::new("job");
    for rank in 0..3 {
        let hogs = (1..=4).map(|pid| KernelSpan::preempted_by("hog", pid, 500_000));
        let spans: Vec<_> = hogs.filter(|_| rank == 2).collect();
        fixture.calls(&["solve"], 1, 10_000_000, &spans).end_thread(rank).rank = Some(rank);
        let asleep = [KernelSpan::blocked_in("epoll_wait", if rank == 1 { 90_000_000 } else { 1 })];
        let helper = fixture.calls(&[], 1, 1000, &asleep).end_thread(rank);
        (helper.rank, helper.tid) = (Some(rank), helper.pid + 1);
    }
    let outliers = Ranks::of(&fixture.finish()).outliers;
    let found: Vec<_> = outliers.into_iter().map(|it| (it.rank.node, it.culprit)).collect();
    assert_eq!(found, [(2, Some(("hog (4 processes)".to_owned(), 2_000_000)))]);
}

#[test]
fn the_noisy_rank_comes_before_those_that_wait_for_it() {
    for size in [2, 3, 16] {
        let ranks = Ranks::of(&job(size, 6_000_000));
        let worst = &ranks.outliers[0];
        assert_eq!(
            (ranks.ranks.len(), worst.rank.node, worst.function.as_str()),
            (size as usize, size - 1, "solve")
        );
        assert_eq!(worst.growth, (Some(Group::Sched), 6_000_000));
        assert_eq!(worst.culprit, Some(("backup (pid 77)".to_owned(), 6_000_000)));
    }
    assert_eq!(Ranks::of(&job(16, 0)).outliers, []);
}

#[test]
fn the_rank_that_is_slow_by_its_own_faults_comes_before_a_disturbed_one_that_waits() {
    const MS: u64 = 1_000_000;
    for size in [2, 4] {
        let mut fixture = Fixture::new("job");
        for rank in 0..size {
            let faults = [KernelSpan::new(Kind::MinorFault, "minor_fault", 9, 400 * MS)];
            let taken_ns = if rank == 0 && size > 2 { 230 * MS } else { 0 };
            let (spans, wait_ns) = if rank == 1 { (&faults[..], MS) } else { (&[][..], 410 * MS) };
            fixture.calls(&["step"], 1, 30 * MS, spans);
            let taken = [KernelSpan::preempted_by("cc", 7, taken_ns)];
            fixture.calls(&["MPI_Barrier"], 1, wait_ns - taken_ns, &taken);
            fixture.end_thread(rank).rank = Some(rank);
        }
        let profile = fixture.finish();
        let outliers = Ranks::of(&profile).outliers;
        let usual = if size == 2 {
            "30.0 ms on the other rank"
        } else {
            "a median of 30.0 ms on the others"
        };
        assert_eq!(
            outliers[0].explanation(&profile),
            format!("Rank 1 spent 430 ms in step, against {usual}: EXCEPT time grew by 400 ms.")
        );
        assert_eq!((outliers[1].rank.node, outliers[1].function.as_str()), (0, "MPI_Barrier"));
    }
}

#[test]
fn a_culprit_does_not_hide_what_else_grew() {
    let mut fixture = Fixture::new("job");
    fixture.calls(&["step"], 1, 1000, &[]).end_thread(0);
    let spans = [
        KernelSpan::preempted_by("cc", 7, 5000),
        KernelSpan::new(Kind::MinorFault, "minor_fault", 9, 4000),
    ];
    fixture.calls(&["step"], 1, 1000, &spans).end_thread(1);
    let profile = fixture.finish();
    let finding = Ranks::of(&profile).outliers[0].explanation(&profile);
    assert!(finding.ends_with("took 5.00 us of it, and EXCEPT time grew by 4.00 us."), "{finding}");
}

#[test]
fn a_function_is_found_by_a_short_name_and_suggested_for_a_slip() {
    let names = [
        "server::http::handle",
        "int db::open(char *, void (*)(int)) const",
        "char *copy(char *)",
        "(anonymous namespace)::flush(int)",
        "(anonymous namespace)::sync",
        "json.decoder.scan",
        "load data",
    ];
    let mut fixture = Fixture::new("run");
    names.iter().for_each(|name| _ = fixture.calls(&[name], 1, 1000, &[]));
    let totals = Totals::of(&fixture.finish().threads);
    let found = ["http::handle", "db::open", "copy", "flush", "sync", "scan"];
    assert_eq!(found.map(|name| totals.find(name).unwrap()), [1, 2, 3, 4, 5, 6]);
    for (typed, meant) in [("hnadle", 0), ("OPEN", 1), ("decoder.scna", 5), ("data", 6)] {
        let error = totals.find(typed).unwrap_err().to_string();
        assert!(error.ends_with(&format!("did you mean `{}`?", names[meant])), "{error}");
    }
    let unmarked = Totals::of(&Fixture::new("run").finish().threads);
    assert!(unmarked.find("main").unwrap_err().to_string().contains("--probe"));
}
