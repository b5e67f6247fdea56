//! Gives a thread whose client asks a shared slot, and memory for its call tree.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ktau_common::id::Handle;
use ktau_common::message::RegistrationRequest;
use ktau_common::protocol::{MAX_RECORDERS, NO_TOKEN, RegisterReply, VERSION};
use ktau_common::task::TaskOptions;
use ktau_core::model::losses::Loss;

use super::arena;
use super::discovery::Token;
use super::kernel::Kernel;
use super::process::Purpose;
use super::reply::ReplySocket;
use super::state::Tracker;
use super::thread::Offer;
use crate::bpf::slots::Owner;
use crate::model::Entry;

/// Bounds what a process can pin by asking again and again.
const MAX_HELD_SLOTS: usize = 256;

const NOT_ANSWERED: &str = "started while ktaud was stopped or too busy to answer, so its regions \
    are missing until it is woken";
const SECOND_COPY: &str = "loaded a second copy of the ktau library, and only the newest records. \
    Link all of it against libktau.so";

impl<K: Kernel> Tracker<K> {
    pub(super) fn on_registration_request(
        &mut self,
        handle: Handle,
        pid: u32,
        request: RegistrationRequest,
    ) {
        let Some(session) = self.session_of(pid).filter(|it| it.settings.takes_clients) else {
            return;
        };
        if request.token == NO_TOKEN {
            self.report_missing(pid, Loss::ThreadsNotRecorded, NOT_ANSWERED);
            return self.inspect(pid, Purpose::Wake);
        }
        // Every daemon that follows a thread sees its requests.
        if session.token.number != request.token {
            return match Token::is_alive(request.token) {
                true => self.on_recording_elsewhere(pid, request.token),
                false => self.inspect(pid, Purpose::Wake),
            };
        }
        if let Err(error) = self.answer_request(handle, pid, request) {
            let cause = format!("has a thread that records no regions: {error:#}");
            self.report_loss(pid, Loss::ThreadsNotRecorded, &cause);
        }
    }

    fn answer_request(
        &mut self,
        handle: Handle,
        pid: u32,
        request: RegistrationRequest,
    ) -> Result<()> {
        let task = self.kernel.task(handle);
        ensure!(task.ended_ns.get() == 0, "it ended while it waited for ktaud");
        let socket = self.host.take_socket(task.ids.get(), request)?;
        self.register(handle, pid, &socket).inspect_err(|_| socket.refuse())
    }

    fn register(&mut self, handle: Handle, pid: u32, socket: &ReplySocket) -> Result<()> {
        self.withdraw_offer(handle);
        let process = self.processes.get_mut(&pid).context("it has ended")?;
        let thread = self.threads.get_mut(&handle).context("it has ended")?;
        let session = self.sessions.get(&process.session).context("its session has ended")?;
        let (program, settings) = (&mut process.program, &session.settings);
        ensure!(
            process.threads.len() <= MAX_RECORDERS || process.recorders < MAX_RECORDERS,
            "{MAX_RECORDERS} threads of the process are recording"
        );
        ensure!(
            program.held_slots.len() < MAX_HELD_SLOTS,
            "the process has loaded the library too often"
        );
        let credentials = self.host.credentials(self.kernel.task(handle).ids.get())?;
        let arena = Arc::new(arena::create(settings.shares_daemon)?);
        let owner = Owner { session: process.session, credentials };
        let slot = self.slots.lease_shared(&mut self.kernel, owner)?;
        let slot_id = slot.id();

        // Only another copy of the library asks twice, and it needs a process slot of its own.
        let is_another_copy = thread.arena.is_some() && program.process_slot.is_some();
        if program.process_slot.is_none() || is_another_copy {
            program.process_slot = Some(slot_id);
            program.hold(slot.clone());
            for &sibling in &process.threads {
                self.kernel.task(sibling).process_slot.set(Some(slot_id));
            }
        }
        program.is_linked = true;
        // Traces and probes go on reading an arena after its thread's end.
        let is_reusable = program.process_slot != Some(slot_id)
            && !settings.options.intersects(TaskOptions::TRACE | TaskOptions::ANNOUNCE);
        self.kernel.task(handle).process_slot.set(program.process_slot);
        self.kernel.task(handle).offered.set(Some(slot_id));
        if settings.options.contains(TaskOptions::ANNOUNCE) {
            let _ = session.aggregator.send(Entry::Announcing(handle, Arc::clone(&arena)));
        }
        thread.offer = Some(Offer { slot, arena: Arc::clone(&arena) });
        thread.refresh_affinity(&self.kernel, &*self.host);

        let (slots, slot_index) =
            self.kernel.slot_location(slot_id).context("its slot has gone")?;
        let reply = RegisterReply {
            version: VERSION,
            slot_index,
            clock: self.clock as u32,
            slowest: settings.slowest,
            options: settings.options,
            measured: settings.measured(self.kernel.measured()).bits().into(),
            spare_slot: if is_reusable { slot_id.get() } else { 0 },
            ..RegisterReply::default()
        };
        socket.reply(&reply, slots, &arena)?;
        if is_another_copy {
            self.warn_of(pid, SECOND_COPY);
        }
        Ok(())
    }

    /// Takes back a slot that the thread never moved to.
    pub(super) fn withdraw_offer(&mut self, handle: Handle) {
        let Some(thread) = self.threads.get_mut(&handle) else { return };
        if let (Some(_), pid) = (thread.offer.take(), thread.pid) {
            self.kernel.task(handle).offered.set(None);
            let cause = "has a thread that records no regions: it gave up waiting for ktaud, or \
                could not map its memory";
            self.report_loss(pid, Loss::ThreadsNotRecorded, cause);
        }
    }
}
