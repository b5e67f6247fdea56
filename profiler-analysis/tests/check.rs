use ktau_analysis::check::Verdict::{Over, Unknown, Within};
use ktau_analysis::check::{Budget, Verdict, check, parse_budgets};
use ktau_analysis::totals::Totals;
use ktau_analysis::trace::replay::window_id;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;
use ktau_core::{Group, GroupSet, Kind};
use ktau_fixtures::{Fixture, KernelSpan};

/// 100 calls of `hot`, of which the first faults, and a callee with 6 system calls.
fn program() -> Profile {
    let mut fixture = Fixture::new("run");
    fixture.calls(
        &["hot"],
        1,
        5_000_000,
        &[KernelSpan::new(Kind::MinorFault, "minor_fault", 3, 9000)],
    );
    fixture.calls(&["hot"], 99, 1000, &[]);
    fixture
        .calls(
            &["hot", "log"],
            2,
            1000,
            &[KernelSpan::syscall("write", 2, 500), KernelSpan::syscall("fsync", 1, 500)],
        )
        .finish()
}

fn judge(profile: &Profile, lines: &str) -> (Verdict, String) {
    let budgets =
        parse_budgets(format!("[[budget]]\nfunction = 'hot'\n{lines}").as_bytes()).unwrap();
    let findings = check(profile, &Totals::of(&profile.threads), &budgets[0]);
    (findings[0].verdict, findings[0].to_string())
}

#[test]
fn limits_are_inclusive_and_warm_up_is_forgiven() {
    let cases = [
        ("max.syscalls = 6", Within),
        ("max.syscalls = 5", Over),
        ("self = true\nmax.syscalls = 0", Within),
        ("max_per_call.syscalls = 0.06", Within),
        ("max_per_call.syscalls = 0.05", Over),
        ("max.'SYSCALL:fsync.calls' = 2", Within),
        ("max.'SYSCALL:fsync.time' = '999ns'", Over),
        ("max.faults = 0\nwarm_up.faults = 3", Within),
        ("max.faults = 0\nwarm_up.faults = 2", Over),
        ("max.major_faults = 0", Within),
        ("max.p99 = '2us'", Within),
        ("max.max = '2us'", Over),
        ("max.max = '2us'\nwarm_up.calls = 1", Within),
        ("max.max = '2us'\nwarm_up.calls = 100", Unknown),
        ("max.calls = 99", Over),
        ("max.'counter:cycles' = 1", Unknown),
    ];
    for (lines, verdict) in cases {
        assert_eq!(judge(&program(), lines).0, verdict, "{lines}");
    }
    assert_eq!(
        judge(&program(), "max.syscalls = 0").1,
        "OVER    hot: syscalls = 6, budget 0: write 4, fsync 2"
    );
}

#[test]
fn only_what_bears_on_a_budget_makes_it_unknown() {
    let verdicts = |change: fn(&mut Profile)| {
        let mut profile = program();
        change(&mut profile);
        ["max.faults = 9", "max.syscalls = 9", "max.p50 = '1s'", "max.syscalls = 1"]
            .map(|lines| judge(&profile, lines).0)
    };
    assert_eq!(
        verdicts(|p| p.run.measured = GroupSet::ALL.without(Group::Except)),
        [Unknown, Within, Within, Over]
    );
    assert_eq!(
        verdicts(|p| p.losses = [(Loss::FaultsWithoutEnd, 1)].into()),
        [Unknown, Within, Within, Over]
    );
    assert_eq!(
        verdicts(|p| p.losses.add_named("of_a_new_kind", 1)),
        [Unknown, Unknown, Unknown, Over]
    );
    for of_a_trace in ["trace_events_dropped", "stream_records_lost"] {
        let mut profile = program();
        profile.losses.add_named(of_a_trace, 1);
        assert_eq!(judge(&profile, "max.syscalls = 9").0, Within);
        profile.run.id = window_id(&profile.run.id, 0, 1);
        assert_eq!(judge(&profile, "max.syscalls = 9").0, Unknown);
    }
    assert_eq!(verdicts(|p| p.run.finished = false), [Unknown, Unknown, Unknown, Over]);
    assert_eq!(verdicts(|p| p.threads[0].tree.functions[1].name = "hop".into()), [Unknown; 4]);
    let of_another_thread = |profile: &mut Profile| {
        profile.losses = [(Loss::KernelEventsLost, 1)].into();
        profile.threads.push_mut(Default::default()).losses = profile.losses.clone();
    };
    assert_eq!(verdicts(of_another_thread), [Within, Within, Within, Over]);
}

#[test]
fn a_mistyped_budget_is_an_error_with_its_line() {
    let cases = [
        (
            "max.faults = 0\nmax.sycalls = 0",
            "4: `sycalls` is not a metric; did you mean `syscalls`?",
        ),
        ("[budget.max]\n\np99 = 2", "5: \"2\" is not a duration"),
        ("max = { faults = -1 }", "3: \"-1\" is not a count"),
        ("maximum.faults = 0", "3: unknown field `maximum`"),
        ("max.TCP.calls = 0", "3: put a metric with a dot in quotes"),
        ("max.faults = 0\nwarm_up.syscalls = 1", "4: a warm-up of `syscalls` applies to no limit"),
        ("max.faults = 0\nwarm_up.calls = 1", "4: `calls` only leaves the slowest calls out"),
        ("max.fsync = 0", "3: `fsync` is not a metric; did you mean `SYSCALL:fsync.calls`?"),
        ("max.'SYSCAL.time' = 0", "3: `SYSCAL.time` is not a metric; did you mean `SYSCALL.time`?"),
        ("max.p99 = 2ms", "3: "),
        ("", "1: this budget limits nothing"),
    ];
    for (lines, start) in cases {
        let error =
            parse_budgets(format!("[[budget]]\nfunction = 'hot'\n{lines}").as_bytes()).unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
    assert!(parse_budgets(b"# nothing").is_err());
}

#[test]
fn a_misspelt_routine_never_passes() {
    let cases = [
        ("SYSCALL:fsnyc", "did you mean `fsync`?"),
        ("SYSCALL:Write", "did you mean `write`?"),
        ("SYSCALL:blocked", "it is one of SCHED"),
        ("TCP:write", "did you mean `tcp:write`?"),
        ("BH:NET_RXX", "did you mean `NET_RX`?"),
        ("SIGNAL:SIGPIP", "did you mean `SIGPIPE`?"),
        ("SIGNAL:SIGKILL", "did you mean `SIGILL`?"),
        ("EXCEPT:", "lists those that ran"),
    ];
    for (routine, end) in cases {
        let error = Budget::default().add_limit(&format!("{routine}.calls"), "0").unwrap_err();
        assert!(error.ends_with(end), "{error}");
    }

    let tick = [KernelSpan::new(Kind::Vector, "local_timer", 1, 500)];
    let profile =
        Fixture::new("run").calls(&["hot"], 1, 9, &[]).calls(&["cold"], 1, 9, &tick).finish();
    let of = |routine: &str| judge(&profile, &format!("max.'{routine}.calls' = 0"));
    for never_ran in
        ["IRQ:local_timer", "BH:RCU", "SIGNAL:SIG34", "SYSCALL:wait4", "TCP:tcp:receive"]
    {
        assert_eq!(of(never_ran).0, Within, "{never_ran}");
    }
    for (doubtful, passage) in
        [("IRQ:lcoal_timer", "`local_timer`?"), ("SYSCALL:waitpid", "32-bit")]
    {
        let (verdict, line) = of(doubtful);
        assert!(verdict == Unknown && line.contains(passage), "{line}");
    }
}

#[test]
fn the_parts_of_a_time_that_is_over_add_up_to_it() {
    let mut fixture = Fixture::new("run");
    let spans = [KernelSpan::syscall("fsync", 1, 1000), KernelSpan::blocked_in("fsync", 7000)];
    let profile = fixture.calls(&["hot"], 1, 2001, &spans).finish();
    let kernel = "blocked in fsync 7.00 us, system call fsync 1.00 us";
    assert!(judge(&profile, "max.kernel = 0").1.ends_with(&format!("budget 0 ns: {kernel}")));
    assert_eq!(
        judge(&profile, "max.wall = '10us'").1,
        "OVER    hot: wall = just over 10.0 us, budget 10.0 us: all calls have \
         blocked in fsync 7.00 us, user code 2.00 us, system call fsync 1.00 us"
    );
}
