//! Programs that were written for TAU.

use std::fs;

use ktau_tests::{Lab, Process, Report, Thread, lab, require_programs, workload, wrapped};
use serde_json::{Value, json};

use super::languages::{build, program};
use super::{by_itself, named};

fn calls(thread: &Thread) -> Vec<(&str, u64)> {
    let mut calls: Vec<_> = thread.functions.iter().map(|it| (&*it.name, it.calls)).collect();
    calls.sort_unstable();
    calls
}

fn event_counts(thread: &Thread) -> Vec<(&str, u64)> {
    let events = thread.more["user_events"].as_array().unwrap().iter();
    events.map(|it| (it["name"].as_str().unwrap(), it["count"].as_u64().unwrap())).collect()
}

#[track_caller]
fn assert_timers(report: &Report) {
    let main = report.thread_with("main");
    let expected = [
        ("auto[1]", 1),
        ("auto[2]", 1),
        ("call [1]", 1),
        ("call [2]", 1),
        ("first object", 3),
        ("global", 1),
        ("main", 1),
        ("new int ()", 1),
        ("solve void (long)", 4),
        ("solve void (long) [ <size> = <3> ]", 3),
        ("solve void (long) [ <size> = <5> ]", 1),
        ("step[0]", 1),
        ("step[1]", 1),
    ];
    assert_eq!(calls(main), expected);
    let expected = [
        ("branch", 1),
        ("bytes", 4),
        ("bytes : main => step[0] => solve void (long)", 2),
        ("bytes : main => step[1] => solve void (long)", 1),
    ];
    assert_eq!(event_counts(main), expected);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn timers_parameters_and_mappings_have_taus_names_and_the_kernels_counts() {
    let lab = lab!();
    let run = lab.ktaud(&["--trace"]).launch(&workload("tau_api", &["timers"])).finish().success();
    crate::traces::assert_replays_exactly(&lab, &run);
    for report in [run.report, lab.launch(&workload("tau_api", &["timers"])).report] {
        assert_timers(&report);
        assert_eq!(report.function("solve void (long)").total.getppids(), 14);
        report.assert_work("solve void (long) [ <size> = <3> ]", 3, 9);
        report.assert_work("first object", 3, 3);
    }
}

#[test]
fn the_installed_headers_serve_cpp_and_compile_out() {
    require_programs!("pkg-config", "nm");
    let lab = Lab::default();
    let script = r#"source="-Wall -Wextra -Werror $client/../tests/workloads/tau_api.c -pthread"
        c++ -x c++ $source $ktau -o api
        for compiler in cc 'c++ -x c++'; do
            $compiler -DKTAU_DISABLE -I prefix/include $source -o out; ./out timers; nm out
        done"#;
    let symbols = build(&lab, script).stdout;
    assert!(symbols.contains("main") && !symbols.contains("ktau"), "{symbols}");
    assert_timers(&by_itself(&lab, program(&lab, "api").arg("timers")).1);
    let file = fs::read_to_string(lab.path("own/profile.0.0.0")).unwrap();
    assert!(file.contains("\"bytes : main -> step[0] -> solve void (long)\" 2 "), "{file}");
}

#[test]
fn a_disabled_group_leaves_its_cost_with_the_caller_in_every_thread() {
    let report = lab!().launch(&workload("tau_api", &["groups"])).report;
    assert_eq!(calls(&report.threads[0]), [("always", 5), ("io", 2), ("user", 4)]);
    assert_eq!(calls(&report.threads[1]), [("always", 1), ("user", 1)]);
    assert_eq!(report.threads[0].function("always").total.getppids(), 5);
    assert_eq!(report.threads[0].total.getppids(), 6);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn queries_agree_with_the_profile_and_give_no_zero_for_the_unknown() {
    let lab = lab!();
    let queries = || workload("tau_api", &["queries"]);
    let (alone, own) = by_itself(&lab, &mut queries());
    let run = lab.launch(&queries());
    for (output, report) in [(alone.stdout, own), (run.ktaud.stdout, run.report)] {
        let nap_us = report.function("nap").total.wall_ns as f64 / 1000.0;
        let expected = format!(
            "3 calls, {nap_us:.3} us\n.TAU application;main int ();nap;\n1 TIME: 1 3 0\n\
             round: 3 3 1 2 14\nin main int ()\nin .TAU application\n"
        );
        assert_eq!(output, expected);
    }
    assert_eq!(Process::run(&queries()).success().stdout, "-1 calls, nan us\n\n1 TIME: -1 -1 -1\n");
}

#[test]
fn memory_and_metadata_are_kept_and_what_is_not_measured_says_so() {
    let lab = Lab::default();
    let mut limited = wrapped(&["prlimit", "--as=2147483648"], &workload("tau_api", &["facts"]));
    let report = by_itself(&lab, &mut limited).1;
    let main = report.thread_with("main");
    let figure = |event: &str, key: &str| named(main, "user_events", event)[key].as_f64().unwrap();
    let grown_kib = figure("Heap Memory Used (KB)", "max") - figure("Heap Memory Used (KB)", "min");
    assert!((8192.0..8300.0).contains(&grown_kib), "{grown_kib}");
    assert_eq!(figure("Threads : main", "max"), 1.0);
    assert!((1.0..2040.0).contains(&figure("Memory Headroom Left (MB) : main", "max")));

    let metadata = &main.more["metadata"];
    assert_eq!(metadata["mesh : main"], "coarse");
    let input: Value = serde_json::from_str(metadata["input"].as_str().unwrap()).unwrap();
    assert_eq!(input, json!({ "list": [null, "a \"b\""], "number": 7 }));

    let is_cut = |name: &str| name.starts_with("deep : ... => descend => ") && name.len() <= 4096;
    assert!(event_counts(main).iter().any(|&(name, count)| is_cut(name) && count == 1));
    let [warning] = &report.warnings[..] else { panic!("{:?}", report.warnings) };
    assert!(warning.contains("power") && warning.contains("has no effect"), "{warning}");
}

#[test]
fn fortran_has_taus_calls() {
    require_programs!("pkg-config", "gfortran");
    let lab = Lab::default();
    build(&lab, "gfortran $client/../tests/workloads/tau_api.f90 $ktau -o waves");
    assert_eq!(Process::run(&program(&lab, "waves")).success().stderr, "");
    let report = by_itself(&lab, &mut program(&lab, "waves")).1;
    let main = report.thread_with("waves");
    let expected = [
        ("by name", 3),
        ("by name [ <odd> = <0> ]", 1),
        ("by name [ <odd> = <1> ]", 2),
        ("step[1]", 1),
        ("step[2]", 1),
        ("step[3]", 1),
        ("waves", 1),
        ("write", 2),
    ];
    assert_eq!(calls(main), expected);
    assert_eq!((main.node, &main.function("waves").more["file"]), (2, &json!("waves.f90")));
    assert_eq!(named(main, "user_events", "height : waves => step[3] => by name")["sum"], 3.0);
    assert_eq!(main.more["metadata"]["grid"], "by name");
    assert_eq!(report.warnings.len(), 1, "{:?}", report.warnings);
}

#[test]
fn perfstubs_queries_cover_all_threads() {
    let output = by_itself(&Lab::default(), &mut workload("perfstubs_queries", &[])).0.stdout;
    assert_eq!(
        output,
        "put Calls 2, bytes 3 to 2\nput Calls 3, bytes 6 to 3\nThread 0:engine=file\n"
    );
}
