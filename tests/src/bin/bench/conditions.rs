//! Does the same work, in the same processes, with nothing attached, under ktau and under its
//! rivals.

use std::process::Command;

use ktau_tests::{Lab, Process, Report, Signal, shell, wrapped};

use crate::empty;
use crate::figures::Figures;

/// bpftrace and perf read tracefs, which this mounts for them alone.
pub const WITH_TRACEFS: [&str; 5] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    "mount -t tracefs none /sys/kernel/tracing && exec \"$0\" \"$@\"",
];

#[derive(Clone, Copy)]
pub enum Condition {
    Bare,
    EmptyPrograms,
    Traced,
    /// ktaud traces some other process.
    Untraced,
    /// `ktaud serve` runs, and has no job.
    IdleService,
    /// Traced by [`bpftrace`].
    Scripted,
}

pub struct Trial<'a> {
    pub lab: &'a Lab,
    /// The processes to trace, with the children that they start.
    pub pids: &'a [u32],
    /// The figures are small differences, so each condition needs many chances at a quiet moment.
    pub turns: usize,
    /// Asserts that a profile has all of one visit's work.
    pub check: &'a dyn Fn(&Report),
}

impl Trial<'_> {
    /// The best figures of `work` under each condition. The conditions take turns.
    pub fn run<const N: usize>(
        &self,
        conditions: [Condition; N],
        mut work: impl FnMut() -> Figures,
    ) -> [Figures; N] {
        let mut best = conditions.map(|_| Figures::default());
        for _ in 0..self.turns {
            for (best, condition) in best.iter_mut().zip(conditions) {
                *best = std::mem::take(best).lowest(self.visit(condition, &mut work));
            }
        }
        best
    }

    fn visit(&self, condition: Condition, work: impl FnOnce() -> Figures) -> Figures {
        match condition {
            Condition::Bare => work(),
            Condition::EmptyPrograms => {
                let _links = empty::attach_everywhere();
                work()
            }
            Condition::Traced => {
                let session = self.lab.ktaud(&["--no-stacks", "--no-waits"]).attach(self.pids);
                let figures = work();
                (self.check)(&session.detach().report);
                figures
            }
            Condition::Untraced => {
                let bystander = Process::serving(&shell("echo ready; read line"));
                let session = self.lab.ktaud(&[]).attach(&[bystander.pid()]);
                let figures = work();
                session.detach();
                figures
            }
            Condition::IdleService => {
                let service = self.lab.serve("socket", &[], &[]).daemon;
                let figures = work();
                service.signal(Signal::TERM);
                service.finish().success();
                figures
            }
            Condition::Scripted => {
                let roots: Vec<_> = self.pids.iter().map(u32::to_string).collect();
                let tracer = Process::serving(&bpftrace(&roots, &[]));
                let figures = work();
                tracer.signal(Signal::INT);
                assert!(tracer.finish().stdout.contains("@calls["), "bpftrace saw no system call");
                figures
            }
        }
    }
}

/// A script that times and counts the system calls of the processes `roots` and of their children.
pub fn bpftrace(roots: &[String], arguments: &[&str]) -> Command {
    let roots: String = roots.iter().map(|pid| format!("@followed[(uint32){pid}] = 1; ")).collect();
    let script = format!(
        "BEGIN {{ {roots}printf(\"ready\\n\"); }}
         tracepoint:sched:sched_process_fork /@followed[(uint32)pid]/ {{ @followed[(uint32)args->child_pid] = 1; }}
         tracepoint:raw_syscalls:sys_enter /@followed[(uint32)pid]/ {{ @start[tid] = nsecs; }}
         tracepoint:raw_syscalls:sys_exit /@followed[(uint32)pid]/ {{
             @time[args->id] = sum(nsecs - @start[tid]); @calls[args->id] = count();
         }}"
    );
    let mut command = Command::new("bpftrace");
    wrapped(&WITH_TRACEFS, command.args(["-B", "none", "-e", &script]).args(arguments))
}
