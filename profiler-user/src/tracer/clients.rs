//! Finds, wakes and enrols the linked clients among the followed processes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ktau_common::protocol::{MAX_RECORDERS, NO_DESCRIPTOR, Ticket, VERSION, Welcome};
use ktau_common::task::{Handle, option, silence, task_trait};
use ktau_core::job;
use ktau_core::roster::THREADS_NOT_RECORDED;

use super::door::Token;
use super::welcome::{self, Line};
use super::{Process, Session, Tracer, thread, wake};
use crate::kernel::Kernel;
use crate::kernel::slots::Owner;
use crate::ledger::Entry;

/// Each wake-up of the daemon answers at most this many, so that a flood cannot starve the rest.
const CALLERS_AT_ONCE: usize = 256;
/// Bounds what a process can pin by asking again and again.
const MAX_HELD_SLOTS: usize = 256;

const SANDBOXED: &str = "runs under a seccomp filter that may punish the ktau library's system \
    calls, so threads that were not recording yet record no regions. Allow the calls listed in \
    docs/instrumenting.md, or start the program under ktaud and enter a region before the filter";

const SANDBOXED_CHILD: &str = "has a child that installed a seccomp filter before its first \
    region, so threads and children that were not recording yet record no regions. Enter a region \
    in that child before the filter";

impl Process {
    fn ticket(&self, kernel: &Kernel, session: &Session) -> Option<Ticket> {
        let inner_pid = kernel.task(*self.threads.first()?).ids.get().inner_pid;
        Some(Ticket::new(
            session.token.number,
            inner_pid,
            session.settings.options & option::FOLLOW != 0,
        ))
    }

    fn living_thread(&self, kernel: &Kernel) -> Option<Handle> {
        self.threads.iter().copied().find(|&handle| kernel.task(handle).ended_ns.get() == 0)
    }

    fn is_sandboxed(&self, kernel: &Kernel) -> bool {
        let forbidding = task_trait::SANDBOXED | task_trait::NO_CLOCK;
        self.threads.iter().any(|&handle| kernel.task(handle).traits.get() & forbidding != 0)
    }
}

impl Tracer {
    /// True if more callers may be waiting.
    pub fn answer_door(&mut self) -> bool {
        for _ in 0..CALLERS_AT_ONCE {
            let Ok(caller) = self.door.next_caller() else { return false };
            self.pump();
            let ticket = self
                .processes
                .get(&caller.pid)
                .filter(|it| caller.pid != 0 && !it.is_sandboxed(&self.kernel))
                .and_then(|process| {
                    let session = self
                        .sessions
                        .get(&process.session)
                        .filter(|session| session.settings.takes_clients)?;
                    process.ticket(&self.kernel, session)
                });
            if let Some(ticket) = ticket {
                caller.admit(ticket);
            }
        }
        true
    }

    /// Keeps starting programs from waiting for a daemon that answers no more.
    pub fn close_door(&mut self) {
        let _ = rustix::net::shutdown(&self.door.listener, rustix::net::Shutdown::Both);
        while self.door.next_caller().is_ok() {}
    }

    /// Looks at the processes that are due, each less often as it ages. Returns when the next is.
    pub fn inspect_due(&mut self) -> Option<Instant> {
        while let Some(&(due, pid, serial)) = self.inspections.first() {
            if due > Instant::now() {
                return Some(due);
            }
            self.inspections.pop_first();
            let is_current =
                |process: &&mut Process| process.serial == serial && process.inspection.0 == due;
            if let Some(process) = self.processes.get_mut(&pid).filter(is_current) {
                let delay = process.inspection.1;
                self.inspect(pid);
                self.inspect_in(pid, delay.saturating_mul(2));
                self.pump();
            }
        }
        None
    }

    pub(super) fn inspect_in(&mut self, pid: u32, delay: Duration) {
        if let Some(process) = self.processes.get_mut(&pid) {
            self.inspections.remove(&(process.inspection.0, pid, process.serial));
            process.inspection = (Instant::now() + delay, delay);
            self.inspections.insert((process.inspection.0, pid, process.serial));
        }
    }

    /// Learns what the kernel side does not tell, and wakes the process if it is linked.
    pub(super) fn inspect(&mut self, pid: u32) {
        self.read_surroundings(pid);
        let Some(process) = self.processes.get(&pid) else { return };
        let takes_clients = self
            .sessions
            .get(&process.session)
            .is_some_and(|session| session.settings.takes_clients);
        if takes_clients
            && process.home == 0
            && let Err(error) = self.wake(pid)
        {
            self.warn_of(pid, &format!("{error:#}"));
        }
    }

    fn read_surroundings(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        for handle in &process.threads {
            self.threads.entry(*handle).and_modify(|thread| thread.refresh_affinity(&self.kernel));
        }
        if process.rank.is_none()
            && process.living_thread(&self.kernel).is_some()
            && let Ok(environment) =
                procfs::process::Process::new(pid as i32).and_then(|found| found.environ())
        {
            process.rank = job::rank(|name| {
                Some(environment.get(std::ffi::OsStr::new(name))?.to_str()?.to_owned())
            });
        }
    }

    fn wake(&mut self, pid: u32) -> Result<()> {
        let Some(process) = self.processes.get(&pid) else { return Ok(()) };
        let ours = self
            .sessions
            .get(&process.session)
            .and_then(|session| process.ticket(&self.kernel, session));
        let (Some(ours), is_sandboxed) = (ours, process.is_sandboxed(&self.kernel)) else {
            return Ok(());
        };
        self.with_beacon(pid, |beacon, found| {
            ensure!(!is_sandboxed, SANDBOXED);
            ensure!(
                found.token() != Ticket::LOCAL.token(),
                "profiles itself into PROFILEDIR, so its regions are recorded there and not here"
            );
            if found.token() != ours.token() {
                ensure!(
                    !found.is_from_daemon() || !Token::is_alive(found.token()),
                    "records its regions for another ktaud, so it has thread totals alone here"
                );
                beacon.write(ours).context("cannot be woken")?;
            }
            Ok(())
        })
        .unwrap_or(Ok(()))
    }

    /// Makes a linked process dormant again.
    pub(super) fn lull(&mut self, pid: u32) {
        let Some(process) = self.processes.get(&pid).filter(|process| process.is_linked) else {
            return;
        };
        let token = self.sessions.get(&process.session).map(|session| session.token.number);
        self.with_beacon(pid, |beacon, found| {
            (Some(found.token()) == token).then(|| beacon.write(Ticket::DORMANT))
        });
    }

    fn with_beacon<T>(
        &mut self,
        pid: u32,
        work: impl FnOnce(&wake::Beacon, Ticket) -> T,
    ) -> Option<T> {
        let process = self.processes.get_mut(&pid)?;
        let task = self.kernel.task(process.living_thread(&self.kernel)?);
        let tid = task.ids.get().tid;
        let memory = wake::open_memory(pid, tid).ok()?;
        // Had the thread ended, its id might be somebody else's.
        if task.ended_ns.get() != 0 || task.silence.get() == silence::UNTIL_EXEC {
            return None;
        }
        let beacon = self.finder.find(tid, &memory)?;
        process.is_linked = true;
        Some(work(&beacon, beacon.read()?))
    }

    pub(super) fn on_sandboxed(&mut self, handle: Handle, pid: u32) {
        // A child that has yet to enrol is told through its parent's slot, and so its parent is too.
        let home = self.kernel.task(handle).home.get();
        let owner = self.processes.iter().find(|(_, process)| home != 0 && process.home == home);
        if let Some((&owner, _)) = owner.filter(|&(&owner, _)| owner != pid) {
            self.warn_of(owner, SANDBOXED_CHILD);
        }
        match self.processes.get(&pid) {
            Some(process) if process.home != 0 => self.warn_of(pid, SANDBOXED),
            // It has no slot through which the kernel side could tell it.
            Some(process) if process.is_linked => {
                self.lull(pid);
                self.warn_of(pid, SANDBOXED);
            }
            _ => {}
        }
    }

    pub(super) fn on_request(&mut self, handle: Handle, [token, descriptor, inode]: [u64; 3]) {
        let Some(pid) = self.threads.get(&handle).map(|thread| thread.pid) else { return };
        if self.session_of(pid).is_none_or(|session| u64::from(session.token.number) != token) {
            return;
        }
        let line = match descriptor as u32 {
            NO_DESCRIPTOR => {
                Err(anyhow::anyhow!("it had no free descriptor, or ktaud had kept it waiting"))
            }
            descriptor => Line::take(self.kernel.task(handle).ids.get(), descriptor as i32, inode),
        };
        let enrolled =
            line.and_then(|line| self.enrol(handle, pid, &line).inspect_err(|_| line.refuse()));
        if let Err(error) = enrolled {
            self.tell(pid, Entry::Losses(THREADS_NOT_RECORDED, 1));
            self.warn_of(pid, &format!("has a thread that records no regions: {error:#}"));
        }
    }

    fn enrol(&mut self, handle: Handle, pid: u32, line: &Line) -> Result<()> {
        self.withdraw_offer(handle);
        let (process, thread) = self
            .processes
            .get_mut(&pid)
            .zip(self.threads.get_mut(&handle))
            .context("it has ended")?;
        let session = self.sessions.get(&process.session).context("its session has ended")?;
        ensure!(
            process.threads.len() <= MAX_RECORDERS || process.recorders < MAX_RECORDERS,
            "{MAX_RECORDERS} threads of the process are recording"
        );
        ensure!(
            process.held_slots.len() < MAX_HELD_SLOTS,
            "the process has loaded the library too often"
        );
        let tid = self.kernel.task(handle).ids.get().tid;
        let status =
            procfs::process::Process::new(pid as i32)?.task_from_tid(tid as i32)?.status()?;
        let credentials = [status.ruid, status.euid, status.suid, status.egid];
        let arena =
            welcome::new_arena().context("ktaud is out of descriptors: raise `ulimit -n`")?;
        let slot =
            self.kernel.slots.take_shared(Owner { session: process.session, credentials })?;

        // Only another copy of the library asks twice, and it needs a home of its own.
        let is_another_copy = thread.arena.is_some();
        let is_first = process.home == 0;
        if is_first || is_another_copy {
            process.home = slot;
            process.held_slots.push(slot);
            process.threads.iter().for_each(|&sibling| self.kernel.task(sibling).home.set(slot));
        }
        process.is_linked = true;
        self.kernel.task(handle).home.set(process.home);
        self.kernel.task(handle).offered.set(slot);
        let arena = Arc::new(arena);
        if session.settings.options & option::ANNOUNCE != 0 {
            let _ = session.ledger.send(Entry::Announcing(handle, Arc::clone(&arena)));
        }
        thread.offer = Some((slot, Arc::clone(&arena)));
        thread.refresh_affinity(&self.kernel);

        let (slots, slot_index) = self.kernel.slots.location(slot).context("its slot has gone")?;
        let welcome = Welcome {
            version: VERSION,
            slot_index,
            clock: self.clock as u32,
            slowest: session.settings.slowest,
            options: session.settings.options,
            measured: self.kernel.coverage.measured.bits().into(),
            ..Welcome::default()
        };
        if is_first {
            let sent = line.welcome(&welcome, slots, &arena);
            self.read_surroundings(pid);
            return Ok(sent?);
        }
        line.welcome(&welcome, slots, &arena)?;
        if is_another_copy {
            self.warn_of(pid, "loaded a second copy of the ktau library, and only the newest records. Link all of it against libktau.so");
        }
        Ok(())
    }

    /// Takes back a slot that the thread never moved to.
    pub(super) fn withdraw_offer(&mut self, handle: Handle) {
        let Some(thread) = self.threads.get_mut(&handle) else { return };
        if let (Some((slot, _)), pid) = (thread.offer.take(), thread.pid) {
            self.kernel.task(handle).offered.set(0);
            self.release_slot(pid, slot);
            self.tell(pid, Entry::Losses(THREADS_NOT_RECORDED, 1));
        }
    }

    pub(super) fn warn_of(&self, pid: u32, what: &str) {
        let first = self.processes.get(&pid).and_then(|process| process.threads.first());
        let name = first.map(|&handle| thread::task_name(self.kernel.task(handle).name.get()));
        self.tell(
            pid,
            Entry::Warning(format!("process {pid} ({}) {what}", name.unwrap_or_default())),
        );
    }
}
