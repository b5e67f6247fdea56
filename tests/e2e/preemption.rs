//! Since Linux 7.0 a tracepoint's program can be preempted, and some kernels then skip it for the
//! CPU's other tasks.

use ktau_tests::{Process, Thread, ktau, lab, real_time_turn, workload};

#[test]
fn counts_stay_exact_or_the_loss_is_counted_and_no_budget_passes() {
    let (lab, _turn) = (lab!(), real_time_turn());
    let run = lab.launch(&workload("preempted", &["regions"]));
    let workers = run.report.threads_with("calls");
    let sum = |figure: fn(&Thread) -> u64| workers.iter().map(|&it| figure(it)).sum::<u64>();
    let calls = sum(|it| it.function("calls").total.getppids());
    let faults = sum(|it| it.function("faults").total.group("EXCEPT").calls);
    let preemptions = sum(|it| it.total.routine("SCHED", "preempted").calls);
    let missed = run.report.losses["program_runs_missed"];
    println!("{calls} calls, {faults} faults, {preemptions} preemptions, {missed} runs missed");
    let kernel_faults: u64 = run.ktaud.stdout.trim().parse().unwrap();
    assert!(workers.len() == 4 && preemptions > 100 && kernel_faults >= 8000);

    let mut check = ktau(&["check", "--function", "calls", "--max", "syscalls=80000"]);
    let status = Process::run(check.arg(&run.output)).status;
    if missed == 0 {
        assert_eq!((calls, faults, status), (80_000, kernel_faults, 0));
    } else {
        assert!(calls <= 80_000 && calls + missed >= 80_000 && faults + missed >= kernel_faults);
        assert_eq!(status, 2);
    }
}

mod probes {
    use super::*;

    #[test]
    fn a_hit_that_is_preempted_stays_with_its_thread() {
        let (lab, _turn) = (lab!(), real_time_turn());
        let session = lab.ktaud(&["--probe", "probed"]);
        let report = session.launch(&workload("preempted", &["probes"])).finish().success().report;
        let calls = report.threads_with("probed").into_iter().map(|it| it.function("probed").calls);
        assert_eq!(Vec::from_iter(calls), [2000; 4]);
        assert_eq!(report.losses["probe_exits_unpaired"] + report.losses["calls_without_stop"], 0);
    }
}
