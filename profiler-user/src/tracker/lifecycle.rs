//! Follows the kernel side's events of threads' births, changes of slot, execs and exits.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ktau_common::id::{Handle, SlotId};
use ktau_common::message::{Culprit, LifecycleEvent, SlotChange};
use ktau_common::task::{TaskOptions, TaskTraits};
use ktau_core::model::event::Cause;
use ktau_core::model::losses::Loss;

use super::kernel::Kernel;
use super::process::{Process, Program, Purpose, RESTRICTED};
use super::session::Session;
use super::state::Tracker;
use super::thread::{Followed, Moment, task_name};
use crate::model::catalog::ProcessEvent;
use crate::model::{Entry, TraceEntry};

/// After this many events the supply of slots is checked.
const EVENTS_AT_ONCE: u64 = 64;
/// When a new program is first inspected. Most have ended by then, and cost nothing.
const FIRST_INSPECTION: Duration = Duration::from_millis(200);
/// A linked program under a seccomp filter cannot ask for ktaud, and waits to be woken.
const PROMPT_INSPECTION: Duration = Duration::from_micros(500);

const GAINED_PRIVILEGES: &str = "gained privileges at an exec, and is not followed from there on. \
    To see it all, run ktaud as root itself, not through sudo";

impl<K: Kernel> Tracker<K> {
    /// Deals with every event that was sent before now.
    pub(super) fn read_events(&mut self) {
        self.read_findings();
        self.publish_spares();
        // Threads' ends may be among the lost events. All else that they sent is read first.
        let lost = self.kernel.control().lifecycle_events_lost.get();
        let has_lost_more = std::mem::replace(&mut self.events_lost, lost) != lost;
        let began_ns = self.kernel.now_ns();
        // Events that arrive meanwhile must not keep the daemon here for ever.
        for count in 1..=self.backlog() + EVENTS_AT_ONCE {
            let Some(event) = self.kernel.next_lifecycle_event() else { break };
            self.events_read += 1;
            self.on_lifecycle_event(event);
            if count % EVENTS_AT_ONCE == 0 {
                self.replenish_slots();
            }
        }
        if has_lost_more {
            self.end_threads_that_exited_by(began_ns);
        }
        self.replenish_slots();
        self.drain_stream();
        self.with_stacks(|stacks| stacks.drain());
        self.update_sampling();
    }

    /// How many events are unread.
    pub(super) fn backlog(&self) -> u64 {
        let sent = self.kernel.control().lifecycle_events.get();
        sent.saturating_sub(self.events_read + self.events_lost)
    }

    fn replenish_slots(&mut self) {
        // Threads that find no slot count what they lose, and try again at each system call.
        if let Err(error) = self.slots.replenish(&mut self.kernel) {
            log::debug!("{error:#}");
        }
    }

    fn end_threads_that_exited_by(&mut self, time_ns: u64) {
        let has_exited =
            |&handle: &Handle| (1..=time_ns).contains(&self.kernel.task(handle).ended_ns.get());
        for handle in Vec::from_iter(self.threads.keys().copied().filter(has_exited)) {
            self.on_end(handle);
        }
    }

    fn on_lifecycle_event(&mut self, event: LifecycleEvent) {
        use LifecycleEvent::*;
        let pid = event.task().and_then(|task| self.threads.get(&task)).map(|thread| thread.pid);
        match (event, pid) {
            (Started { task, parent, slot }, _) => self.on_start(task, parent, slot),
            (NewCulprit { culprit }, _) => {
                for session in self.sessions.values() {
                    self.name_culprit(session, &culprit);
                }
                self.culprits.push(culprit);
            }
            (_, None) => {}
            (Ended { task }, Some(pid)) => {
                let tid = self.kernel.task(task).ids.get().tid;
                self.tell_prober(pid, ProcessEvent::ThreadEnded { tid });
                self.on_end(task);
            }
            (GainedPrivileges { task }, Some(pid)) => {
                self.report_loss(pid, Loss::ProfilesCut, GAINED_PRIVILEGES);
                self.on_end(task);
            }
            (Executed { task, urgent }, Some(pid)) => self.on_exec(task, pid, urgent),
            (SlotChanged { task, change }, Some(pid)) => self.on_slot_change(task, pid, change),
            (CodeMapped { .. }, Some(pid)) => self.tell_prober(pid, ProcessEvent::MappedCode),
            (SnapshotRequested { .. }, Some(pid)) => self.on_snapshot_requested(pid),
            (RegistrationRequested { task, request }, Some(pid)) => {
                self.on_registration_request(task, pid, request);
                // Its first region begins long before its change of slot is read.
                if let Some(offer) = self.threads.get(&task).and_then(|it| it.offer.as_ref())
                    && let Some(session) = self.follower_of(pid)
                {
                    let arena = offer.arena.clone();
                    self.with_stacks(|stacks| stacks.records_regions(session, task, arena));
                }
            }
            (Sandboxed { task }, Some(pid)) => self.on_sandboxed(task, pid),
        }
    }

    pub(super) fn name_culprit(&self, session: &Session, culprit: &Culprit) {
        let cause = match session.settings.names_only_of {
            Some(uid) if uid != culprit.uid => Cause::Task { name: String::new(), pid: 0 },
            _ => {
                let cgroup = (culprit.cgroup != 0).then(|| self.host.cgroup_path(culprit.cgroup));
                let name = match cgroup.flatten().filter(|path| path != "/") {
                    Some(path) => format!("{} in {path}", task_name(culprit.name)),
                    None => task_name(culprit.name),
                };
                Cause::Task { name, pid: culprit.pid }
            }
        };
        let _ = session.aggregator.send(Entry::Culprit(culprit.id, cause));
    }

    fn on_start(&mut self, handle: Handle, parent: Option<Handle>, slot: Option<SlotId>) {
        self.slots.count_birth(Instant::now());
        let (serial, slot) = (self.next_serial(), self.slots.lease_private(&self.kernel, slot));
        let task = self.kernel.task(handle);
        let (pid, traits) = (task.ids.get().pid, task.traits.get());
        let parent = parent.and_then(|parent| self.threads.get(&parent));
        let inherits_from = parent.filter(|_| traits.contains(TaskTraits::INHERITED));
        // What the parent spent registering in this segment is next to nothing.
        let since = inherits_from.map(|parent| Moment { own_ns: 0, ..parent.since(&self.kernel) });
        let inherits_from = inherits_from.map(|parent| parent.handle);
        let parent_pid = parent.map(|parent| parent.pid);
        let affinity = parent.map(|parent| parent.affinity.clone()).unwrap_or_default();
        let parents_program = parent.and_then(|it| Some(&self.processes.get(&it.pid)?.program));
        // A child of vfork is not given the process slot, and never registers.
        let is_linked = parents_program.is_some_and(|parent| {
            parent.is_linked && (parent.process_slot.is_none() || task.process_slot.get().is_some())
        });
        let rank = parents_program.and_then(|parent| parent.rank);
        let followed =
            Followed { handle, pid, serial, slot, since, arena: None, offer: None, affinity };
        self.threads.insert(handle, followed);

        let Some(session) = task.session.get().filter(|id| self.sessions.contains_key(id)) else {
            self.kernel.unfollow(handle);
            return self.forget(handle);
        };
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            session,
            serial,
            threads: BTreeSet::new(),
            recorders: 0,
            program: Program { serial, rank, is_linked, ..Program::default() },
            next_inspection: None,
        });
        let is_new_process = process.threads.is_empty();
        process.threads.insert(handle);
        if process.program.process_slot.is_some() && task.process_slot.get().is_none() {
            task.process_slot.set(process.program.process_slot);
        }

        if self.is_traced(handle)
            && let Some((place, thread)) = self.describe(handle)
        {
            self.tell(pid, Entry::Trace(TraceEntry::Started(handle, place, Box::new(thread))));
        }
        if let Some(parent) = inherits_from {
            self.tell(pid, Entry::Inherited { child: handle, parent });
        }
        if is_linked && traits.intersects(RESTRICTED) {
            self.report_loss(pid, Loss::ThreadsNotRecorded, self.restriction_of(pid));
        }
        if is_new_process {
            self.host.cgroup_path(self.kernel.task(handle).cgroup_id.get());
            self.schedule_inspection(pid, FIRST_INSPECTION);
            self.tell_prober(pid, ProcessEvent::Started { parent: parent_pid });
            if self.sessions[&session].ends_by.is_some() {
                self.inspect(pid, Purpose::MakeDormant);
            }
        }
    }

    fn tell_prober(&self, pid: u32, how: ProcessEvent) {
        if let Some(watcher) = self.session_of(pid).and_then(|it| it.code_watcher.as_ref()) {
            watcher(pid, how);
        }
    }

    fn is_traced(&self, handle: Handle) -> bool {
        self.kernel.task(handle).options.get().contains(TaskOptions::TRACE)
    }

    fn on_exec(&mut self, handle: Handle, pid: u32, is_urgent: bool) {
        self.withdraw_offer(handle);
        let serial = self.next_serial();
        if let Some(process) = self.processes.get_mut(&pid) {
            process.program = Program { serial, ..Program::default() };
        }
        self.host.cgroup_path(self.kernel.task(handle).cgroup_id.get());
        self.tell_prober(pid, ProcessEvent::Executed);
        if is_urgent {
            self.inspect(pid, Purpose::Wake);
        }
        self.schedule_inspection(pid, if is_urgent { PROMPT_INSPECTION } else { FIRST_INSPECTION });
    }

    fn on_slot_change(&mut self, handle: Handle, pid: u32, change: SlotChange) {
        let SlotChange { old, new, time_ns, own_ns } = change;
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&handle), self.processes.get_mut(&pid))
        else {
            return;
        };
        let moment = Moment { time_ns, own_ns };
        let segment = thread.past_segment(&self.kernel, old, moment);
        // The tracker is not told when a thread that began without a slot finds one.
        let old_slot = (thread.slot.take().filter(|slot| Some(slot.id()) == old))
            .or_else(|| self.slots.lease_private(&self.kernel, old));
        let was_recording = thread.arena.is_some();
        let offer = thread.offer.take_if(|it| Some(it.slot.id()) == new).or_else(|| {
            let spare = process.program.spares.remove(&new?)?;
            thread.refresh_affinity(&self.kernel, &*self.host);
            Some(spare)
        });
        (thread.slot, thread.arena) = match offer {
            Some(offer) => (Some(offer.slot), Some(offer.arena)),
            None => (self.slots.lease_private(&self.kernel, new), None),
        };
        thread.since = Some(moment);
        match (was_recording, thread.arena.is_some(), old_slot) {
            // An older copy of the library may go on reading the old slot.
            (true, true, Some(old_slot)) => process.program.hold(old_slot),
            (false, true, _) => process.recorders += 1,
            (true, false, _) => process.recorders -= 1,
            _ => {}
        }
        if let Some(arena) = thread.arena.clone().filter(|_| self.is_traced(handle)) {
            self.tell(pid, Entry::Trace(TraceEntry::Registered(handle, arena)));
        }
        if let Some(arena) = self.threads[&handle].arena.clone()
            && let Some(session) = self.follower_of(pid)
        {
            self.with_stacks(|stacks| stacks.records_regions(session, handle, arena));
        }
        self.drain_stream();
        self.tell(pid, Entry::Moved(handle, segment));
    }

    fn on_end(&mut self, handle: Handle) {
        // The leader of a thread that execs can be seen to end twice.
        if self.kernel.task(handle).ended_ns.get() == 0 {
            return;
        }
        // A short life's rank may have been read only just now.
        self.read_findings();
        self.withdraw_offer(handle);
        self.drain_stream();
        if let Some(reading) = self.read_thread(handle) {
            self.tell(reading.thread.pid, Entry::Ended(Box::new(reading)));
        }
        self.keep_spare(handle);
        self.forget(handle);
    }

    /// Frees all that a thread had, and all that its process had if it was the last.
    pub(super) fn forget(&mut self, handle: Handle) {
        let Some(thread) = self.threads.remove(&handle) else { return };
        // It may have a slot that the tracker was not told of.
        let slot = self.kernel.task(handle).slot.get();
        if slot != thread.leased_slot() {
            drop(self.slots.lease_private(&self.kernel, slot));
        }
        self.streaming.remove(&handle);
        self.kernel.release_handle(handle);
        let Some(process) = self.processes.get_mut(&thread.pid) else { return };
        if process.threads.remove(&handle) && thread.arena.is_some() {
            process.recorders -= 1;
        }
        if process.threads.is_empty() {
            self.cancel_inspection(thread.pid);
            self.processes.remove(&thread.pid);
            self.with_stacks(|stacks| stacks.end_process(thread.pid));
        }
    }
}
