//! What the tracker learns of threads from /proc and from system calls.

use std::os::fd::OwnedFd;

use anyhow::Result;
use ktau_common::id::SessionId;
use ktau_common::message::RegistrationRequest;
use ktau_common::task::Ids;
use ktau_core::text;
use procfs::CurrentSI;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::cgroups::Cgroups;
use super::inspector::{Finding, Inspector, Job};
use super::reply::ReplySocket;

/// No method may wait for a target's files or memory: that is what [`Host::inspect`] is for.
pub trait Host {
    fn thread_name(&self, ids: Ids) -> Option<String>;
    /// The scheduler's count of its time on the CPU.
    fn runtime_ns(&self, ids: Ids) -> Option<u64>;
    /// The most resident memory that its process has had since its last exec.
    fn peak_rss_bytes(&self, ids: Ids) -> Option<u64>;
    /// As in `0-3,8`.
    fn affinity(&self, ids: Ids) -> Option<String>;
    /// Asking while the cgroup exists keeps its path known afterwards.
    fn cgroup_path(&self, id: u64) -> Option<String>;
    /// The real, effective and saved user ids, and the effective group.
    fn credentials(&self, ids: Ids) -> Result<[u32; 4]>;
    /// What the hypervisor has taken from all CPUs since boot.
    fn steal_ns(&self) -> Option<u64>;
    fn take_socket(&self, ids: Ids, request: RegistrationRequest) -> Result<ReplySocket>;

    /// Each job gives one finding, though perhaps never.
    fn inspect(&mut self, session: SessionId, job: Job);
    fn next_finding(&mut self) -> Option<Finding>;
}

/// The real machine.
pub struct Procfs(Inspector, Cgroups);

impl Procfs {
    pub fn new() -> Result<Self> {
        Ok(Self(Inspector::new()?, Cgroups::open()))
    }

    /// Signals an edge for each finding.
    pub fn wakeup_fd(&self) -> std::io::Result<OwnedFd> {
        self.0.wakeup_fd()
    }
}

impl Host for Procfs {
    fn thread_name(&self, ids: Ids) -> Option<String> {
        let name = std::fs::read(format!("/proc/{}/task/{}/comm", ids.pid, ids.tid)).ok()?;
        Some(text::from_bytes(name.strip_suffix(b"\n").unwrap_or(&name)))
    }

    fn runtime_ns(&self, ids: Ids) -> Option<u64> {
        let process = procfs::process::Process::new(ids.pid as i32).ok()?;
        Some(process.task_from_tid(ids.tid as i32).ok()?.schedstat().ok()?.sum_exec_runtime)
    }

    fn peak_rss_bytes(&self, ids: Ids) -> Option<u64> {
        Some(procfs::process::Process::new(ids.pid as i32).ok()?.status().ok()?.vmhwm? * 1024)
    }

    fn affinity(&self, ids: Ids) -> Option<String> {
        let set = sched_getaffinity(Some(Pid::from_raw(ids.tid as i32)?)).ok()?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu));
        Some(ranges(&cpus.take(set.count() as usize).collect::<Vec<_>>()))
    }

    fn cgroup_path(&self, id: u64) -> Option<String> {
        self.1.path(id)
    }

    fn credentials(&self, ids: Ids) -> Result<[u32; 4]> {
        let process = procfs::process::Process::new(ids.pid as i32)?;
        let status = process.task_from_tid(ids.tid as i32)?.status()?;
        Ok([status.ruid, status.euid, status.suid, status.egid])
    }

    fn steal_ns(&self) -> Option<u64> {
        Some(procfs::KernelStats::current().ok()?.total.steal_ms()? * 1_000_000)
    }

    fn take_socket(&self, ids: Ids, request: RegistrationRequest) -> Result<ReplySocket> {
        ReplySocket::take(ids, request)
    }

    fn inspect(&mut self, session: SessionId, job: Job) {
        self.0.submit(session, job);
    }

    fn next_finding(&mut self) -> Option<Finding> {
        self.0.next_finding()
    }
}

fn ranges(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_are_listed_as_the_kernel_lists_them() {
        assert_eq!(super::ranges(&[0, 1, 2, 3, 8, 10, 11]), "0-3,8,10-11");
    }
}
