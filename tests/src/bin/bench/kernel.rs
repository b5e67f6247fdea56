//! What is added to a system call, a page fault and a context switch.

use ktau_tests::{Lab, Process, Report, workload, wrapped};

use crate::conditions::Condition::{Bare, EmptyPrograms, IdleService, Scripted, Traced, Untraced};
use crate::conditions::{Trial, WITH_TRACEFS};
use crate::figures::Figures;
use crate::table::Table;

const BATCHES: u64 = 101;
/// Of each kind of call, and of faults, in one batch.
const EVENTS: u64 = 200;

/// Asserts that a profile has all the work of one request.
pub fn check(report: &Report) {
    let calls = |group, name| report.sum(|thread| thread.total.routine(group, name).calls);
    assert_eq!(calls("SYSCALL", "getppid"), BATCHES * EVENTS, "every call is recorded");
    assert_eq!(calls("TCP", "tcp:read"), BATCHES * EVENTS, "every read is recorded");
    assert!(calls("EXCEPT", "minor_fault") >= BATCHES * EVENTS, "every fault is recorded");
}

/// The nanoseconds that the event `name` takes in `figures` above those in `bare`.
pub fn added(bare: &Figures, figures: &Figures, name: &str) -> f64 {
    match name {
        // A turn of two threads on one CPU is two yields and two switches.
        "switch" => (figures["turn"] - bare["turn"]) / 2.0 - (figures["yield"] - bare["yield"]),
        _ => figures[name] - bare[name],
    }
}

pub fn measure(lab: &Lab, table: &mut Table) {
    let mut worker = Process::serving(&workload("bench_kernel", &["on_request"]));
    let trial = Trial { lab, pids: &[worker.pid()], turns: 12, check: &check };
    let conditions = [Bare, EmptyPrograms, Traced, Untraced, IdleService, Scripted];
    let [bare, floor, traced, untraced, idle, scripted] =
        trial.run(conditions, || Figures::request(&mut worker));

    let added = |figures: &Figures, name: &str| added(&bare, figures, name);
    table.note("A bare system call, in ns", bare["null_call"]);
    for (event, name, goal) in [
        ("a system call", "null_call", Some(1.6)),
        ("a read on a TCP socket", "socket_read", None),
        ("a page fault", "fault", Some(1.3)),
        ("a context switch", "switch", Some(1.3)),
    ] {
        let (ours, least) = (added(&traced, name), added(&floor, name));
        table.note(&format!("Added to {event} by ktau, in ns"), ours);
        table.add(&format!("Added to {event} / by empty programs"), ours / least, goal);
    }

    let per_call = |figures: &Figures| added(figures, "null_call");
    let beside = per_call(&untraced) / per_call(&floor);
    table.goal("Added to an untraced process's system call / by empty programs", beside, 1.1);
    table.note("Added to a system call by an idle `ktaud serve`, in ns", per_call(&idle));
    let ours = per_call(&traced);
    table.goal(
        "Added to a system call / by the bpftrace script",
        ours / per_call(&scripted),
        1.0 / 3.0,
    );
    let few = workload("bench_kernel", &["few_calls"]);
    let perf = wrapped(&["perf", "trace", "-s", "-o", "/dev/null", "--"], &few);
    let strace = wrapped(&["strace", "-c", "-o", "/dev/null"], &few);
    for (peer, command) in [("perf trace -s", wrapped(&WITH_TRACEFS, &perf)), ("strace -c", strace)]
    {
        let theirs = per_call(&Figures::of(&command));
        table.note(&format!("Added to a system call / by `{peer}`"), ours / theirs);
    }
}
