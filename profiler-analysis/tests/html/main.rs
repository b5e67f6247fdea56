//! The HTML report, as a browser shows it.

mod browser;

use ktau_core::profile::{Function, Node, Profile};
use ktau_core::sketch::{AWKWARD_NAMES, Sketch, Stay};
use ktau_core::text::printable;
use ktau_core::{Class, Group, GroupSet, cost::Cost};
use serde_json::{Value, json};

const US: u64 = 1000;
const MS: u64 = 1000 * US;

/// Asserts what each JavaScript expression gives, evaluating them in order on one page.
fn assert_page(profile: &Profile, checks: &[(&str, Value)]) {
    let expressions: Vec<_> =
        checks.iter().map(|(expression, _)| format!("({expression})")).collect();
    let Some(seen) = browser::ask(profile, &format!("return [{}];", expressions.join(","))) else {
        return;
    };
    for (index, (expression, expected)) in checks.iter().enumerate() {
        assert_eq!(&seen[index], expected, "{expression}");
    }
}

/// 100 ms in all: 50 in `save`, 30 in `parse`, 10 in `reply` and 10 in `main` itself.
fn server() -> Profile {
    let fsync = [Stay::syscall("fsync", 1, MS), Stay::blocked_in("fsync", 3 * MS)];
    let send = [Stay::syscall("sendto", 2, 400 * US).on(Class::Tcp)];
    Sketch::new("run")
        .calls(&["main"], 1, 10 * MS, &[])
        .calls(&["main", "save"], 10, MS, &fsync)
        .calls(&["main", "parse"], 3000, 10 * US, &[])
        .calls(&["main", "reply"], 20, 100 * US, &send)
        .finish()
}

#[test]
fn the_header_gives_command_losses_and_warnings() {
    let mut profile = server();
    profile.losses = [("names_cut".into(), 1234), ("overflows".into(), 0)].into();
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
                "texts('.legend > span').slice(0, 5)",
                json!([
                    "user 52.0 ms 52.0%",
                    "SYSCALL 10.0 ms 10.0%",
                    "IRQ 0",
                    "BH 0",
                    "SCHED 30.0 ms 30.0%"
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
                json!(["in fsync", "30.0 ms · 30.0% of all · 10 calls", "SCHED under save"]),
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
                "one('#flame-reset').click(), one('#on-cpu').click(), hover('#flame', 0.2, 2)[1]",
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
                json!("2 matching frames: 40.0 ms, 40.0% of all. Enter zooms to each."),
            ),
            ("texts('#functions .name')", json!(["save"])),
            (
                "search('absent'), texts('#flame-status, #functions .name')",
                json!(["No frame matches"]),
            ),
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
                "rows('#functions')[0]",
                json!(["save", "10", "50.0 ms", "50.0 ms", "", "10.0 ms", "40.0 ms", "5.00 ms"]),
            ),
            (
                "[...one('#functions .bar').children].map(it => it.style.width)",
                json!(["20%", "20%", "60%"]),
            ),
            (
                "rows('#routines')",
                json!([
                    ["blocked", "10", "30.0 ms", "30.0 ms"],
                    ["fsync", "10", "10.0 ms", "10.0 ms"]
                ]),
            ),
            ("press('th button', 'Calls'), rows('#functions')[0][0]", json!("parse")),
            ("press('th button', 'Calls'), rows('#functions').at(-1)[0]", json!("parse")),
            (
                "choose('#table-group', 'TCP'), press('th button', 'TCP'), rows('#functions')[0][6]",
                json!("8.00 ms"),
            ),
            (
                "press('#functions .name', 'reply'), rows('#groups').at(-1)",
                json!(["TCP", "40", "8.00 ms", "8.00 ms", "80.0%"]),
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
    let profile = Sketch::new("run")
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
                "press('#functions .name', 'f'), texts('#details > dl dd')",
                json!(["3", "31.0 ms", "13.0 ms"]),
            ),
            (
                "rows('#callers')",
                json!([["(outside functions)", "1", "31.0 ms"], ["g", "1", "0"], ["f", "1", "0"]]),
            ),
            (
                "rows('#callees')",
                json!([["h", "1", "16.0 ms"], ["g", "1", "2.00 ms"], ["f", "1", "0"]]),
            ),
        ],
    );
}

#[test]
fn slow_calls_are_explained() {
    let mut sketch = Sketch::new("run");
    sketch.profile.run.slowest = 20;
    sketch.calls(&["get"], 995, 10 * US, &[]);
    sketch.calls(&["get"], 5, 10 * US, &[Stay::blocked_in("fsync", 8 * MS)]);
    assert_page(
        &sketch.finish(),
        &[
            ("texts('#latency dd').at(-1)", json!("8.01 ms")),
            (
                "texts('.finding')[0].split('. ')[1]",
                json!("100.0% of the difference went to being blocked in fsync."),
            ),
            ("rows('#tail')", json!([["being blocked in fsync", "0", "4.00 ms"]])),
            ("rows('#slowest').map(row => row[3])", json!(vec!["8.01 ms"; 5])),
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
            ("texts('.legend > span').at(-1)", json!("ICMP not measured")),
            ("choose('#table-group', 'ICMP'), rows('#functions')[0][6]", json!("not measured")),
            ("rows('#groups').at(-1).join('')", json!("ICMPnot measured")),
            ("texts('#heat-measure :disabled')", json!(["ICMP (not measured)"])),
        ],
    );
    let mut profile = Sketch::new("run").calls(&["main"], 1, MS, &[]).finish();
    profile.run.measured = GroupSet::NONE;
    assert_page(
        &profile,
        &[
            (
                "rows('#functions')[0].slice(3, 7)",
                json!(["1.00 ms", "", "not measured", "not measured"]),
            ),
            ("texts('.legend > span')[0]", json!("wall time 1.00 ms 100%")),
            ("texts('.legend .unmeasured').length", json!(9)),
        ],
    );
}

#[test]
fn names_stay_text_and_distinct() {
    let attack = "</script><!--<script><img src=x onerror=errors.push(1)>";
    let mut sketch = Sketch::new("run");
    let names: Vec<_> = AWKWARD_NAMES.into_iter().chain([attack, "__proto__"]).collect();
    for (name, time) in names.iter().rev().zip(1..) {
        sketch.calls(&[name], 1, time * MS, &[Stay::preempted_by(attack, 1, US)]);
    }
    sketch.end_thread(0).name = attack.into();
    sketch.end_thread(0);
    sketch.profile.run.command = vec![attack.into()];
    sketch.profile.warnings = vec![attack.into()];
    let shown: Vec<_> = names.iter().map(|name| printable(name)).collect();
    assert_page(
        &sketch.finish(),
        &[
            ("one('#table-more').click(), texts('#functions .name').slice(0, -1)", json!(shown)),
            ("hover('#heat', 0.2, 0)[1].includes('onerror')", json!(true)),
            ("texts('h1')", json!([format!("'{attack}'")])),
            ("document.images.length", json!(0)),
        ],
    );
}

#[test]
fn a_profile_with_no_time_or_no_thread_still_opens() {
    for profile in [Sketch::new("run").finish(), Profile::default()] {
        assert_page(
            &profile,
            &[
                ("texts('#functions .name')", json!(["(outside functions)"])),
                ("/NaN|undefined/.test(document.body.innerText)", json!(false)),
            ],
        );
    }
}

#[test]
fn the_heat_map_tells_absence_from_zero() {
    let mut sketch = Sketch::new("run");
    sketch.calls(&["a"], 1, 9 * MS, &[]).end_thread(0);
    sketch.calls(&["a"], 1, 3 * MS, &[]).calls(&["b"], 1, MS, &[]).end_thread(0);
    assert_page(
        &sketch.finish(),
        &[
            (
                "hover('#heat', 0.2, 0)",
                json!(["a", "0.0.0 app (pid 1000)", "9.00 ms · median 3.00 ms"]),
            ),
            ("hover('#heat', 0.2, 1)[2]", json!("not called")),
            ("choose('#heat-measure', 'KERNEL'), hover('#heat', 0.7, 1)[2]", json!("0 · median 0")),
        ],
    );
}

#[test]
fn one_noisy_rank_shows_among_ten_thousand() {
    let mut sketch = Sketch::new("run");
    for rank in 0..10_000 {
        let noise = Vec::from_iter((rank == 7500).then(|| Stay::preempted_by("hog", 9, 40 * MS)));
        sketch.calls(&["solve"], 1, 100 * MS, &noise).calls(&["exchange"], 1, 20 * MS, &[]);
        sketch.end_thread(rank).rank = Some(rank);
    }
    let finding = "Rank 7500 spent 140 ms in solve, against a median of 100 ms: hog (pid 9) took 40.0 ms of it.";
    assert_page(
        &sketch.finish(),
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
            ("colourAt('#heat', 0.5, 0.3) === variable('--above')", json!(true)),
            (
                "mouse('mousedown', '#heat', 0.01, 0), mouse('mouseup', '#heat', 0.1, 0), texts('#heat-status')",
                json!(["2 of 10,000 ranks"]),
            ),
        ],
    );
}

/// 100,000 functions, each on one call path of 1 µs.
fn huge(parent_of: fn(u32) -> u32) -> Profile {
    let mut profile = Sketch::new("run").finish();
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
            ("texts('#table-status')", json!(["15 of 100,001 rows"])),
            (
                "search('f99999'), key('#search', 'Enter'), hover('#flame', 0.5, 1)[0]",
                json!("f99999"),
            ),
            (
                "press('#callers .name', '(outside functions)'), document.querySelectorAll('*').length < 2000",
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
            ("rows('#callers')", json!([["f99999", "1", "1.00 us"]])),
        ],
    );
}
