//! Reads a session's living threads, so that its aggregator can make a profile.

use std::sync::Arc;

use ktau_common::id::{Handle, SessionId};
use ktau_common::task::TaskState;
use ktau_core::Kind;
use ktau_core::model::finished_threads::Place;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Thread;

use super::kernel::Kernel;
use super::state::Tracker;
use super::thread::CurrentSegment;
use crate::model::stacks::StackQuery;
use crate::model::waits::WaitQuery;
use crate::model::{Entry, Occasion, Snapshot, ThreadReading};

impl<K: Kernel> Tracker<K> {
    /// Has the session's aggregator make a profile of everything so far.
    pub fn snapshot(&mut self, id: SessionId, occasion: Occasion) {
        self.read_events();
        let handles = self.processes_of(id).flat_map(|(_, process)| &process.threads);
        let handles = Vec::from_iter(handles.copied());
        let live = handles.into_iter().filter_map(|handle| self.read_thread(handle)).collect();
        let Some(session) = self.sessions.get(&id) else { return };
        let since_start = |(loss, count): (Loss, u64)| {
            (loss, count.saturating_sub(session.losses_before.get(loss)))
        };
        let steal_ns = self.host.steal_ns().zip(session.steal_before_ns);
        let snapshot = Snapshot {
            occasion,
            unread: Arc::clone(&session.dumps.unread),
            live,
            duration_ns: self.kernel.now_ns().saturating_sub(session.started_ns),
            steal_ns: steal_ns.map(|(now, before)| now.saturating_sub(before)),
            losses: self.machine_losses().map(since_start).collect(),
        };
        let _ = session.aggregator.send(Entry::Snapshot(snapshot));
    }

    pub(super) fn on_snapshot_requested(&mut self, pid: u32) {
        if let Some(session) = self.follower_of(pid).and_then(|id| self.sessions.get_mut(&id)) {
            session.dumps.is_wanted = true;
        }
    }

    pub(super) fn grant_dumps(&mut self) {
        let due = self.sessions.iter_mut().filter_map(|(&id, it)| it.dumps.claim().then_some(id));
        for id in Vec::from_iter(due) {
            self.snapshot(id, Occasion::Requested);
        }
    }

    /// `None` for a launched child that never got to its command.
    pub(super) fn read_thread(&mut self, handle: Handle) -> Option<ThreadReading> {
        if self.kernel.task(handle).state.get() == TaskState::AwaitingExec {
            return None;
        }
        let followed = self.threads.get(&handle)?;
        let (pid, session) = (followed.pid, self.follower_of(followed.pid)?);
        let has_ended = self.kernel.task(handle).ended_ns.get() != 0;
        let read = || {
            let source = self.stacks.as_ref()?;
            Some((source.cached_costs(session, handle), source.wait_state(session, handle)))
        };
        let CurrentSegment { segment, open, beside } = followed.segment(&self.kernel, read);
        let (beside, wait_state) = beside.unzip();
        let sleep = open.iter().copied().find(|(key, _)| key.is(Kind::Blocked));
        let (place, mut thread) = self.describe(handle)?;
        let own_rank = self.processes.get(&followed.pid)?.program.rank.flatten();
        thread.rank = own_rank.or(self.session_of(followed.pid).and_then(|it| it.settings.rank));
        let stacks = self.stacks.as_mut().zip(beside).and_then(|(source, cached)| {
            let stacks =
                source.stacks(StackQuery { session, handle, pid, has_ended, cached, open });
            thread.command_line = source.command_line(pid);
            stacks
        });
        let waits = self.stacks.as_mut().zip(wait_state.flatten()).and_then(|(source, state)| {
            let now_ns = segment.end_ns();
            let (open, events_dropped) = (sleep, 0);
            source.waits(WaitQuery {
                session,
                handle,
                pid,
                tid: thread.tid,
                has_ended,
                now_ns,
                state,
                open,
                events_dropped,
            })
        });
        Some(ThreadReading { handle, place, thread, segment, stacks, waits })
    }

    pub(super) fn describe(&self, handle: Handle) -> Option<(Place, Thread)> {
        let followed = self.threads.get(&handle)?;
        let thread = followed.describe(&self.kernel, &*self.host);
        // The main thread comes first even if it was adopted later.
        let order = if thread.tid == thread.pid { 0 } else { followed.serial };
        Some(((self.processes.get(&followed.pid)?.serial, order), thread))
    }

    /// Those that belong to no one session, since the programs were loaded.
    pub(super) fn machine_losses(&self) -> impl Iterator<Item = (Loss, u64)> + use<K> {
        let control = self.kernel.control();
        self.kernel.hook_losses().into_iter().chain([
            (Loss::NoticesLost, control.lifecycle_events_lost.get()),
            (Loss::ThreadsNotFollowed, control.threads_not_followed.get()),
        ])
    }
}
