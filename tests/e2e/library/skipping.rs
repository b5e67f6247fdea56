//! Throttled and excluded calls.

use ktau_tests::{Lab, Report, lab, workload};
use serde_json::json;

use super::function_names;

const EACH_WAY: [&str; 5] = ["scope", "literal", "variable", "handle", "app::hooked<int>"];

fn run(lab: &Lab, settings: &[(&str, &str)]) -> Report {
    let report = lab.launch(workload("skipping", &[]).envs(settings.iter().copied())).report;
    assert_eq!(report.warnings, [""; 0]);
    // What is skipped stays with its caller.
    assert_eq!(report.thread_with("first").total.getppids(), 5 * 450 + 255);
    assert_eq!(report.function("careless").more["labels"], json!(["outer"]));
    assert_eq!(report.function("second").more["labels"], json!([]));
    assert_eq!(report.function("second").more["errors"], 0);
    report
}

#[test]
fn a_function_is_throttled_on_all_its_paths_and_its_later_calls_are_counted() {
    let report = run(
        &lab!(),
        &[
            ("KTAU_THROTTLE", "on"),
            ("KTAU_THROTTLE_NUMCALLS", "200"),
            ("KTAU_THROTTLE_PERCALL", "10000000"),
        ],
    );
    for name in EACH_WAY {
        report.assert_work(name, 200, 200);
        let function = &report.function(name).more;
        assert_eq!(function["skipped_calls"], 250 + u64::from(name == "literal"), "{name}");
        assert!(function["throttled_at_ns"].as_u64().is_some_and(|ns| ns > 0), "{name}");
    }
    let recursive = report.function("recursive");
    assert!(!recursive.open && (200..208).contains(&recursive.calls));
    assert_eq!(recursive.more["skipped_calls"], 255 - recursive.calls);
}

#[test]
fn patterns_of_names_apply_to_every_way_in() {
    let callers = ["careless", "first", "main", "second"];
    let excluded = format!("{},recursive", EACH_WAY.join(","));
    for setting in [("KTAU_EXCLUDE", &*excluded), ("KTAU_INCLUDE", &callers.join(","))] {
        let report = run(&lab!(), &[setting]);
        assert_eq!(function_names(report.thread_with("first")), callers);
        report.assert_work("second", 1, 5 * 150);
    }
}
