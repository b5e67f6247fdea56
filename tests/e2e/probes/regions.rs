//! Regions that do not nest as calls do, and what a program says of its own among probed calls.

use ktau_tests::{Lab, Report, Run, lab, workload};

use crate::traces::assert_replays_exactly;

/// Also checks that the trace gives the same profile.
fn traced(lab: &Lab, options: &[&str], name: &str, arguments: &[&str]) -> Run {
    let ktaud = lab.ktaud(&[&["--trace", "--slowest", "1"], options].concat());
    let run = ktaud.launch(&lab.public(&workload(name, arguments))).finish().success();
    assert_replays_exactly(lab, &run);
    run
}

/// Its calls, its `getppid`s with callees, and those of its slowest call.
fn figures(report: &Report, name: &str) -> [u64; 3] {
    let function = report.function(name);
    [function.calls, function.total.getppids(), function.slowest[0].getppids()]
}

#[test]
fn static_regions_may_overlap_and_share_probes_in_any_order() {
    let lab = lab!();
    for regions in [["b..c", "a..b", "a..c", "b..d"], ["b..d", "a..c", "a..b", "b..c"]] {
        let options = regions.map(|region| ["--usdt", region]).concat();
        let report = traced(&lab, &options, "overlaps", &["chained"]).report;
        for (name, each) in [("a..b", 1), ("b..c", 10), ("a..c", 11), ("b..d", 110)] {
            assert_eq!(figures(&report, name), [3, 3 * each, each], "{name}");
        }
        assert_eq!(report.losses["calls_without_stop"] + report.losses["probe_exits_unpaired"], 0);
    }
}

#[test]
fn a_static_region_may_begin_in_one_function_and_end_in_another() {
    let options = ["--usdt", "open..close", "--probe", "open_transaction", "--probe", "commit"];
    let report = traced(&lab!(), &options, "overlaps", &["across_functions"]).report;
    for (name, each) in [("open_transaction", 11), ("open..close", 1110), ("commit", 11000)] {
        assert_eq!(figures(&report, name), [1, each, each], "{name}");
    }
}

#[test]
fn a_static_region_that_misses_its_end_is_counted_and_takes_no_time() {
    let options = ["--usdt", "begin..done", "--probe", "idle"];
    let report = traced(&lab!(), &options, "overlaps", &["failing"]).report;
    assert_eq!(figures(&report, "begin..done"), [6, 3, 1]);
    assert_eq!(report.function("begin..done").more["unwound"], 3);
    assert_eq!(figures(&report, "idle"), [6, 600, 100]);
    assert_eq!(report.warnings_about("started again before it had ended"), 1);
}

#[test]
fn a_forked_childs_life_is_no_call_of_what_its_parent_had_open() {
    let report =
        traced(&lab!(), &["--probe", "save", "--probe-system-wide"], "overlaps", &["forking"])
            .report;
    assert_eq!(figures(&report, "save"), [2, 2, 1]);
    let children = report.threads_with("save [in child]");
    let work = children.iter().map(|child| child.function("save [in child]").total.getppids());
    assert_eq!(Vec::from_iter(work), [100, 100]);
}

#[test]
fn labels_errors_pauses_and_resets_work_among_probed_calls() {
    let lab = lab!();
    let launch = |options| lab.ktaud(options).launch(&lab.public(&workload("annotated", &[])));
    let [plain, probed] = [&[][..], &["--probe", "lookup"]].map(|it| launch(it).finish().report);
    probed.assert_work("lookup", 10, 20);
    for report in [plain, probed] {
        let (thread, request) = (report.thread_with("request"), report.function("request"));
        assert_eq!(
            (request.calls, request.total.getppids(), thread.total.getppids()),
            (10, 30, 30)
        );
        assert_eq!(request.more["errors"], 2);
        assert_eq!(request.more["labels"], serde_json::json!(["cold", "cached"]));
        let labels = thread.more["labels"].as_array().expect("it is a list").iter();
        assert_eq!(Vec::from_iter(labels.map(|label| label["calls"].clone())), [7, 3]);
        assert!(thread.find("warm up").is_none());
    }
}
