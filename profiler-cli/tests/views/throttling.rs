use ktau_core::GroupSet;
use ktau_core::format::summary;
use ktau_core::model::cost::Calibration;
use ktau_core::model::profile::{Profile, Thread};
use ktau_fixtures::{Fixture, KernelSpan};

use crate::{MS, Written};

/// A run of 1 s that mostly sleeps. Each of `names` was throttled after 12 ms.
fn throttled(names: &[&str]) -> Profile {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 2;
    fixture.calls(&["main"], 1, 99 * MS, &[KernelSpan::blocked_in("read", 900 * MS)]);
    for name in names {
        fixture.calls(&["main", name], 1000, 900, &[KernelSpan::syscall("getppid", 1, 100)]);
    }
    for function in &mut fixture.end_thread(0).tree.functions[2..] {
        (function.throttled, function.throttled_at_ns) = (true, Some(12 * MS));
        function.skipped_calls = 5_000_000;
    }
    fixture.profile.run.duration_ns = 1000 * MS;
    fixture.finish()
}

#[test]
fn every_view_says_which_part_of_the_run_is_covered() {
    let dir = Written::new(&throttled(&["get"]));
    let part = "the first 12.0 ms (1.2%) of the run";
    let views = [
        "",
        "--latency",
        "--tail get",
        "--tree",
        "--function get",
        "--function main",
        "--stats",
        "--kernel",
        "--noise",
        "--by rank",
        "--format html",
        "--format folded",
        "--format pprof | gzip -d",
    ];
    for view in views {
        dir.says(&format!("report . {view}"), 0, &[part, "5,000,000 later calls"]);
    }
    dir.says("diff . .", 0, &["Before: get was throttled", part]);
    dir.says("check . --function get --max max=1ms", 2, &[part]);
    dir.says("check . --function get --max syscalls=0", 1, &[part]);
    dir.says(
        "report . --format json",
        0,
        &[r#""throttled_at_ns":12000000,"skipped_calls":5000000"#],
    );
    dir.says("report . --format csv", 0, &[",1,12000000,5000000\n"]);
    let many = Written::new(&throttled(&["a", "b", "c", "d"]));
    many.says("report . --latency", 0, &[&format!("1,000 5,000,000 {part} d\n")]);
}

#[test]
fn overhead_counts_skipped_calls_against_the_time_on_the_cpu() {
    let mut profile = throttled(&["get"]);
    profile.run.calibration = Some(Calibration { skipped_call_ps: 12_000, ..Default::default() });
    profile.threads[0].place_overhead();
    let estimate = "60.0 ms (60.0% of the time on the CPU)";
    Written::new(&profile).says("report .", 0, &[estimate]);
    Written::new(&profile).says("report . --format html", 0, &[estimate]);
    assert!(summary::render(&profile).contains(estimate));
}

#[test]
fn an_interpreters_hooks_are_counted_without_a_calibration() {
    let mut profile = Fixture::new("run").calls(&["f"], 1000, 1000, &[]).finish();
    profile.run.measured = GroupSet::NONE;
    profile.threads[0].metadata.insert(Thread::HOOK_PS.into(), "400000".into());
    profile.threads[0].place_overhead();
    Written::new(&profile).says("report .", 0, &["overhead at least 800 us (80.0% of wall time)"]);
}

#[test]
fn no_budget_passes_on_totals_that_cannot_be_right() {
    let mut profile = Fixture::new("run").calls(&["f"], 1, 900 * MS, &[]).finish();
    Written::new(&profile).says("check . --function f --max calls=1", 0, &["ok"]);
    profile.threads[0].lifetime_ns = Some(600 * MS);
    Written::new(&profile).says("check . --function f --max calls=1", 2, &["totals_inconsistent"]);
}
