//! Working the page as a person does: with keys and clicks, Back and reload, on a narrow screen.

use ktau_core::model::cost::Calibration;
use ktau_core::model::profile::Profile;
use ktau_core::{Group, GroupSet, Kind};
use ktau_fixtures::{Fixture, KernelSpan, locked_server};
use serde_json::{Value, json};

use crate::{MS, US, assert_page, server};

const DONE: Value = Value::Null;

#[test]
fn the_page_opens_with_the_findings_and_they_lead_to_the_chain() {
    let boxes = json!(["handle", "writer in flush_log", "disk vda"]);
    assert_page(
        &locked_server(300, 60_000),
        &[
            (
                "texts('#findings .finding span')[0].slice(0, 32)",
                json!("Waits held threads up for 570 ms"),
            ),
            ("texts('#overview h3')", json!(["On the CPU: 125 ms", "Off the CPU: 60.6 s"])),
            ("texts('#table .name').slice(0, 2)", json!(["handle", "flush_log"])),
            ("hover('#flame', 0.2, 1)[1]", json!("400 ms · 57.6% of all · 1 call")),
            ("user.resize(800)", DONE),
            ("isOnScreen('#holdups .chain')", json!(false)),
            ("user.click('#findings .finding a')", DONE),
            ("document.activeElement.id", json!("waits")),
            ("isOnScreen('#holdups .chain')", json!(true)),
            ("texts('#holdups tr:first-child .waiter b')", boxes),
            (
                "texts('#holdups tr:first-child .wait')",
                json!(["300 ms on the lock queue_lock", "270 ms in fdatasync on /db/wal"]),
            ),
            ("pick('#waits-of', 'idle'), texts('#holdups .waiter b')", json!(["worker"])),
            ("pick('#time', 'wall'), texts('#table .name')[0]", json!("worker")),
            ("pick('#time', 'cpu'), rows('#table')[0][3]", json!("100 ms")),
        ],
    );
}

#[test]
fn reload_back_and_a_link_keep_every_choice() {
    let look = "[...document.querySelectorAll('select, input')].map(it => it.value) + \
                document.querySelector('main').innerText + document.documentElement.dataset.theme";
    let (remember, is_same) =
        (format!("window.name = {look}, 0"), format!("{look} === window.name"));
    let mut checks = vec![
        ("pick('#table-group', 'SCHED'), pick('#table-scope', 'total'), 0", json!(0)),
        (
            "pick('#heat-measure', 'SCHED'), pick('#time', 'wall'), one('#theme').click(), 0",
            json!(0),
        ),
        ("press('#table th button', 'Calls'), mouse('click', '#flame', 0.2, 1), 0", json!(0)),
        ("press('#routines th button', 'Own count'), search('futex'), 0", json!(0)),
        ("rows('#table').map(row => row[6])", json!(["300 ms", "0", "570 ms"])),
        ("hover('#heat', 0.1, 0)[2]", json!("300 ms · median 300 ms")),
    ];
    let seen = checks[4..].to_vec();
    checks.push(("user.shareLink()", DONE));
    checks.extend(seen.clone());
    for action in ["user.reload()", "user.leaveAndComeBack()"] {
        checks.extend([(&*remember, json!(0)), (action, DONE), (&*is_same, json!(true))]);
        checks.extend(seen.clone());
    }
    checks.extend([
        ("texts('#details-title, #routines [aria-sort]')", json!(["worker", "Own count"])),
        ("pick('#table-group', 'SYSCALL'), texts('#table th')[6]", json!("SYSCALL")),
        ("user.undo()", DONE),
        ("[texts('#table th')[6], one('#table-group').value]", json!(["SCHED", "SCHED"])),
    ]);
    assert_page(&locked_server(300, 60_000), &checks);
}

#[test]
fn a_link_with_nonsense_shows_the_usual_page() {
    assert_page(
        &locked_server(300, 60_000),
        &[
            (
                "user.open('time=__proto__&zoom=-7/x&function=no&table-sort=%&table-rows=x&table-group=9\
                 &heat-zoom=99,0&heat-cell=1,99&matrix-zoom=0,0,0&window=9,1&at=%22')",
                DONE,
            ),
            (
                "[one('#time').value, one('#details').hidden, texts('#table .name')[0]]",
                json!(["active", true, "handle"]),
            ),
        ],
    );
}

fn faulting() -> Profile {
    let faults = |calls, ns| [KernelSpan::new(Kind::MinorFault, "minor_fault", calls, ns)];
    Fixture::new("run")
        .calls(&["load"], 1, MS, &faults(115, 9 * MS))
        .calls(&["load", "fill"], 1, MS, &faults(615, 2 * MS))
        .calls(&["think"], 1, 50 * MS, &[])
        .finish()
}

#[test]
fn page_faults_are_found_explained_ranked_by_count_and_labelled() {
    assert_page(
        &faulting(),
        &[
            ("texts('#overview .legend > span')[1]", json!("EXCEPT page faults 11.0 ms 17.5%")),
            ("user.press('/')", DONE),
            ("user.type(' Page  fault ')", DONE),
            ("texts('#table .name')", json!(["load", "fill"])),
            (
                "pick('#table-group', 'EXCEPT'), press('#table th button', 'page faults'), \
                 rows('#table').map(row => [row[0], row[7]])",
                json!([["fill", "615"], ["load", "115"]]),
            ),
            (
                "press('#table .name', 'load'), texts('#routines th')",
                json!([
                    "Routine",
                    "Own count",
                    "Own time",
                    "Count with callees",
                    "Time with callees",
                    "With nested"
                ]),
            ),
            (
                "rows('#routines')",
                json!([["minor_fault", "115", "9.00 ms", "730", "11.0 ms", "11.0 ms"]]),
            ),
            ("rows('#groups').map(row => row[0])", json!(["EXCEPT", "user"])),
            (
                "press('#groups th button', 'Time with callees'), rows('#groups')[0][0]",
                json!("user"),
            ),
        ],
    );
}

#[test]
fn escape_closes_the_details_and_the_focus_is_kept() {
    let focus = "document.activeElement.textContent";
    assert_page(
        &server(),
        &[
            ("named('#table th button', 'Calls').focus()", DONE),
            ("user.press('Enter')", DONE),
            (focus, json!("Calls")),
            ("named('#table .name', 'reply').focus()", DONE),
            ("user.press('Enter')", DONE),
            ("document.activeElement.id", json!("details-title")),
            ("named('#callers .name', 'main').focus()", DONE),
            ("user.press('Enter')", DONE),
            (focus, json!("main")),
            ("user.press('Escape')", DONE),
            (
                "[one('#details').hidden, document.activeElement.textContent]",
                json!([true, "reply"]),
            ),
            ("one('#flame').focus()", DONE),
            ("user.press('ArrowDown', 'ArrowDown', 'Enter', 'Escape')", DONE),
            ("texts('#flame-status')", json!(["save: 50.0 ms, 50.0% of all"])),
            ("user.press('Escape')", DONE),
            ("one('#flame-reset').hidden", json!(true)),
        ],
    );
}

#[test]
fn on_a_narrow_screen_the_details_are_in_view_and_names_differ() {
    let name = |middle| format!("{0}<{middle}>::{0}", "std::vector<long_name>::".repeat(9));
    let mut fixture = Fixture::new("run");
    for (middle, time) in ["alpha", "beta", "betas"].into_iter().zip(1..) {
        fixture.calls(&[&name(middle)], 1, time * MS, &[]).end_thread(0);
    }
    for step in 0..30 {
        fixture.calls(&[&format!("step{step}")], 1, 10 * MS, &[]);
    }
    fixture.end_thread(0);
    let distinct =
        |place| format!("new Set(texts('{place} .name').filter(it => it.startsWith('std'))).size");
    assert_page(
        &fixture.finish(),
        &[
            ("user.resize(800)", DONE),
            ("user.click('#table tfoot button')", DONE),
            (&distinct("#table"), json!(3)),
            ("all('#table .name').every(it => it.scrollWidth <= it.clientWidth)", json!(true)),
            ("user.click('#table tbody tr:nth-child(32) .name')", DONE),
            ("isOnScreen('#details-title') && isOnScreen('#details .facts')", json!(true)),
            ("document.documentElement.scrollWidth <= innerWidth", json!(true)),
            ("user.press('Escape')", DONE),
            ("isOnScreen('#table tbody tr:nth-child(32) .name')", json!(true)),
        ],
    );
}

#[test]
fn the_launcher_is_left_out_and_an_outlier_leads_to_its_cell() {
    let mut fixture = Fixture::new("job");
    fixture.calls(&["launch"], 1, 9000 * MS, &[]).end_thread(9).name = "mpirun".into();
    for rank in 0..4 {
        let noise =
            Vec::from_iter((rank == 2).then(|| KernelSpan::preempted_by("hog", 9, 40 * MS)));
        fixture.calls(&["solve"], 1, 100 * MS, &noise).calls(&["exchange"], 1, 20 * MS, &[]);
        fixture.end_thread(rank).rank = Some(rank);
        fixture.stack(&["helper"], 0, &[KernelSpan::blocked_in("epoll_wait", 900 * MS)]);
        fixture.wait(&["helper"], "epoll_wait", 900 * MS).reason.is_idle = true;
        fixture.end_thread(rank).rank = Some(rank);
    }
    let cell = "texts('#heat-cell h2, #heat-cell p')";
    assert_page(
        &fixture.finish(),
        &[
            (
                "texts('#notices p')[0].includes('1 process without a rank (mpirun), with 9.00 s')",
                json!(true),
            ),
            ("hover('#flame', 0.5, 0)[1]", json!("520 ms · 100% of all")),
            ("texts('#outliers .hint')[0].includes('may only be waiting')", json!(true)),
            ("texts('#heat-names .name')", json!(["solve", "exchange"])),
            ("user.click('#outliers button')", DONE),
            (cell, json!(["solve", "rank 2"])),
            ("user.press('ArrowDown', 'ArrowRight', 'ArrowRight')", DONE),
            (cell, json!(["exchange", "rank 3"])),
            ("user.press('+')", DONE),
            ("texts('#heat-status')[0].split(' · ')[0]", json!("2 of 4 ranks")),
            ("user.press('Enter')", DONE),
            ("texts('#details-title')", json!(["exchange"])),
            ("user.press('Escape')", DONE),
            ("document.activeElement.id", json!("heat")),
        ],
    );
}

#[test]
fn the_caveats_of_the_text_report_are_there() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.calibration =
        Some(Calibration { syscall_unseen_ps: 450_000, ..Calibration::default() });
    fixture.calls(&["probe"], 1, 500 * US, &[KernelSpan::syscall("getppid", 1000, 300 * US)]);
    assert_page(
        &fixture.calls(&["work"], 1, 200 * US, &[]).finish(),
        &[
            ("texts('#table .name').slice(0, 2)", json!(["probe *", "work"])),
            (
                "texts('#table-notes p').map(it => it.slice(0, 24))",
                json!(["* dominated by estimates", "p99: percentiles are at "]),
            ),
            ("press('#table .name', 'probe *'), texts('#details .notice').length", json!(1)),
            ("texts('#latency .hint')[0].includes('6.25%')", json!(true)),
        ],
    );
}

#[test]
fn library_frames_go_to_their_callers_until_they_are_asked_for() {
    let mut fixture = Fixture::new("run");
    fixture.stack(
        &["main", "log", "write@/lib/libc.so.6"],
        0,
        &[KernelSpan::syscall("write", 7, 5 * MS)],
    );
    fixture.stack(&["main", "qsort@/lib/libc.so.6", "compare"], 3, &[]).stack(
        &["main", "compare"],
        1,
        &[],
    );
    let table = "rows('#table').slice(0, 2).map(row => row[0] + ' ' + row[2])";
    assert_page(
        &fixture.finish(),
        &[
            (table, json!(["log 5.00 ms", "compare ~4.00 ms"])),
            ("hover('#flame', 0.8, 2)", json!(["compare", "~4.00 ms · 44.4% of all"])),
            ("user.click('#libraries')", DONE),
            (table, json!(["write 5.00 ms", "compare ~4.00 ms"])),
        ],
    );
}

#[test]
fn the_time_that_unmeasured_groups_leave_is_not_called_user_time() {
    let mut profile = locked_server(300, 1000);
    profile.threads.remove(1);
    profile.run.measured = GroupSet::only([Group::Sched, Group::Irq, Group::Bh]);
    let says_user =
        "/user/i.test(document.body.innerText.replaceAll('not divided into user and kernel', ''))";
    assert_page(
        &profile,
        &[
            (
                "press('#table .name', 'handle'), texts('#table th').slice(5, 7)",
                json!(["undivided", "IRQ"]),
            ),
            (says_user, json!(false)),
        ],
    );
}
