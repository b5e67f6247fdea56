//! The timeline of a history, and the windows that are picked from it.

use ktau_analysis::html::HtmlReport;
use ktau_analysis::load::Source;
use ktau_core::GroupSet;
use ktau_core::format::output::{self, Existing};
use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, KernelSpan, locked_server};
use ktau_history::{Retention, Store};
use serde_json::{Value, json};

use crate::{MS, US, assert_report};

const SECOND: u64 = 1000 * MS;

/// The page of a history with these intervals of a second each, from a minute after 1970 began.
fn history(intervals: impl Iterator<Item = Profile>) -> HtmlReport {
    let dir = tempfile::tempdir().unwrap();
    output::prepare(dir.path(), "run", Existing::Refuse).unwrap();
    let retention = Retention { time_ns: u64::MAX, bytes: u64::MAX };
    let mut store = Store::open(dir.path(), "run", "host", GroupSet::ALL, retention).unwrap();
    for (mut interval, second) in intervals.zip(60..) {
        (interval.run.started_unix_ns, interval.run.duration_ns) = (second * SECOND, SECOND);
        for (thread, serial) in interval.threads.iter_mut().zip(0..) {
            thread.place = Some((0, serial));
        }
        store.add(interval);
        store.end_interval().unwrap();
    }
    HtmlReport::read(&Source::open(dir.path()).unwrap()).unwrap()
}

#[test]
fn a_window_narrows_the_findings_the_table_and_the_waits() {
    let report = history([1, 1, 300, 1].into_iter().map(|held_ms| locked_server(held_ms, 900)));
    let handle = "rows('#table')[0].slice(0, 4)";
    assert_report(
        &report,
        &[
            ("texts('#notices .notice')", json!([])),
            ("all('#columns button').map(it => it.className)", json!(["", "", "notable", ""])),
            (handle, json!(["handle", "4", "703 ms", "703 ms"])),
            ("user.click('#columns .notable')", Value::Null),
            (handle, json!(["handle", "1", "400 ms", "400 ms"])),
            ("texts('#findings .finding span')[0].includes('for 570 ms')", json!(true)),
            (
                "texts('#timeline code')",
                json!(["--from 1970-01-01T00:01:02.000Z --to 1970-01-01T00:01:03.000Z"]),
            ),
            (
                "getComputedStyle(one('#heat-title'), '::after').content.includes('whole history')",
                json!(true),
            ),
            ("user.withShift('ArrowLeft')", Value::Null),
            ("user.reload()", Value::Null),
            (handle, json!(["handle", "2", "501 ms", "501 ms"])),
            ("texts('#findings li')[0]", json!("Something stands out in 1 of these 2 columns.")),
            (
                "texts('#holdups .holdup > p')[0]",
                json!("1.00 s from 1970-01-01 00:01:02 UTC: 1 wait in handle"),
            ),
            ("user.drag('#columns > :nth-child(2)', '#columns > :nth-child(1)')", Value::Null),
            (handle, json!(["handle", "2", "202 ms", "202 ms"])),
            ("user.undo()", Value::Null),
            (handle, json!(["handle", "2", "501 ms", "501 ms"])),
            ("user.click('#timeline-reset')", Value::Null),
            (handle, json!(["handle", "4", "703 ms", "703 ms"])),
        ],
    );
}

#[test]
fn a_long_history_has_few_columns_and_keeps_their_totals() {
    const PATHS: u64 = 4000;
    let mut fixture = Fixture::new("run");
    for path in 0..PATHS {
        fixture.calls(
            &["main", &format!("f{path}")],
            1,
            US + path,
            &[KernelSpan::syscall("read", 1, 0)],
        );
    }
    let interval = fixture.calls(&["main", "costly"], 1, 88 * MS + 2 * US, &[]).finish();
    assert_report(
        &history(std::iter::repeat_n(interval, 100)),
        &[
            ("[all('#columns button').length, texts('#notices .notice').length]", json!([50, 0])),
            (
                "JSON.parse(one('#profile').textContent).timeline.flatMap(it => it.costs.flat(2)).length <= 1e6",
                json!(true),
            ),
            ("user.click('#columns button')", Value::Null),
            ("texts('#overview h3')[0]", json!("On the CPU: 200 ms")),
            ("texts('#table .name').slice(0, 2)", json!(["costly", "[smaller call paths]"])),
        ],
    );
}
