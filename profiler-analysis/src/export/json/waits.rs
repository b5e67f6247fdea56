//! A thread's waits, errors and I/O.

use ktau_core::model::io::{Failure, Transfer};
use ktau_core::model::waits::{Reason, Single, Wait, Waker};
use serde_json::{Value, json};

pub(super) fn waits(rows: &[Wait]) -> Value {
    let row = |wait: &Wait| {
        let mut row = with_chain(wait);
        (row["calls"], row["max_ns"]) = (wait.calls.into(), wait.max_ns.into());
        row
    };
    rows.iter().map(row).collect()
}

pub(super) fn singles(singles: &[Single]) -> Value {
    let row = |single: &Single| {
        let mut row = with_chain(&single.wait);
        row["started_unix_ns"] = single.started_unix_ns.into();
        row
    };
    singles.iter().map(row).collect()
}

pub(super) fn errors(rows: &[Failure]) -> Value {
    let row = |it: &Failure| json!({ "routine": it.routine, "errno": it.errno, "calls": it.calls });
    rows.iter().map(row).collect()
}

pub(super) fn io(rows: &[Transfer]) -> Value {
    let row = |it: &Transfer| {
        json!({ "object": it.object, "routine": it.routine, "calls": it.calls, "bytes": it.bytes,
                "time_ns": it.time_ns })
    };
    rows.iter().map(row).collect()
}

fn with_chain(wait: &Wait) -> Value {
    let mut row = step(&wait.reason, wait.time_ns);
    row["chain"] = wait
        .chain
        .iter()
        .map(|it| {
            let mut step = step(&it.reason, it.time_ns);
            step["queued_ns"] = it.queued_ns.into();
            step
        })
        .collect();
    row
}

fn step(reason: &Reason, time_ns: u64) -> Value {
    json!({
        "function": reason.function(),
        "stack": reason.stack,
        "in": reason.routine,
        "kind": reason.kind.name(),
        "object": reason.object,
        "woken_by": reason.woken_by.as_ref().map(waker),
        "idle": reason.is_idle,
        "time_ns": time_ns,
    })
}

fn waker(waker: &Waker) -> Value {
    match waker.is_interrupt {
        true => json!({ "interrupt": waker.name }),
        false => json!({ "pid": waker.pid, "tid": waker.tid, "name": waker.name,
                         "function": waker.function }),
    }
}
