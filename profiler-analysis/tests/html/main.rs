//! The HTML report, as a browser shows it.

mod browser;
mod matrix;
mod timeline;
mod working;

use ktau_analysis::html::HtmlReport;
use ktau_analysis::totals::Totals;
use ktau_core::model::cost::Cost;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Function, Node, Profile};
use ktau_core::text::printable;
use ktau_core::units::{count, duration};
use ktau_core::{Class, Group, GroupSet, Kind};
use ktau_fixtures::{AWKWARD_NAMES, Fixture, KernelSpan, random_profile};
use serde_json::{Value, json};

const US: u64 = 1000;
const MS: u64 = 1000 * US;

/// Asserts what each step gives, taking them in order on one page.
fn assert_page(profile: &Profile, checks: &[(&str, Value)]) {
    assert_report(&HtmlReport::of(profile), checks);
}

fn assert_report(report: &HtmlReport, checks: &[(&str, Value)]) {
    let steps = Vec::from_iter(checks.iter().map(|&(step, _)| step));
    for (browser, seen) in browser::ask(report, &steps) {
        for (index, (step, expected)) in checks.iter().enumerate() {
            assert_eq!(&seen[index], expected, "step {index} in {browser}: {step}");
        }
    }
}

/// 100 ms in all: 50 in `save`, 30 in `parse`, 10 in `reply` and 10 in `main` itself.
fn server() -> Profile {
    let fsync = [KernelSpan::syscall("fsync", 1, MS), KernelSpan::blocked_in("fsync", 3 * MS)];
    let send = [KernelSpan::syscall("sendto", 2, 400 * US).on(Class::Tcp)];
    Fixture::new("run")
        .calls(&["main"], 1, 10 * MS, &[])
        .calls(&["main", "save"], 10, MS, &fsync)
        .calls(&["main", "parse"], 3000, 10 * US, &[])
        .calls(&["main", "reply"], 20, 100 * US, &send)
        .finish()
}

#[test]
fn the_header_gives_command_losses_and_warnings() {
    let mut profile = server();
    profile.losses = [(Loss::NamesCut, 1234), (Loss::CallsOverflowed, 0)].into();
    profile.warnings = vec!["a stray stop".into()];
    assert_page(
        &profile,
        &[
            ("texts('h1')", json!(["./app"])),
            (
                "texts('#notices p')",
                json!([
                    "lost or repaired: 1,234 names_cut. A name was longer than 4 KiB and was cut. It stays distinct, and no figure changes.",
                    "warning: a stray stop"
                ]),
            ),
            (
                "texts('.legend > span')",
                json!([
                    "user 52.0 ms 74.3%",
                    "SYSCALL system calls 10.0 ms 14.3%",
                    "TCP its calls and packets 8.00 ms 11.4%",
                    "blocked 30.0 ms 100%"
                ]),
            ),
            ("performance.getEntriesByType('resource').length", json!(0)),
        ],
    );
}

#[test]
fn the_flame_graph_shows_kernel_frames_and_zooms() {
    assert_page(
        &server(),
        &[
            ("hover('#flame', 0.2, 2)", json!(["save", "50.0 ms · 50.0% of all · 10 calls"])),
            (
                "hover('#flame', 0.35, 5)",
                json!([
                    "in fsync",
                    "30.0 ms · 30.0% of all · 10 calls",
                    "SCHED (off the CPU) under save"
                ]),
            ),
            ("hover('#flame', 0.95, 2)", Value::Null),
            ("colourAt('#flame', 0.2, 2) === variable('--part-0')", json!(true)),
            ("colourAt('#flame', 0.15, 3) === variable('--part-1')", json!(true)),
            ("mouse('click', '#flame', 0.85, 2), texts('#details h2')", json!(["reply"])),
            (
                "hover('#flame', 0.75, 4).slice(0, 2)",
                json!(["tcp:sendto", "8.00 ms · 8.0% of all · 40 calls"]),
            ),
            (
                "key('#flame', 'ArrowLeft'), texts('#flame-status')",
                json!(["parse: 30.0 ms, 30.0% of all"]),
            ),
            (
                "one('#flame-reset').click(), pick('#time', 'cpu'), hover('#flame', 0.2, 2)[1]",
                json!("30.0 ms · 42.9% of all · 3,000 calls"),
            ),
            (
                "window.before = variable('--part-0'), one('#theme').click(), variable('--part-0') !== before",
                json!(true),
            ),
            ("colourAt('#flame', 0.2, 2) === variable('--part-0')", json!(true)),
        ],
    );
}

#[test]
fn a_search_finds_functions_and_routines() {
    assert_page(
        &server(),
        &[
            (
                "search('FSYNC')",
                json!("Matches on 1 call path: 40.0 ms, 40.0% of all. Enter zooms to each."),
            ),
            ("texts('#table .name')", json!(["save"])),
            ("search('absent'), texts('#flame-status, #table .name')", json!(["No frame matches"])),
            (
                "search('parse'), key('#search', 'Enter'), hover('#flame', 0.01, 2)[0]",
                json!("parse"),
            ),
        ],
    );
}

#[test]
fn the_table_sorts_and_drills_down() {
    assert_page(
        &server(),
        &[
            (
                "rows('#table')[0]",
                json!([
                    "save", "10", "50.0 ms", "50.0 ms", "", "10.0 ms", "10.0 ms", "10", "5.00 ms"
                ]),
            ),
            (
                "[...one('#table .bar').children].map(it => it.style.width)",
                json!(["20%", "20%", "60%"]),
            ),
            (
                "one('#table td:last-child').click(), rows('#routines').map(row => row.slice(0, 3))",
                json!([["blocked", "10", "30.0 ms"], ["fsync", "10", "10.0 ms"]]),
            ),
            ("press('#table th button', 'Calls'), rows('#table')[0][0]", json!("parse")),
            ("press('#table th button', 'Calls'), rows('#table').at(-1)[0]", json!("parse")),
            (
                "pick('#table-group', 'TCP'), press('#table th button', 'TCP'), rows('#table')[0][6]",
                json!("8.00 ms"),
            ),
            (
                "press('#table .name', 'reply'), rows('#groups')",
                json!([
                    ["TCP", "40", "8.00 ms", "40", "8.00 ms", "8.00 ms"],
                    ["user", "", "2.00 ms", "", "2.00 ms", ""],
                    ["SYSCALL", "40", "0", "40", "0", "8.00 ms"],
                    ["SOCKET", "40", "0", "40", "0", "8.00 ms"]
                ]),
            ),
            ("rows('#callers')", json!([["main", "20", "10.0 ms"]])),
            (
                "press('#callers .name', 'main'), rows('#callees')[1]",
                json!(["parse", "3,000", "30.0 ms"]),
            ),
        ],
    );
}

#[test]
fn callers_and_callees_add_up_under_recursion() {
    let profile = Fixture::new("run")
        .calls(&["f"], 1, MS, &[])
        .calls(&["f", "g"], 1, 2 * MS, &[])
        .calls(&["f", "g", "f"], 1, 4 * MS, &[])
        .calls(&["f", "g", "f", "f"], 1, 8 * MS, &[])
        .calls(&["f", "g", "f", "f", "h"], 1, 16 * MS, &[])
        .finish();
    assert_page(
        &profile,
        &[
            (
                "press('#table .name', 'f'), texts('#details > dl dd')",
                json!(["3", "1", "31.0 ms", "13.0 ms", "wall time"]),
            ),
            (
                "rows('#callers')",
                json!([["(outside functions)", "1", "31.0 ms"], ["g", "1", "recursive"]]),
            ),
            ("rows('#callees')", json!([["h", "1", "16.0 ms"], ["g", "1", "2.00 ms"]])),
            (
                "press('#table .name', '(outside functions)'), [texts('#details dt')[0], rows('#table').at(-1)[1]]",
                json!(["total", "–"]),
            ),
        ],
    );
}

#[test]
fn slow_calls_are_explained() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 20;
    fixture.calls(&["get"], 995, 10 * US, &[]);
    fixture.calls(&["get"], 5, 10 * US, &[KernelSpan::blocked_in("fsync", 8 * MS)]);
    assert_page(
        &fixture.finish(),
        &[
            ("rows('#slow').map(row => row[0])", json!(vec!["get"; 5])),
            ("press('#slow .name', 'get'), texts('#latency dd').at(-1)", json!("8.01 ms")),
            (
                "texts('#tail .finding')[0].split('. ')[1]",
                json!("100.0% of the difference went to being blocked in fsync."),
            ),
            ("rows('#tail')", json!([["being blocked in fsync", "0", "4.00 ms"]])),
            ("rows('#slowest').map(row => row[0])", json!(vec!["8.01 ms"; 5])),
            ("texts('#slowest td p')[0]", json!("8.00 ms blocked in fsync")),
            ("one('#details').scrollHeight <= one('#details').clientHeight", json!(true)),
        ],
    );
}

#[test]
fn what_was_not_measured_is_never_zero() {
    let mut profile = server();
    profile.run.measured = GroupSet::ALL.without(Group::Icmp);
    assert_page(
        &profile,
        &[
            ("texts('.legend > span').at(-2)", json!("ICMP not measured")),
            ("pick('#table-group', 'ICMP'), rows('#table')[0][6]", json!("not measured")),
            (
                "press('#table .name', 'save'), rows('#groups').at(-1).join('')",
                json!("ICMPnot measured"),
            ),
            ("texts('#heat-measure :disabled')", json!(["ICMP: not measured"])),
        ],
    );
    let mut profile = Fixture::new("run").calls(&["main"], 1, MS, &[]).finish();
    profile.run.measured = GroupSet::NONE;
    assert_page(
        &profile,
        &[
            (
                "rows('#table')[0].slice(3, 7)",
                json!(["1.00 ms", "", "not measured", "not measured"]),
            ),
            (
                "texts('.legend > span')[0]",
                json!("wall on or off the CPU, not divided 1.00 ms 100%"),
            ),
            ("texts('#overview .unmeasured').length", json!(9)),
        ],
    );
}

#[test]
fn names_stay_text_and_distinct() {
    let attack = "</script><!--<script><img src=x onerror=errors.push(1)>";
    let mut fixture = Fixture::new("run");
    let names: Vec<_> = AWKWARD_NAMES.into_iter().chain([attack, "__proto__"]).collect();
    for (name, time) in names.iter().rev().zip(1..) {
        fixture.calls(&[name], 1, time * MS, &[KernelSpan::preempted_by(attack, 1, US)]);
    }
    fixture.end_thread(0).name = attack.into();
    fixture.end_thread(0);
    fixture.profile.run.command = vec![attack.into()];
    fixture.profile.warnings = vec![attack.into()];
    let shown: Vec<_> = names.iter().map(|name| printable(name)).collect();
    assert_page(
        &fixture.finish(),
        &[
            (
                "one('#table tfoot button').click(), texts('#table .name').slice(0, -1)",
                json!(shown),
            ),
            ("hover('#heat', 0.2, 0)[1].includes('onerror')", json!(true)),
            ("texts('h1')", json!([format!("'{attack}'")])),
            ("document.images.length", json!(0)),
        ],
    );
}

#[test]
fn a_profile_with_no_time_or_no_thread_still_opens() {
    for profile in [Fixture::new("run").finish(), Profile::default()] {
        assert_page(
            &profile,
            &[
                ("texts('#table .name')", json!(["(outside functions)"])),
                ("/NaN|undefined/.test(document.body.innerText)", json!(false)),
            ],
        );
    }
}

#[test]
fn the_heat_map_tells_absence_from_zero() {
    let mut fixture = Fixture::new("run");
    fixture.calls(&["a"], 1, 9 * MS, &[]).end_thread(0);
    fixture.calls(&["a"], 1, 3 * MS, &[]).calls(&["b"], 1, MS, &[]).end_thread(0);
    assert_page(
        &fixture.finish(),
        &[
            (
                "hover('#heat', 0.2, 0)",
                json!(["a", "0.0.0 app (pid 1000)", "9.00 ms · median 6.00 ms"]),
            ),
            ("hover('#heat', 0.2, 1)[2]", json!("not called")),
            ("pick('#heat-measure', 'kernel'), hover('#heat', 0.7, 1)[2]", json!("0 · median 0")),
        ],
    );
}

#[test]
fn one_noisy_rank_shows_among_ten_thousand() {
    let mut fixture = Fixture::new("run");
    for rank in 0..10_000 {
        let noise =
            Vec::from_iter((rank == 7500).then(|| KernelSpan::preempted_by("hog", 9, 40 * MS)));
        fixture.calls(&["solve"], 1, 100 * MS, &noise).calls(&["exchange"], 1, 20 * MS, &[]);
        fixture.end_thread(rank).rank = Some(rank);
    }
    let finding = "Rank 7500 spent 140 ms in solve, against a median of 100 ms on the others: hog (pid 9) took 40.0 ms of it.";
    assert_page(
        &fixture.finish(),
        &[
            ("rows('#outliers')", json!([[finding]])),
            (
                "[-2, -1, 0, 1, 2].some(px => hover('#heat', 0.75 + px / 1000, 0)[1] === 'rank 7500')",
                json!(true),
            ),
            (
                "one('#outliers button').click(), hover('#heat', 0.5, 0)",
                json!(["solve", "rank 7500", "140 ms · median 100 ms"]),
            ),
            ("texts('#tooltip td').slice(3)", json!(["SCHED", "40.0 ms", "28.6%"])),
            ("colourAt('#heat', 0.48, 0.3) === variable('--above')", json!(true)),
            (
                "mouse('mousedown', '#heat', 0.01, 0), mouse('mouseup', '#heat', 0.1, 0), texts('#heat-status')[0].split(' · ')[0]",
                json!("2 of 10,000 ranks"),
            ),
        ],
    );
}

/// The page sums its call paths itself, so that it can do so for any choice of frames and times.
#[test]
fn the_pages_sums_are_those_of_the_other_reports() {
    for profile in (0..8).map(random_profile) {
        let totals = Totals::of(&profile.threads);
        let expected = (0..totals.flat.len()).map(|function| {
            let row = &totals.flat[function];
            let syscalls = row.total.groups(&profile.events)[Group::Syscall].calls;
            let [total, own] = [&row.total, &row.own].map(|cost| duration(cost.wall_ns()));
            (totals.label(function), json!([total, own, count(syscalls)]))
        });
        let step = "pick('#table-group', 'SYSCALL'), pick('#table-scope', 'total'), \
                    Object.fromEntries(rows('#table').map(row => [row[0], [row[2], row[3], row[7]]]))";
        assert_page(&profile, &[(step, Value::Object(expected.collect()))]);
    }
}

/// 100,000 functions, each on one call path of 1 µs.
fn huge(parent_of: fn(u32) -> u32) -> Profile {
    let mut profile = Fixture::new("run").finish();
    let tree = &mut profile.threads[0].tree;
    for function in 1..=100_000 {
        tree.functions.push(Function { name: format!("f{function}"), ..Function::default() });
        let (parent, own) = (parent_of(function), Cost::of_user_ns(US));
        tree.nodes.push(Node { parent, function, calls: 1, open: false, own });
    }
    profile
}

#[test]
fn a_hundred_thousand_siblings_make_few_elements() {
    assert_page(
        &huge(|_| 0),
        &[
            ("hover('#flame', 0.5, 1)", json!(["100,000 narrow frames", "100 ms · 100% of all"])),
            ("texts('#table-status')", json!(["100,001 rows"])),
            (
                "search('f99999'), key('#search', 'Enter'), hover('#flame', 0.5, 1)[0]",
                json!("f99999"),
            ),
            (
                "key('#flame', 'Enter'), press('#callers .name', '(outside functions)'), document.querySelectorAll('*').length < 2000",
                json!(true),
            ),
        ],
    );
}

#[test]
fn the_bottom_of_a_stack_a_hundred_thousand_deep_can_be_reached() {
    assert_page(
        &huge(|function| function - 1),
        &[
            ("hover('#flame', 0.5, 1)", json!(["f1", "100 ms · 100% of all · 1 call"])),
            (
                "search('f100000'), key('#search', 'Enter'), hover('#flame', 0.5, 19)[0]",
                json!("f100000"),
            ),
            ("key('#flame', 'Enter'), rows('#callers')", json!([["f99999", "1", "1.00 us"]])),
        ],
    );
}

/// Each is a function of its own, with six sorts of kernel event.
#[test]
#[ignore = "it prints times, for the manual"]
fn fifty_thousand_call_paths() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.calibration = Some(Default::default());
    for path in 0..50_000_u64 {
        let spans = [
            KernelSpan::syscall(["read", "write", "poll"][path as usize % 3], 2, 1500 + path),
            KernelSpan::blocked_in("poll", 9000 + path),
            KernelSpan::new(Kind::Vector, "local_timer", 1, 800),
            KernelSpan::new(Kind::Softirq, "RCU", 1, 300),
            KernelSpan::new(Kind::MinorFault, "minor_fault", 1, 700),
            KernelSpan::preempted_by("kworker", 7, path),
        ];
        let names =
            [path / 1000, path / 30, path].map(|number| format!("app::solver::step_{number}"));
        fixture.calls(&names.each_ref().map(String::as_str), 20, 20 * US + path, &spans);
    }
    let timed = |action| {
        format!("window.start = performance.now(), {action}, Math.round(performance.now() - start)")
    };
    let steps = [
        "texts('#table-status')[0]",
        "Math.round(performance.getEntriesByType('navigation')[0].loadEventEnd)",
        &timed("search('page fault')"),
        &timed("press('#table th button', 'Calls')"),
        &timed("one('#table .name').click()"),
        "Math.round(one('#profile').textContent.length / 1e6)",
    ];
    for (browser, seen) in browser::ask(&HtmlReport::of(&fixture.finish()), &steps) {
        assert_eq!(seen[0], "50,001 rows");
        let [open, search, sort, details, size] = [1, 2, 3, 4, 5].map(|step| &seen[step]);
        println!(
            "{browser}: {size} MB; ms to open {open}, search {search}, sort {sort}, show details {details}"
        );
    }
}
