//! Each way into and out of a patched function.

use ktau_tests::{Lab, Run, lab, workload, workload_path};

use super::{assert_calls_are_as_counted, calls, instrumenting, launch_unharmed};

/// Runs a mode of the workload `instrumented`, and checks the calls against its own counts.
#[track_caller]
fn counted(lab: &Lab, mode: &str) -> Run {
    let run = launch_unharmed(lab, &["*"], &workload("instrumented", &[mode]));
    assert_calls_are_as_counted(&run.ktaud.stdout, &run.report);
    run
}

#[test]
fn tail_calls_jump_tables_and_recursion_pair_up() {
    let run = counted(&lab!(), "flow");
    run.report.assert_work("work", 1, 3);
    assert_eq!(run.report.own_losses(), [].into());
    assert_eq!(run.report.warnings, [""; 0]);
    assert!(run.report.threads[0].more["stacks"].is_null());
}

#[test]
fn every_register_and_flag_is_kept() {
    let run = launch_unharmed(
        &lab!(),
        &["changes_nothing"],
        &workload("instrumented_shapes", &["registers"]),
    );
    assert_eq!(run.report.function("changes_nothing").calls, 1000);
}

#[test]
fn odd_shapes_are_patched_or_named() {
    let report =
        launch_unharmed(&lab!(), &["*"], &workload("instrumented_shapes", &["shapes"])).report;
    let calls = calls(&report);
    let patched = "loop_at_entry tail_if call_at_entry call_through_memory operand_before_immediate \
        jump_to_return small_window red_zone entered_inside enters_inside";
    for name in patched.split_whitespace() {
        assert_eq!(calls.get(name), Some(&10), "{name}");
    }
    assert_eq!(calls["successor"], 39);
    for warning in
        ["no_room is not instrumented: there is no room", "computed_label is not instrumented"]
    {
        assert_eq!(report.warnings_about(warning), 1, "{:?}", report.warnings);
    }
    assert_eq!(report.own_losses(), [].into());
}

#[test]
fn a_longjmp_ends_calls_where_it_lands() {
    let report = counted(&lab!(), "jumps").report;
    report.assert_work("jump_back", 100, 100);
    report.assert_work("between", 100, 0);
    report.assert_work("jump_target", 100, 200);
    assert_eq!(report.own_losses(), [("calls_without_stop", 200)].into());
}

#[test]
fn exceptions_and_panics_end_calls_where_they_are_caught() {
    let lab = lab!();
    let panics = std::process::Command::new(ktau_tests::built("examples/panics"));
    for (command, space) in [(workload("throwing", &[]), "shop"), (panics, "panics")] {
        let report = launch_unharmed(&lab, &["*"], &command).report;
        let [leaf, mid, catcher] =
            ["leaf", "mid", "catcher"].map(|name| format!("{space}::{name}"));
        report.assert_work(&leaf, 100, 100);
        report.assert_work(&mid, 100, 0);
        let sleeps = |name| report.function(name).total.routine("SYSCALL", "clock_nanosleep").calls;
        assert_eq!((sleeps(&mid), sleeps(&catcher)), (0, 1));
        assert_eq!(report.losses["stops_without_start"], 0);
    }
}

#[test]
fn a_fault_that_becomes_an_exception_is_still_caught() {
    let run = launch_unharmed(&lab!(), &["*"], &workload("instrumented_faults", &[]));
    assert_eq!(run.report.function("guarded").calls, 10);
}

#[test]
fn fibers_and_threads_keep_their_counts() {
    let lab = lab!();
    assert_eq!(counted(&lab, "fibers").report.losses["stops_without_start"], 0);
    assert_eq!(counted(&lab, "threads").report.threads_with("worker").len(), 20);
}

#[test]
fn the_calls_of_a_handler_count_even_if_it_interrupts_a_hook() {
    let lab = lab!();
    let run = |mode| {
        instrumenting(&lab, &["*"]).launch(&workload("instrumented", &[mode])).finish().success()
    };
    let signals = run("signals");
    assert_calls_are_as_counted(&signals.ktaud.stdout, &signals.report);
    assert_eq!(signals.report.function("in_handler").calls, 600);
    assert_eq!(signals.report.own_losses(), [].into());
    run("signal_jumps").report.assert_work("work", 200, 200);
}

#[test]
fn forks_and_execs_are_instrumented() {
    let report = counted(&lab!(), "family").report;
    assert_eq!(report.losses["stops_without_start"], 0);
}

#[test]
fn a_library_is_patched_before_its_constructor_each_time_that_it_is_loaded() {
    let plugin = workload_path("instrumented_plugin");
    let command = workload("instrumented", &["plugins", plugin.to_str().unwrap()]);
    let run = launch_unharmed(&lab!(), &["instrumented_plugin:*"], &command);
    assert_calls_are_as_counted(&run.ktaud.stdout, &run.report);
    assert_eq!(run.report.function("plugin_start").calls, 20);
}

#[test]
fn all_of_libc_can_be_patched_though_ktau_uses_it() {
    let run =
        launch_unharmed(&lab!(), &["*", "libc:*"], &workload("instrumented", &["allocations"]));
    assert_calls_are_as_counted(&run.ktaud.stdout, &run.report);
    let calls = calls(&run.report);
    assert_eq!((calls["posix_memalign"], calls["pthread_join"]), (1000, 20));
    assert_eq!(run.report.losses["boundaries_reentered"], 0);
}

#[test]
fn marked_regions_nest_with_patched_functions() {
    let report = launch_unharmed(
        &lab!(),
        &["outer", "inner", "ktau_st*"],
        &workload("instrumented_marked", &[]),
    )
    .report;
    report.assert_work("marked inside", 20, 40);
    report.assert_work("outer", 10, 10);
    for name in ["inner", "marked between"] {
        assert_eq!(report.function(name).total.getppids(), 40, "{name}");
    }
    assert_eq!(report.warnings_about("ktau's own library"), 1);
    assert_eq!(report.own_losses(), [].into());
}

#[test]
fn a_throttled_function_goes_on_counting() {
    let ktaud = instrumenting(&lab!(), &["*"]).env("KTAU_THROTTLE", "on");
    let ktaud = ktaud.env("KTAU_THROTTLE_NUMCALLS", "50").env("KTAU_THROTTLE_PERCALL", "1000000");
    let run = ktaud.launch(&workload("instrumented", &["flow"])).finish().success();
    for name in ["leaf", "tail", "choose"] {
        let function = run.report.function(name);
        let all = function.calls + function.more["skipped_calls"].as_u64().unwrap();
        assert_eq!(function.calls, 50);
        assert!(run.ktaud.stdout.contains(&format!("calls {name} {all}\n")), "{name} {all}");
    }
    run.report.assert_work("work", 1, 3);
    assert_eq!(run.report.own_losses(), [].into());
}

#[test]
fn sanitizers_go_on_working() {
    let lab = lab!();
    for name in ["sanitized_address", "sanitized_thread"] {
        let run = launch_unharmed(&lab, &["main"], &workload(name, &[]));
        assert_eq!(calls(&run.report)["main"], 1);
    }
}
