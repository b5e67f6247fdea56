//! What `python -m ktau` records.

use ktau_tests::{Thread, lab};

use super::{VERSIONS, command, require_versions};
use crate::library::by_itself;

#[test]
fn the_children_of_every_start_method_are_profiled() {
    require_versions!();
    let lab = lab!();
    let output = "fork True\n0\nspawn True\n0\nforkserver True\n0\n";
    for version in [VERSIONS[0], VERSIONS[3]] {
        let mut children = command(&lab, version, "-m ktau children.py");
        let run = lab.launch(&children);
        let getppids = |thread: &Thread| thread.function("work").own.getppids();
        let mut work: Vec<_> = run.report.threads_with("work").into_iter().map(getppids).collect();
        work.sort_unstable();
        assert_eq!((&*run.ktaud.stdout, work), (output, (1..=7).collect()), "{version}");

        let (alone, report) = by_itself(&lab, &mut children);
        assert_eq!((&*alone.stdout, &*alone.stderr), (output, ""));
        assert_eq!(report.threads_with("work").len(), 7, "{version}");
        assert_eq!(report.losses["children_terminated"], 0);
    }
}

#[test]
fn a_child_that_cannot_write_its_profile_is_counted() {
    require_versions!();
    let lab = lab!();
    let mut pool = command(&lab, VERSIONS[3], "-m ktau children.py terminate");
    assert_eq!(by_itself(&lab, &mut pool).1.losses["children_terminated"], 1);
}

#[test]
fn greenlets_keep_their_own_stacks() {
    require_versions!();
    let lab = lab!();
    for version in [VERSIONS[0], VERSIONS[3]] {
        for words in ["greenlets.py", "-m ktau greenlets.py"] {
            let run = lab.launch(&command(&lab, version, words));
            assert_eq!(run.ktaud.stdout, "48\n", "the program's own tracer sees every switch");
            run.report.assert_work("first", 1, 10);
            run.report.assert_work("second", 1, 20);
            run.report.assert_work("between", 10, 10);
            assert_eq!(run.report.function("scheduler").total.getppids(), 10);
            assert!(!run.report.function("abandoned region").open);
            assert_eq!(run.report.warnings_about("region"), 0);
            if words.starts_with("-m") {
                let worker = run.report.function("worker");
                assert_eq!((worker.calls, worker.total.getppids()), (2, 30));
            }
        }
    }
}

#[test]
fn another_profiler_works_too_and_what_it_takes_is_counted() {
    require_versions!();
    let lab = lab!();
    for (version, shares_the_hook) in VERSIONS.into_iter().zip([false, false, true, true]) {
        let run = lab.launch(&command(&lab, version, "-m ktau hooks.py"));
        assert_eq!(run.ktaud.stdout, "[1]\n", "cProfile's count in {version}");
        for function in ["before", "marked_too", "body", "after"] {
            run.report.assert_work(function, 1, 1);
        }
        assert_eq!(run.report.threads_with("during").len(), usize::from(shares_the_hook));
        assert_eq!(run.report.losses["hooks_replaced"] == 0, shares_the_hook, "{version}");
        assert_eq!(run.report.warnings_about("region"), 0);
    }
    let removed = lab.launch(&command(&lab, VERSIONS[3], "-m ktau hooks.py remove"));
    assert_eq!(removed.report.losses["hooks_replaced"], 1);
}

#[test]
fn built_in_functions_are_regions_on_request() {
    require_versions!();
    let lab = lab!();
    for version in VERSIONS {
        let run = lab.launch(&command(&lab, version, "-m ktau --builtins greenlets.py"));
        run.report.assert_work("posix.getppid", 40, 40);
        assert_eq!(run.report.function("first").total.getppids(), 10);
        assert_eq!(run.report.function("builtins.any").own.getppids(), 0);
        assert_eq!(run.report.losses["hook_calls_missed"], 0, "{version}");
    }
}

#[test]
fn the_estimate_of_overhead_has_the_cost_of_the_hook() {
    require_versions!();
    let lab = lab!();
    let (_, report) = by_itself(&lab, &mut command(&lab, VERSIONS[3], "-m ktau children.py"));
    for thread in report.threads_with("work") {
        let hook_ps = thread.more["metadata"]["ktau.hook_ps"].as_str().unwrap();
        let hook_ps: u64 = hook_ps.parse().unwrap();
        // Without ktaud, nothing else is known of the overhead.
        let estimate_ns = thread.function("work").total.estimated_overhead_ns.unwrap();
        assert!(hook_ps > 0 && estimate_ns >= hook_ps / 1000, "{estimate_ns} for {hook_ps}");
    }
}
