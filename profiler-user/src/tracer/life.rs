//! Follows the kernel side's notices of threads' births, moves, execs and deaths.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ktau_common::message::{Notice, What};
use ktau_common::task::{Handle, MAX_TASKS, SlotId, option, task_trait};
use ktau_core::event::Cause;
use ktau_core::roster::THREADS_NOT_RECORDED;

use super::thread::{self, Followed};
use super::{FIRST_INSPECTION, Process, Session, Tracer};
use crate::ledger::Entry;
use crate::ledger::trace::Note;

/// After this many notices the supply of slots is checked, and other work gets a turn.
const NOTICES_AT_ONCE: usize = 64;
/// A linked program under a seccomp filter cannot ask for ktaud, and waits to be woken.
const PROMPT_INSPECTION: Duration = Duration::from_micros(500);

pub struct Culprit {
    id: u32,
    name: [u64; 2],
    pid: u32,
    uid: u32,
}

impl Session {
    pub(super) fn name_culprit(&self, culprit: &Culprit) {
        let cause = match self.settings.names_only_of {
            Some(uid) if uid != culprit.uid => Cause::Task { name: String::new(), pid: 0 },
            _ => Cause::Task { name: thread::task_name(culprit.name), pid: culprit.pid },
        };
        let _ = self.ledger.send(Entry::Culprit(culprit.id, cause));
    }
}

impl Tracer {
    /// Deals with every notice that was sent before now.
    pub fn pump(&mut self) {
        // Notices that arrive meanwhile must not keep the daemon here for ever.
        for count in 1..=self.backlog() + NOTICES_AT_ONCE {
            let Some(notice) = self.kernel.next_notice() else { break };
            self.notices_read += 1;
            self.on_notice(notice);
            if count % NOTICES_AT_ONCE == 0 {
                self.supply_slots();
            }
        }
        self.supply_slots();
        self.drain_stream();
        let notices_lost = self.kernel.control().notices_lost.get();
        if notices_lost != self.notices_lost {
            self.notices_read +=
                notices_lost - std::mem::replace(&mut self.notices_lost, notices_lost);
            self.end_the_unannounced();
        }
    }

    /// True if notices have arrived since the last [`Tracer::pump`] began.
    pub fn has_backlog(&self) -> bool {
        self.backlog() > 0
    }

    fn backlog(&self) -> usize {
        self.kernel.control().notices.get().saturating_sub(self.notices_read) as usize
    }

    fn supply_slots(&mut self) {
        // Any unread notice may be of a new thread, which has taken a handle and a slot.
        let most_handles = self.kernel.control().fresh_handles.get().min(MAX_TASKS.into()) as usize;
        let threads = (self.threads.len() + self.backlog()).min(most_handles);
        let holders = threads.saturating_sub(self.recorders) + self.bursts.extra_slots();
        // Threads that find no slot count what they lose, and try again at each system call.
        if let Err(error) = self.kernel.slots.supply(holders) {
            log::debug!("{error:#}");
        }
    }

    fn end_the_unannounced(&mut self) {
        let ended =
            self.threads.keys().filter(|&&handle| self.kernel.task(handle).ended_ns.get() != 0);
        for handle in ended.copied().collect::<Vec<_>>() {
            self.on_end(handle);
        }
    }

    fn on_notice(&mut self, Notice { what, handle, time_ns, values }: Notice) {
        let pid = self.threads.get(&handle).map(|thread| thread.pid);
        match (what, pid) {
            (What::Started, _) => self.on_start(handle, values[0] as Handle, values[1] as SlotId),
            (What::Culprit, _) => {
                let (pid, uid) = (values[2] as u32, (values[2] >> 32) as u32);
                let culprit = Culprit { id: handle, name: [values[0], values[1]], pid, uid };
                self.sessions.values().for_each(|session| session.name_culprit(&culprit));
                self.culprits.push(culprit);
            }
            (_, None) => {}
            (What::Ended, _) => self.on_end(handle),
            (What::Escaped, Some(pid)) => {
                self.warn_of(pid, "gained privileges at an exec, and is not followed from there on. To see it all, run ktaud as root itself, not through sudo");
                self.on_end(handle);
            }
            (What::Executed, Some(pid)) => self.on_exec(handle, pid, values[0] != 0),
            (What::Moved, Some(pid)) => self.on_move(handle, pid, time_ns, values),
            (What::MappedCode, Some(pid)) => self.on_new_code(pid),
            (What::Dump, Some(pid)) => self.on_dump(pid),
            (What::Request, _) => self.on_request(handle, values),
            (What::Sandboxed, Some(pid)) => self.on_sandboxed(handle, pid),
        }
    }

    fn on_start(&mut self, handle: Handle, parent: Handle, slot: SlotId) {
        let task = self.kernel.task(handle);
        let (pid, session, traits) = (task.ids.get().pid, task.session.get(), task.traits.get());
        let parent = self.threads.get(&parent);
        let since = parent.filter(|_| traits & task_trait::INHERITED != 0).map(|parent| {
            // What the parent spent talking to the daemon in this stretch is next to nothing.
            (parent.handle, (parent.since(&self.kernel).0, 0))
        });
        let is_linked = parent
            .and_then(|parent| self.processes.get(&parent.pid))
            .is_some_and(|parent| parent.is_linked && (parent.home == 0 || task.home.get() != 0));
        let affinity = parent.map(|parent| parent.affinity.clone()).unwrap_or_default();
        self.serial += 1;
        self.bursts.count_birth(std::time::Instant::now());
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            session,
            serial: self.serial,
            threads: BTreeSet::new(),
            recorders: 0,
            rank: None,
            is_linked,
            home: 0,
            held_slots: Vec::new(),
            inspection: (Instant::now(), Duration::ZERO),
        });
        let is_new_process = process.threads.is_empty();
        process.threads.insert(handle);
        if process.home != 0 && task.home.get() == 0 {
            task.home.set(process.home);
        }
        let followed = Followed {
            handle,
            pid,
            serial: self.serial,
            slot,
            since: since.map(|(_, since)| since),
            arena: None,
            offer: None,
            affinity,
        };
        self.threads.insert(handle, followed);

        if !self.sessions.contains_key(&session) {
            self.kernel.unfollow(handle);
            return self.forget(handle);
        }
        if self.is_traced(handle) {
            let thread = self.threads[&handle].describe(&self.kernel);
            let place = self.threads[&handle].place(&self.processes[&pid], &thread);
            self.tell(pid, Entry::Trace(Note::Started(handle, place, Box::new(thread))));
        }
        if let Some((parent, _)) = since {
            self.tell(pid, Entry::Inherited { child: handle, parent });
        }
        if is_linked && traits & (task_trait::SANDBOXED | task_trait::NO_CLOCK) != 0 {
            self.tell(pid, Entry::Losses(THREADS_NOT_RECORDED, 1));
        }
        if is_new_process {
            self.inspect_in(pid, FIRST_INSPECTION);
            self.on_new_code(pid);
        }
    }

    fn on_new_code(&self, pid: u32) {
        if let Some(watcher) =
            self.session_of(pid).and_then(|session| session.code_watcher.as_ref())
        {
            watcher(pid);
        }
    }

    fn is_traced(&self, handle: Handle) -> bool {
        self.kernel.task(handle).options.get() & option::TRACE != 0
    }

    fn on_exec(&mut self, handle: Handle, pid: u32, is_urgent: bool) {
        self.withdraw_offer(handle);
        if let Some(process) = self.processes.get_mut(&pid) {
            (process.home, process.is_linked, process.rank) = (0, false, None);
            // A thread that the exec has killed may not have been seen to end, and frees its own.
            let occupied: Vec<SlotId> =
                process.threads.iter().filter_map(|it| Some(self.threads.get(it)?.slot)).collect();
            let held = std::mem::take(&mut process.held_slots).into_iter();
            held.filter(|slot| !occupied.contains(slot))
                .for_each(|slot| self.kernel.slots.release(slot));
        }
        self.on_new_code(pid);
        if is_urgent {
            self.inspect(pid);
        }
        self.inspect_in(pid, if is_urgent { PROMPT_INSPECTION } else { FIRST_INSPECTION });
    }

    fn on_move(&mut self, handle: Handle, pid: u32, time_ns: u64, [old, new, own_ns]: [u64; 3]) {
        let (old, new) = (old as SlotId, new as SlotId);
        let Some((thread, process)) =
            self.threads.get_mut(&handle).zip(self.processes.get_mut(&pid))
        else {
            return;
        };
        let stretch = thread.past_stretch(&self.kernel, old, time_ns, own_ns);
        let arena = thread.offer.take_if(|(slot, _)| *slot == new).map(|(_, arena)| arena);
        match (thread.arena.is_some(), arena.is_some()) {
            // An older copy of the library may go on reading the old slot.
            (true, true) if !process.held_slots.contains(&old) => process.held_slots.push(old),
            (false, true) => {
                (process.recorders, self.recorders) = (process.recorders + 1, self.recorders + 1)
            }
            (true, false) => {
                (process.recorders, self.recorders) = (process.recorders - 1, self.recorders - 1)
            }
            _ => {}
        }
        (thread.slot, thread.since, thread.arena) = (new, Some((time_ns, own_ns)), arena);
        if let Some(arena) = thread.arena.clone().filter(|_| self.is_traced(handle)) {
            self.tell(pid, Entry::Trace(Note::Enrolled(handle, arena)));
        }
        self.drain_stream();
        self.tell(pid, Entry::Moved(handle, stretch));
        self.release_slot(pid, old);
    }

    fn on_end(&mut self, handle: Handle) {
        // The leader of a thread that execs can be seen to end twice.
        if self.kernel.task(handle).ended_ns.get() == 0 {
            return;
        }
        self.withdraw_offer(handle);
        self.drain_stream();
        if let Some(sighting) = self.sighting(handle) {
            self.tell(sighting.thread.pid, Entry::Ended(Box::new(sighting)));
        }
        self.forget(handle);
    }

    /// Frees all that a thread had, and all that its process had if it was the last.
    pub(super) fn forget(&mut self, handle: Handle) {
        let Some(thread) = self.threads.remove(&handle) else { return };
        self.release_slot(thread.pid, thread.current_slot(&self.kernel));
        self.streaming.remove(&handle);
        self.kernel.release(handle);
        let Some(process) = self.processes.get_mut(&thread.pid) else { return };
        process.threads.remove(&handle);
        if thread.arena.is_some() {
            (process.recorders, self.recorders) = (process.recorders - 1, self.recorders - 1);
        }
        if process.threads.is_empty()
            && let Some(process) = self.processes.remove(&thread.pid)
        {
            self.inspections.remove(&(process.inspection.0, thread.pid, process.serial));
            process.held_slots.into_iter().for_each(|slot| self.kernel.slots.release(slot));
        }
    }

    pub(super) fn release_slot(&mut self, pid: u32, slot: SlotId) {
        if !self.processes.get(&pid).is_some_and(|process| process.held_slots.contains(&slot)) {
            self.kernel.slots.release(slot);
        }
    }
}
