//! What is added to a system call, a page fault, a context switch and a probed call.

use std::process::Command;

use ktau_tests::{Lab, Process, shell, workload, workload_path, wrapped};

use crate::table::Table;
use crate::{Figures, empty};

/// These figures are small differences, so each condition needs its chance at a quiet moment.
const TURNS: usize = 8;

/// bpftrace and perf read tracefs, which this mounts for them alone.
const WITH_TRACEFS: [&str; 5] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    "mount -t tracefs none /sys/kernel/tracing && exec \"$0\" \"$@\"",
];

/// A script that times and counts the system calls of the process `root` and of its children.
pub fn bpftrace(root: &str, arguments: &[&str]) -> Command {
    let script = format!(
        "BEGIN {{ @followed[(uint32){root}] = 1; printf(\"ready\\n\"); }}
         tracepoint:sched:sched_process_fork /@followed[(uint32)pid]/ {{ @followed[(uint32)args->child_pid] = 1; }}
         tracepoint:raw_syscalls:sys_enter /@followed[(uint32)pid]/ {{ @start[tid] = nsecs; }}
         tracepoint:raw_syscalls:sys_exit /@followed[(uint32)pid]/ {{
             @time[args->id] = sum(nsecs - @start[tid]); @calls[args->id] = count();
         }}"
    );
    wrapped(
        &WITH_TRACEFS,
        Command::new("bpftrace").args(["-B", "none", "-e", &script]).args(arguments),
    )
}

/// Runs `work` while bpftrace traces a process.
pub fn under_bpftrace<T>(pid: u32, work: impl FnOnce() -> T) -> T {
    let tracer = Process::serving(&bpftrace(&pid.to_string(), &[]));
    let result = work();
    tracer.signal(rustix::process::Signal::INT);
    assert!(tracer.finish().stdout.contains("@calls["), "bpftrace saw no system call");
    result
}

/// Bare, with empty programs, traced, and beside a traced process.
fn each_condition(lab: &Lab) -> [Figures; 4] {
    let all = workload("bench_kernel", &["all"]);
    let bare = Figures::once(&all);
    let links = empty::attach_everywhere();
    let floor = Figures::once(&all);
    drop(links);

    let run = lab.launch(&all);
    assert_eq!(
        run.report.sum(|thread| thread.total.getppids()),
        101 * 1000,
        "every call is recorded"
    );
    let bystander = Process::serving(&shell("echo ready; read line"));
    let session = lab.ktaud(&[]).attach(&[bystander.pid()]);
    let untraced = Figures::once(&all);
    session.detach();
    [bare, floor, Figures::parse(&run.ktaud.stdout), untraced]
}

pub fn measure(lab: &Lab, table: &mut Table) {
    let [bare, floor, traced, untraced] =
        (1..TURNS).fold(each_condition(lab), |[a, b, c, d], _| {
            let [e, f, g, h] = each_condition(lab);
            [a.lowest(e), b.lowest(f), c.lowest(g), d.lowest(h)]
        });

    let added = |figures: &Figures, name: &str| figures[name] - bare[name];
    let switch = |figures: &Figures| added(figures, "turn") / 2.0 - added(figures, "yield");
    table.note("A bare system call, in ns", bare["null_call"]);
    table.note("Added to it by empty programs, in ns", added(&floor, "null_call"));
    table.note("Added to it by ktau, in ns", added(&traced, "null_call"));
    table.goal(
        "Added to a traced system call / by empty programs",
        added(&traced, "null_call") / added(&floor, "null_call"),
        1.6,
    );
    table.goal(
        "Added to an untraced system call / by empty programs",
        added(&untraced, "null_call") / added(&floor, "null_call"),
        1.1,
    );
    table.note("Added to a page fault by ktau, in ns", added(&traced, "fault"));
    table.goal(
        "Added to a page fault / by empty programs",
        added(&traced, "fault") / added(&floor, "fault"),
        1.3,
    );
    table.note("Added to a context switch by empty programs, in ns", switch(&floor));
    table.note("Added to a context switch by ktau, in ns", switch(&traced));
    table.goal(
        "Added to a context switch / by empty programs",
        switch(&traced) / switch(&floor),
        1.3,
    );

    let few = workload("bench_kernel", &["few_calls"]);
    let mut target = Process::serving(wrapped(&[], &few).env("WORKLOAD_WAITS", "1"));
    let scripted = under_bpftrace(target.pid(), || {
        target.send("go");
        Figures::parse(&target.finish().stdout)
    });
    let ours = added(&traced, "null_call");
    table.goal(
        "Added to a traced system call / by the bpftrace script",
        ours / added(&scripted, "null_call"),
        0.33,
    );
    let perf = wrapped(&["perf", "trace", "-s", "-o", "/dev/null", "--"], &few);
    table.note(
        "Added to a traced system call / by `perf trace -s`",
        ours / added(&Figures::of(&wrapped(&WITH_TRACEFS, &perf)), "null_call"),
    );
    let strace = wrapped(&["strace", "-c", "-o", "/dev/null"], &few);
    table.note(
        "Added to a traced system call / by `strace -c`",
        ours / added(&Figures::of(&strace), "null_call"),
    );
}

pub fn measure_probes(lab: &Lab, table: &mut Table) {
    let (program, command) = (workload_path("bench_kernel"), workload("bench_kernel", &["probes"]));
    let listing =
        Process::run(Command::new("objdump").args(["-F", "--disassemble=probed"]).arg(&program))
            .stdout;
    let offset = listing
        .split_once("<probed> (File Offset: 0x")
        .and_then(|(_, rest)| u64::from_str_radix(rest.split_once(')')?.0, 16).ok());
    let entry = offset.expect("objdump shows the function");
    let link = empty::attach_uprobes(&program, &[entry, entry + 2]);
    let floor_ns = Figures::of(&command)["probed_call"];
    drop(link);

    let probed = Figures::best(|| {
        let run = lab.ktaud(&["--probe", "probed"]).launch(&command).finish().success();
        assert_eq!(run.report.function("probed").calls, 101 * 200, "every call is recorded");
        Figures::parse(&run.ktaud.stdout)
    });
    table.note("A call with two empty uprobes, in ns", floor_ns);
    table.goal("A probed call / with empty uprobes", probed["probed_call"] / floor_ns, 1.25);
}
