//! The checks that every other test relies on do reject a wrong report.

use ktau_tests::{GROUPS, Report};
use serde_json::{Value, json};

/// A report of one thread that spent 10 ns in its own code and 5 ns in one system call.
fn sound_report() -> Value {
    let amount = |calls: u64, ns: u64| json!({ "calls": calls, "time_ns": ns, "exclusive_ns": ns });
    let group =
        |name| if ["SYSCALL", "KERNEL"].contains(&name) { amount(1, 5) } else { amount(0, 0) };
    let groups: Value = GROUPS.into_iter().map(|name| (name, group(name))).collect();
    let read =
        json!({ "group": "SYSCALL", "name": "read", "calls": 1, "time_ns": 5, "exclusive_ns": 5 });
    let cost = json!({ "wall_ns": 15, "user_ns": 10, "groups": groups, "routines": [read] });
    json!({
        "format": 1, "losses": {}, "warnings": [],
        "threads": [{
            "node": 0, "context": 0, "thread": 0, "pid": 1, "tid": 1, "name": "main", "ktau_ns": 0,
            "total": cost,
            "functions": [{ "name": "f", "calls": 1, "open": false, "total": cost, "self": cost }],
        }],
    })
}

#[test]
fn each_broken_sum_is_noticed() {
    Report::parse(&sound_report().to_string());
    let damage = [
        ("/total/user_ns", json!(11)),
        ("/total/user_ns", json!(-1)),
        ("/total/user_ns", Value::Null),
        ("/total/groups/SYSCALL/exclusive_ns", json!(4)),
        ("/total/groups/SYSCALL/calls", json!(0)),
        ("/total/groups/SYSCALL", Value::Null),
        ("/functions/0/self/routines/0/exclusive_ns", json!(4)),
        ("/functions/0/self/groups/IRQ/calls", json!(1)),
        ("/thread", json!(1)),
    ];
    for (field, value) in damage {
        let mut report = sound_report();
        *report["threads"][0].pointer_mut(field).unwrap() = value;
        let accepted = std::panic::catch_unwind(|| Report::parse(&report.to_string())).is_ok();
        assert!(!accepted, "a wrong {field} passes");
    }
}
