//! What a start and a stop never do, once their call path is known.

use ktau_tests::{Signal, lab, workload};

#[test]
fn boundaries_make_no_system_call_lock_or_allocation() {
    let lab = lab!();
    for options in [&[][..], &["--slowest", "10"]] {
        let run = lab.ktaud(options).launch(&workload("hot", &["lawful"])).finish().success();
        run.report.assert_work("round", 100_000, 0);
        run.report.assert_work("handle", 100_000, 100_000);
        run.report.assert_work("odd", 50_000, 0);
        run.report.assert_work("even", 50_000, 0);
    }
}

#[test]
fn the_workload_would_notice() {
    let lab = lab!();
    for (offence, signal) in [("calling", Signal::SYS), ("allocating", Signal::SEGV)] {
        let run = lab.ktaud(&[]).launch(&workload("hot", &[offence])).finish();
        assert_eq!(run.ktaud.status, 128 + signal.as_raw());
    }
}
