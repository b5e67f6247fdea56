//! `--light`

use ktau_tests::{AS_NOBODY, Process, Report, lab, workload};

use super::server::{launch, waits_on};
use crate::chosen_groups::{measured, tracepoints_of};
use crate::serve::{SOCKET, report, run_as};
use crate::waits::reading::assert_woken_by_timers;

#[track_caller]
fn assert_is_light(ktaud: u32) {
    let attached = tracepoints_of(ktaud);
    assert!(attached.contains("sched_switch") && attached.contains("sched_waking"));
    for hook in [
        "sys_enter",
        "sys_exit",
        "page_fault_user",
        "netif_rx",
        "netif_receive_skb",
        "softirq_exit",
    ] {
        assert!(!attached.contains(hook), "{attached:?}");
    }
}

#[track_caller]
fn assert_tells_the_incident(report: &Report) {
    assert_eq!(measured(report), ["SCHED", "KERNEL"]);
    let [wait] = waits_on(&report.threads[0], "table_lock")[..] else { panic!("{report:?}") };
    assert_eq!(
        [&wait["function"], &wait["in"], &wait["woken_by"]["name"]],
        ["handle", "futex", "writer"]
    );
    let sleeps = report.thread_named("writer").more["waits"].as_array().unwrap();
    let sleeps = Vec::from_iter(sleeps.iter().filter(|it| it["in"] == "clock_nanosleep"));
    assert!(sleeps.iter().all(|sleep| sleep["function"] == "flush_log"), "{sleeps:#?}");
    assert_woken_by_timers(&sleeps);
    assert_eq!(wait["chain"][0]["in"], "clock_nanosleep");
}

#[test]
fn a_wait_has_its_function_object_and_waker_with_and_without_marks() {
    let lab = lab!();
    for program in ["incident", "incident_marked"] {
        let mut session = launch(&lab, program, &["--light"]);
        assert_is_light(session.process.pid());
        // Nothing tells ktaud of a library, so it must have met the process alive.
        session.snapshot(|_| true);
        session.process.request(5);
        session.process.request(0);
        let report = session.finish().success().report;
        assert_tells_the_incident(&report);
        assert_eq!(
            report.threads[0].find("handle").map(|it| it.calls),
            (program != "incident").then_some(6)
        );
    }
}

#[test]
fn a_light_run_of_the_service_slows_no_system_call() {
    let lab = lab!();
    let node = lab.serve(SOCKET, &[], &[]);
    let program = lab.public(&workload("incident_marked", &["serve"]));
    let mut run = Process::serving(&run_as(AS_NOBODY, &lab, &["--light", "-o", "light"], &program));
    assert_is_light(node.daemon.pid());
    let mut beside = Process::serving(&run_as(AS_NOBODY, &lab, &["-o", "full"], &program));
    run.request(0);
    beside.request(3);
    beside.finish().success();
    run.finish().success();
    assert_tells_the_incident(&report(&lab, "light"));
    report(&lab, "full").assert_work("handle", 3, 30);
}

#[test]
fn samples_tell_user_code_from_the_kernel() {
    let lab = lab!();
    let mut session = lab
        .ktaud(&["--light", "--sample-rate", "999"])
        .launch(&workload("incident", &["both_modes"]));
    session.process.await_stdout("done");
    let run = session.finish().success();
    let thread = &run.report.threads[0];
    thread.stacks();
    let frames = thread.more["stacks"]["functions"].as_array().unwrap();
    let [user, kernel] = ["in_user", "in_kernel"].map(|name| {
        let frame = frames.iter().find(|frame| frame["name"] == name).unwrap();
        ["total_samples", "total_kernel_samples"].map(|field| frame[field].as_u64().unwrap())
    });
    // By its own CPU clock each ran for 400 ms. A sample can be late, or fall in a softirq.
    assert!(user[0] > 200 && user[1] < user[0] / 4, "{user:?}");
    assert!(kernel[0] > 200 && kernel[1] > kernel[0] / 4 * 3, "{kernel:?}");
}

#[test]
fn what_needs_system_calls_is_refused() {
    let lab = lab!();
    lab.ktaud(&["--light", "--io"]).assert_refuses(&["--io", "--light"]);
    lab.ktaud(&["--light", "--groups", "TCP"]).assert_refuses(&["--light", "IRQ and BH"]);
    lab.ktaud(&["--light", "--probe", "libc.so.6:getppid"])
        .assert_refuses(&["--light", "--instrument"]);
    let run = launch(&lab, "incident", &["--light", "--groups", "IRQ,BH"]).finish().success();
    assert_eq!(measured(&run.report), ["IRQ", "BH", "SCHED", "KERNEL"]);
}
