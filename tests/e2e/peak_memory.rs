//! Each process's peak memory, against what the process read from the kernel itself.

use ktau_tests::{Lab, Process, Report, ktau, lab, workload};

/// The kernel counts resident pages in batches for each CPU, and the process goes on after its look.
const SLACK_BYTES: u64 = 4 << 20;

/// `output` has a pid and its peak in KiB on each line.
#[track_caller]
fn assert_peaks(report: &Report, output: &str, processes: usize) {
    assert_eq!(output.lines().count(), processes);
    for (pid, kib) in output.lines().filter_map(|line| line.split_once(' ')) {
        let expected = kib.parse::<u64>().unwrap() * 1024;
        let threads = report.threads.iter().filter(|thread| thread.pid.to_string() == pid);
        let peaks: Vec<_> = threads.map(|thread| thread.more["peak_rss_bytes"].as_u64()).collect();
        let is_close =
            |peak: &Option<u64>| peak.is_some_and(|it| it.abs_diff(expected) < SLACK_BYTES);
        assert!(!peaks.is_empty() && peaks.iter().all(is_close), "{peaks:?} against {expected}");
    }
}

#[test]
fn every_process_has_its_peak_however_it_ends() {
    let lab = lab!();
    let run = lab.launch(&workload("peak_memory", &["family"]));
    assert_peaks(&run.report, &run.ktaud.stdout, 3);
}

#[test]
fn a_process_that_outlives_the_run_has_its_peak_from_before_the_attach() {
    let lab = lab!();
    let mut program = Process::spawn(&workload("peak_memory", &["waiting"]));
    let pid = program.pid();
    let kib = program.await_stdout(&format!("{pid} "));
    let run = lab.ktaud(&[]).attach(&[pid]).detach();
    assert_peaks(&run.report, &format!("{pid} {}", kib.split(' ').next_back().unwrap()), 1);
}

#[test]
fn the_peak_of_an_earlier_program_is_not_taken_for_this_ones() {
    let run = lab!().launch(&workload("peak_memory", &["small_after_large"]));
    assert!(run.report.threads[0].more["peak_rss_bytes"].is_null());
}

#[test]
fn a_program_that_profiles_itself_has_its_peak_by_rank() {
    let lab = Lab::default();
    let mut program = workload("peak_memory", &["small_after_large"]);
    program.env("PROFILEDIR", lab.path("own")).env("PMI_RANK", "0");
    let output = Process::run(&program).success().stdout;
    assert_peaks(&Report::read(&lab.directory().join("own")), &output, 1);
    let text = Process::run(ktau(&["report", "--by", "rank"]).arg(lab.path("own"))).success();
    assert!(text.stdout.contains("Peak resident memory: median 3"), "{}", text.stdout);
}
