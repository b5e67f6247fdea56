//! What stacks add to ktau's own cost, beside what perf and bpftrace take for the same job.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, Signal, built, workload, wrapped};

use crate::conditions::WITH_TRACEFS;
use crate::figures::Figures;
use crate::kernel;
use crate::programs::{self, Program};
use crate::table::Table;

const TURNS: usize = 6;
const OPTIONS: [&str; 2] = ["--no-stacks", "--stacks"];

pub fn measure(lab: &Lab, table: &mut Table) {
    system_calls(lab, table);
    for (name, goal, program) in
        [("Redis", 5.0, programs::redis(lab)), ("A compile", 3.0, programs::compile(lab))]
    {
        let [bare, without, with] = whole_program(lab, program);
        let points = 100.0 * (with["seconds"] - without["seconds"]) / bare["seconds"];
        table.goal(&format!("{name}: slowdown that stacks add, in points"), points, goal);
        let added_mb = with["peak_mb"] - without["peak_mb"];
        table.goal(&format!("{name}: memory that stacks add to ktaud, in MB"), added_mb, 100.0);
    }
    let options = ["--stacks", "--overwrite", "-o", &lab.path("true"), "--", "true"];
    let mut ktaud = Command::new(built("ktaud"));
    ktaud.args(options);
    let took = Figures::best(|| Figures::timed(|| Process::run(&ktaud).success()));
    table.goal("`ktaud --stacks -- true`, in seconds", took["seconds"], 0.4);
}

fn system_calls(lab: &Lab, table: &mut Table) {
    let mut worker = Process::serving(&workload("bench_kernel", &["on_request"]));
    let pid = worker.pid();
    let [bare, without, with] =
        in_turns(lab, &[pid], &kernel::check, || Figures::request(&mut worker));
    let added = |figures: &Figures| kernel::added(&bare, figures, "null_call");
    table.note("Added to a system call on a known stack, in ns", added(&with));
    table.goal(
        "Added to a system call with stacks / without",
        added(&with) / added(&without),
        2.25,
    );

    let script = format!(
        "BEGIN {{ printf(\"ready\\n\"); }}
         tracepoint:raw_syscalls:sys_enter /pid == {pid}/ {{ @start[tid] = nsecs; }}
         tracepoint:raw_syscalls:sys_exit /pid == {pid}/ {{
             @time[ustack, args->id] = sum(nsecs - @start[tid]); @calls[ustack, args->id] = count();
         }}"
    );
    let mut bpftrace = Command::new("bpftrace");
    let tracer =
        Process::serving(&wrapped(&WITH_TRACEFS, bpftrace.args(["-B", "none", "-e", &script])));
    let scripted = Figures::best(|| Figures::request(&mut worker));
    tracer.signal(Signal::INT);
    assert!(tracer.finish().stdout.contains("@calls["), "bpftrace saw no system call");
    let name = "Added to a system call with stacks / by bpftrace keyed by `ustack`";
    table.note(name, added(&with) / added(&scripted));

    let data = lab.path("perf.data");
    let perf = [
        "perf",
        "record",
        "-q",
        "--call-graph",
        "dwarf",
        "-e",
        "raw_syscalls:sys_enter",
        "-o",
        &data,
        "--",
    ];
    let recorded = Figures::of(&wrapped(
        &WITH_TRACEFS,
        &wrapped(&perf, &workload("bench_kernel", &["few_calls"])),
    ));
    let name = "Added to a system call with stacks / by `perf record --call-graph dwarf`";
    table.goal(name, added(&with) / added(&recorded), 0.2);
}

fn whole_program(lab: &Lab, Program { pids, mut job, check }: Program) -> [Figures; 3] {
    in_turns(lab, &pids, &check, || Figures::best(&mut job))
}

/// The best figures of `work` alone and under each of [`OPTIONS`], with ktaud's `peak_mb`.
fn in_turns(
    lab: &Lab,
    pids: &[u32],
    check: &dyn Fn(&ktau_tests::Report),
    mut work: impl FnMut() -> Figures,
) -> [Figures; 3] {
    let mut best: [Figures; 3] = Default::default();
    for _ in 0..TURNS {
        let bare = work();
        let [without, with] = OPTIONS.map(|option| {
            let session = lab.ktaud(&[option]).attach(pids);
            let figures = work();
            session.snapshot(|_| true);
            let peak = Figures::from([("peak_mb", peak_mb(session.process.pid()))]);
            let report = session.detach().report;
            check(&report);
            assert!(option == OPTIONS[0] || report.whole_share() > 0.99, "the stacks are whole");
            figures.lowest(peak)
        });
        for (best, figures) in best.iter_mut().zip([bare, without, with]) {
            *best = std::mem::take(best).lowest(figures);
        }
    }
    best
}

fn peak_mb(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("ktaud is running");
    crate::daemon::field(&status, "VmHWM:") * 1024.0 / 1e6
}
