//! Reads waits out of reports.

use ktau_tests::{Process, Run, Thread, ktau};
use serde_json::Value;
use tempfile::TempDir;

pub fn list<'a>(thread: &'a Thread, field: &str) -> &'a [Value] {
    thread.more[field].as_array().expect("it was measured")
}

/// The longest of a thread's waits that were not idle.
#[track_caller]
pub fn main_wait(thread: &Thread) -> &Value {
    list(thread, "waits").iter().find(|wait| wait["idle"] == false).expect("it was held up")
}

pub fn time_ns<'a>(waits: impl IntoIterator<Item = &'a Value>) -> u64 {
    waits.into_iter().map(|wait| wait["time_ns"].as_u64().unwrap()).sum()
}

/// Asserts that `value` has these fields, which are given as JSON pointers.
#[track_caller]
pub fn assert_has(value: &Value, fields: &[(&str, &str)]) {
    for &(pointer, expected) in fields {
        let found = value.pointer(pointer).and_then(Value::as_str);
        assert_eq!(found, Some(expected), "{pointer} of {value:#}");
    }
}

pub fn text(run: &Run, options: &[&str]) -> String {
    Process::run(ktau(&["report"]).arg(&run.output).args(options)).success().stdout
}

/// Asserts that the first cause has these words in this order, in `--waits` and by default.
#[track_caller]
pub fn assert_first_cause(run: &Run, words: &[&str]) {
    for report in [text(run, &["--waits"]), run.text()] {
        let mut lines = report.lines().skip_while(|&line| line != "What held threads up").skip(1);
        let first = lines.next().unwrap_or_default();
        let rest: String =
            lines.take_while(|line| line.contains("└ ") || line.starts_with(' ')).collect();
        let cause = format!("{first}{rest}");
        let found = words.iter().try_fold(&*cause, |rest, word| Some(rest.split_once(word)?.1));
        assert!(found.is_some(), "the first cause lacks {words:?}:\n{report}");
    }
}

/// Some kernels hide a few wake-ups in a thousand from tracing, and those waits have no waker.
#[track_caller]
pub fn assert_woken_by_timers(waits: &[&Value]) {
    let wakers = Vec::from_iter(waits.iter().map(|it| &it["woken_by"]).filter(|it| !it.is_null()));
    assert!(!wakers.is_empty() && wakers.iter().all(|it| it["interrupt"] == "timer"), "{waits:#?}");
}

/// `/tmp` may lie in memory.
pub fn on_a_disk() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
