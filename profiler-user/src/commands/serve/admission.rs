//! Decides whether a client may have a process profiled: by ptrace's rules, and only its own child
//! that has yet to execute a command.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use procfs::process::{Process, StatFlags};

const NOT_YOURS: &str = "the process is not the caller's own new child: start it with `ktau run`";

/// It holds the process's directory in /proc, which never comes to mean another with the same pid.
pub struct Candidate {
    process: Process,
    caller: libc::ucred,
    callers_capabilities: u64,
}

impl Candidate {
    /// `pid` is as the caller knows it.
    pub fn find(caller: libc::ucred, pid: u32) -> Result<Self> {
        let parent = Process::new(caller.pid).and_then(|parent| parent.status()).ok().context(
            "ktaud cannot see the caller's PID namespace: start `ktaud serve` on the host",
        )?;
        let process = match parent.nspid.as_ref().map_or(1, Vec::len) {
            0 | 1 => Process::new(pid as i32).ok(),
            depth => procfs::process::all_processes()?.flatten().find(|process| {
                process.status().is_ok_and(|status| {
                    let inner = status.nspid.and_then(|ids| ids.get(depth - 1).copied());
                    status.ppid == caller.pid && inner == Some(pid as i32)
                })
            }),
        };
        let process = process.context(NOT_YOURS)?;
        let candidate = Self { process, caller, callers_capabilities: parent.capprm };
        candidate.check().map(|()| candidate)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid as u32
    }

    /// Repeat it once the process is followed. If it holds then, the pid meant this process all
    /// along, and the eBPF side will see its first exec and judge that.
    pub fn check(&self) -> Result<()> {
        ensure!(self.is_callers_new_child().unwrap_or(false), NOT_YOURS);
        Ok(())
    }

    fn is_callers_new_child(&self) -> Result<bool> {
        let (status, caller) = (self.process.status()?, self.caller);
        // The files of a process that is not dumpable are root's.
        let owner = self.process.open_relative("status")?.metadata()?.uid();
        Ok(status.ppid == caller.pid
            && (status.tgid, status.threads) == (self.process.pid, 1)
            && [status.ruid, status.euid, status.suid, owner] == [caller.uid; 4]
            && [status.rgid, status.egid, status.sgid] == [caller.gid; 3]
            && status.capprm & !self.callers_capabilities == 0
            && self.process.stat()?.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
    }

    pub fn has_ended(&self) -> bool {
        let is_dead = |stat: procfs::process::Stat| stat.state == 'Z' && stat.num_threads <= 1;
        self.process.stat().map_or(true, is_dead)
    }
}
