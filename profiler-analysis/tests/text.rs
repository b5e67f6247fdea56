use ktau_analysis::overview::Overview;
use ktau_analysis::ranks::Ranks;
use ktau_analysis::text::{self, Order, Page, Report, SortKey, Style, View};
use ktau_analysis::totals::TotalsBuilder;
use ktau_core::model::cost::{Calibration, Cost};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{AllocationSite, Function, LabelTotal, Node, Profile, UserEvent};
use ktau_core::{Class, Group, GroupSet, Kind};
use ktau_fixtures::{Fixture, KernelSpan, random_profile};

fn render(
    profile: &Profile,
    view: &View,
    order: &Order,
    width: Option<usize>,
) -> Result<String, text::Error> {
    let mut totals = TotalsBuilder::with_ranges(true);
    profile.threads.iter().for_each(|thread| totals.add(thread));
    let mut page = Page::new(Style { width, color: false });
    text::header::run(&mut page, profile);
    Report { profile, totals: &totals.finish(), order }.write(&mut page, view)?;
    Ok(page.take())
}

/// With single spaces between the columns.
fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_shows(profile: &Profile, view: View, passages: &[&str]) {
    let text = squeezed(&render(profile, &view, &Order::default(), None).unwrap());
    passages
        .iter()
        .for_each(|passage| assert!(text.contains(passage), "no {passage:?} in\n{text}"));
}

fn server() -> Profile {
    let mut fixture = Fixture::new("run");
    let tcp = [
        KernelSpan::syscall("write", 1, 20_000).on(Class::Tcp),
        KernelSpan::preempted_by("hog", 7, 5000),
    ];
    fixture.calls(&["main"], 1, 100_000, &[]);
    fixture.calls(
        &["main", "load"],
        2,
        50_000,
        &[KernelSpan::syscall("read", 3, 150_000), KernelSpan::blocked_in("read", 100_000)],
    );
    fixture.calls(&["main", "reply"], 20, 10_000, &tcp).finish()
}

#[test]
fn the_columns_of_a_row_add_up() {
    let rows = "calls total self user SYSCALL SCHED TCP function\n\
                20 700 us 700 us 200 us - 100 us 400 us reply\n\
                2 600 us 600 us 100 us 300 us 200 us - load\n\
                1 1.40 ms 100 us 100 us - - - main\n";
    assert_shows(&server(), View::Flat, &[rows, "6 300 us 300 us 27.3% SYSCALL read\n"]);
}

#[test]
fn each_view_has_its_figures() {
    let tree = "42.9% 600 us 600 us 2 └ load\n21.4% 300 us 6 ├ [SYSCALL] read\n14.3% 200 us 2 └ [SCHED] blocked\n";
    assert_shows(&server(), View::Tree, &[tree]);
    assert_shows(&server(), View::Kernel, &["TCP tcp:write\n20 400 us 400 us 28.6% in reply\n"]);
    assert_shows(
        &server(),
        View::Noise,
        &["100 us 14.3% 20 hog (pid 7) reply\n", "200 us 33.3% 2 read load\n"],
    );
    assert_shows(
        &server(),
        View::Function("main".into()),
        &["20 700 us 50.0% reply\n2 600 us 42.9% load\n"],
    );
    assert_shows(&server(), View::Latency, &["20 35.0 us 35.0 us 35.0 us 35.0 us 35.0 us reply\n"]);

    let mut threads = Fixture::new("run");
    threads.calls(&["f"], 1, 1000, &[]).end_thread(0);
    threads.calls(&["f"], 1, 5000, &[]).end_thread(0);
    assert_shows(
        &threads.finish(),
        View::Stats,
        &["2 3.00 us 1.00 us 5.00 us 3.00 us 1.00 us 5.00 us f\n"],
    );
}

#[test]
fn callers_and_callees_count_recursion_once() {
    let mut fixture = Fixture::new("run");
    for depth in 1..=4 {
        fixture.calls(&["f", "g", "f", "g"][..depth], 1, 1000, &[]);
    }
    let callers = "1 4.00 us 100.0% (outside functions)\n1 recursive g\n";
    assert_shows(&fixture.finish(), View::Function("f".into()), &[callers, "2 2.00 us 50.0% g\n"]);
}

#[test]
fn orders_and_filters_choose_the_rows() {
    let mut profile = server();
    for (function, (first_ns, gap_ns)) in
        profile.threads[0].tree.functions[1..].iter_mut().zip([(1, 5), (3, 9), (2, 7)])
    {
        (function.first_call_ns, function.longest_gap_ns) = (first_ns, gap_ns);
    }
    let names = |order: Order| {
        let text = render(&profile, &View::Brief, &order, None).unwrap();
        let last_words = text.lines().filter_map(|line| line.split(' ').next_back());
        last_words
            .filter(|word| ["main", "load", "reply"].contains(word))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let by = |key| Order { key, ..Order::default() };
    assert_eq!(names(Order { per_call: true, ..Order::default() }), "load main reply");
    assert_eq!(names(by(SortKey::Callees)), "main load reply");
    assert_eq!(names(by(SortKey::Calls)), "reply load main");
    assert_eq!(names(by(SortKey::FirstCall)), "main reply load");
    assert_eq!(names(by(SortKey::Gap)), "load reply main");
    assert_eq!(names(Order { top: Some(1), ..by(SortKey::Group(Group::Sched)) }), "load");
    assert_eq!(
        names(Order { include: vec!["a".into()], exclude: vec!["m*".into()], ..Order::default() }),
        "load"
    );
}

#[test]
fn estimates_are_shown_and_mark_what_they_dominate() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.calibration =
        Some(Calibration { syscall_unseen_ps: 450_000, ..Calibration::default() });
    fixture.calls(&["probe"], 1, 500_000, &[KernelSpan::syscall("getppid", 1000, 300_000)]).calls(
        &["work"],
        1,
        200_000,
        &[],
    );
    let passages =
        ["unseen kernel time 450 us (45.0%)", "probe *\n", "work\n", "450 us 37.5% 93.8% probe\n"];
    assert_shows(&fixture.finish(), View::Flat, &passages);
}

#[test]
fn losses_and_what_was_not_measured_are_stated() {
    let mut profile = server();
    profile.losses = [(Loss::KernelEventsLost, 3)].into();
    profile.run.measured = GroupSet::ALL.without(Group::Icmp);
    assert_shows(
        &profile,
        View::Flat,
        &["ICMP: not measured\n", "3 kernel_events_lost. New threads came"],
    );
    profile.run.measured = GroupSet::NONE;
    assert_shows(&profile, View::Flat, &["kernel: not measured", "calls total self function\n"]);
    assert!(render(&profile, &View::Noise, &Order::default(), None).is_err());
}

#[test]
fn what_the_program_recorded_is_summed_over_threads() {
    let mut fixture = Fixture::new("run");
    for value in [1.0, 3.0] {
        let thread = fixture
            .calls(&["f"], 4, 1000, &[KernelSpan::new(Kind::Counter, "allocations", 2, 0)])
            .end_thread(0);
        thread.user_events.push(UserEvent::of_value("size".into(), value));
        thread.labels.push(LabelTotal {
            name: "avx2".into(),
            calls: 2,
            total: Cost::of_user_ns(1500),
        });
        thread.allocation_sites.push(AllocationSite {
            file: "a.rs".into(),
            line: 7,
            count: 8,
            bytes: 1024,
        });
        let function = &mut thread.tree.functions[1];
        (function.errors, function.polls, function.suspended_ns) = (1, 6, 100_000);
    }
    let passages = [
        "2 1 3 2 1 size\n",
        "4 3.00 us 3.00 us avx2\n",
        "16 2.00 KiB a.rs:7\n",
        "8 2 25.0% f\n",
        "8 12 8.00 us 200 us f\n",
        "16 16 f\n",
    ];
    assert_shows(&fixture.finish(), View::Flat, &passages);
}

#[test]
fn the_default_report_fits_a_terminal_and_keeps_names_distinct() {
    let names = [
        "x".repeat(200),
        "名".repeat(200),
        format!("{0}1{0}", "y".repeat(50)),
        format!("{0}2{0}", "y".repeat(50)),
    ];
    let kinds = [
        Kind::Syscall,
        Kind::Vector,
        Kind::Softirq,
        Kind::Blocked,
        Kind::MinorFault,
        Kind::SignalReturn,
    ];
    let mut fixture = Fixture::new("run");
    for name in &names {
        fixture.calls(
            &[name],
            1000,
            1234,
            &kinds.map(|kind| KernelSpan::new(kind, "routine", 1, 1234)),
        );
    }
    let text = render(&fixture.finish(), &View::Flat, &Order::default(), Some(80)).unwrap();
    let too_wide: Vec<_> = text
        .lines()
        .filter(|line| line.chars().count() + line.matches('名').count() > 80)
        .collect();
    // They are in the table of functions, and in that of the places where they were blocked.
    let whole_names = Vec::from_iter(too_wide.iter().filter_map(|line| line.rsplit(' ').next()));
    assert_eq!(whole_names, [&names[2], &names[3], &names[2], &names[3]], "{text}");
}

fn diff(runs: [Profile; 2]) -> String {
    let runs = runs.map(|profile| (profile.clone(), Overview::of(&profile)));
    let mut page = Page::new(Style::default());
    text::diff::write(&mut page, runs, &Order::default());
    squeezed(&page.take())
}

#[test]
fn a_diff_of_two_jobs_leaves_their_launchers_out() {
    let job = |(launch_ns, solve_ns)| {
        let mut job = Fixture::new("job");
        job.calls(&["launch"], 1, launch_ns, &[]).end_thread(9).name = "mpirun".into();
        job.calls(&["solve"], 1, solve_ns, &[]).end_thread(0).rank = Some(0);
        job.finish()
    };
    let text = diff([(90_000_000, 2_000_000), (10_000_000, 5_000_000)].map(job));
    assert!(text.contains("+3.00 ms") && !text.contains("80.0 ms"), "{text}");
    assert_eq!(text.matches("without a rank (mpirun)").count(), 2, "{text}");
}

#[test]
fn a_diff_names_the_function_and_the_group() {
    let mut after = Fixture::new("run");
    after.calls(&["main"], 1, 100_000, &[]).calls(
        &["main", "sync"],
        1,
        0,
        &[KernelSpan::blocked_in("fsync", 9_000_000)],
    );
    let text = diff([server(), after.finish()]);
    let rows = "0 → 1 - 9.00 ms +9.00 ms +9.00 ms sync [new]\n20 → 0 700 us - -700 us -100.0% -100 us TCP -400 us reply [gone]\n";
    assert!(text.contains(rows) && !text.contains("main\n"), "{text}");
}

#[test]
fn no_view_lets_a_name_act_on_the_terminal() {
    for profile in (0..40).map(random_profile) {
        let name = profile.threads[0].tree.functions.last().unwrap().name.clone();
        let views = [
            View::Flat,
            View::Tree,
            View::Kernel,
            View::Stats,
            View::Noise,
            View::Function(name.clone()),
            View::Tail(name),
        ];
        let shown = views.iter().map(|view| render(&profile, view, &Order::default(), Some(1)));
        let mut text: String =
            shown.map(|shown| shown.unwrap_or_else(|error| error.to_string())).collect();
        let mut page = Page::new(Style::default());
        let whole = (&profile, &Overview::of(&profile));
        text::write_overview(&mut page, whole, (&View::Flat, &Order::default()), "ktau").unwrap();
        text::ranks::write(&mut page, &profile, &Ranks::of(&profile), &Order::default());
        text += &page.take();
        assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
    }
}

#[test]
fn a_tree_of_any_depth_takes_output_in_proportion() {
    const DEPTH: u32 = 20_000;
    let mut profile = Fixture::new("run").finish();
    let tree = &mut profile.threads[0].tree;
    tree.functions.push(Function { name: "f".into(), ..Function::default() });
    tree.nodes.extend((0..DEPTH).map(|parent| Node {
        parent,
        function: 1,
        calls: 1,
        open: false,
        own: Cost::of_user_ns(1),
    }));
    let text = render(&profile, &View::Tree, &Order::default(), None).unwrap();
    assert!(text.ends_with("(20000) f\n") && text.len() < 100 * DEPTH as usize);

    let mut folded = Vec::new();
    ktau_analysis::export::folded::write(&mut folded, &profile, &profile.threads[0].tree).unwrap();
    assert!(folded.ends_with(b";f;[deeper frames] 19489\n"));
}

#[test]
fn the_advice_to_keep_more_calls_stays_within_what_the_option_takes() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 10;
    let profile = fixture.calls(&["few"], 5000, 9, &[]).calls(&["many"], 500_000, 9, &[]).finish();
    assert_shows(&profile, View::Tail("few".into()), &["`--slowest 50` would keep all"]);
    assert_shows(&profile, View::Tail("many".into()), &["`--slowest 1000` would keep more"]);
}

#[test]
fn an_empty_view_says_why() {
    let unmarked = Fixture::new("run").calls(&[], 1, 1000, &[]).finish();
    let choosy = Order { include: vec!["nothing".into()], ..Order::default() };
    for view in [View::Flat, View::Stats, View::Latency] {
        assert!(render(&server(), &view, &choosy, None).unwrap().contains("passes the filters"));
        assert_shows(&unmarked, view, &["No function was recorded; use `ktaud --stacks`"]);
    }
}
