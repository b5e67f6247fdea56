//! Holds each event against the triggers, and writes a capture when its time has come.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use ktau_common::id::Handle;
use ktau_common::message::{StreamEvent, StreamRecord};
use ktau_core::Group;
use ktau_core::format::trace::Block;
use ktau_core::model::event::Cause;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Place, Run, Thread};
use ktau_history::capture::Captures;

use super::calls::Calls;
use super::capture::Builder;
use super::firings::Firings;
use super::recent::{Event, Recent, What};
use crate::aggregate::findings::Findings;
use crate::aggregate::names::Names;
use crate::aggregate::trace::Outlet;
use crate::aggregate::waits::{self, Setting};
use crate::model::TraceEntry;
use crate::model::trigger::Trigger;
use crate::model::waits::{RawPlace, RawSingle, RecentWaits};

const SECOND_NS: u64 = 1_000_000_000;
/// A capture begins so long before the slow call, and ends so long after it.
const MARGIN_NS: u64 = 2 * SECOND_NS;
/// Of a slow call, this much can be captured.
const LONGEST_CALL_NS: u64 = 30 * SECOND_NS;
/// How long an event may take to get here.
const LAG_NS: u64 = SECOND_NS / 2;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct TriggerSetup {
    pub triggers: Vec<Trigger>,
    pub captures: Captures,
    pub waits: Receiver<RecentWaits>,
    /// An instant, and what the kernel's clock said then.
    pub clock: (Instant, u64),
}

pub struct Triggers {
    firings: Firings,
    captures: Captures,
    waits: Receiver<RecentWaits>,
    blocks: Receiver<Vec<u8>>,
    clock: (Instant, u64),
    next_poll: Instant,
    recent: Recent,
    calls: Calls,
    /// When each thread's latest wait for a CPU began.
    queued_ns: HashMap<Handle, u64>,
    /// The threads that have ended, and whose last blocks are on their way.
    ended: Vec<Place>,
    /// Where the last capture ended.
    captured_ns: u64,
}

struct BlockSender(Sender<Vec<u8>>);

impl Outlet for BlockSender {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()> {
        self.0.send(block).map_err(io::Error::other)
    }

    fn flush_interval(&self) -> Duration {
        POLL_INTERVAL
    }
}

impl Triggers {
    /// The second result is to get the session's trace.
    pub fn new(
        TriggerSetup { triggers, captures, waits, clock }: TriggerSetup,
    ) -> (Self, impl Outlet) {
        let ((sender, blocks), firings) = (channel(), Firings::new(triggers));
        let (recent, calls, queued_ns, ended, captured_ns) = Default::default();
        let next_poll = Instant::now();
        let triggers = Self {
            firings,
            captures,
            waits,
            blocks,
            clock,
            next_poll,
            recent,
            calls,
            queued_ns,
            ended,
            captured_ns,
        };
        (triggers, BlockSender(sender))
    }

    pub fn note(&mut self, note: &TraceEntry) {
        if let TraceEntry::Started(handle, place, thread) = note {
            self.calls.handles.insert(*place, *handle);
            self.describe(*handle, thread);
        }
    }

    pub fn describe(&mut self, handle: Handle, thread: &Thread) {
        self.recent.describe(handle, thread, u64::MAX);
    }

    pub fn end_thread(&mut self, handle: Handle, place: Place, thread: &Thread, ended_ns: u64) {
        self.ended.push(place);
        self.recent.describe(handle, thread, ended_ns);
        self.queued_ns.remove(&handle);
    }

    pub fn receive(&mut self, record: &StreamRecord, names: &mut Names, run: &Run) {
        let StreamEvent::Span { key, time_ns, exclusive_ns, .. } = record.event else { return };
        let (handle, end_ns) = (record.task, record.time_ns);
        let mut start_ns = end_ns.saturating_sub(time_ns);
        let what = What::Span(key, exclusive_ns);
        self.recent.events.push_back(Event { handle, what, start_ns, end_ns });
        if key.is_wait_for_cpu() {
            let first_ns = self.queued_ns.entry(handle).or_insert(start_ns);
            *first_ns = if key.is_nested() { start_ns.min(*first_ns) } else { start_ns };
            start_ns = *first_ns;
        }
        if end_ns - start_ns > self.firings.least_ns
            && let Some(event) = names.of_kernel(key).and_then(|id| names.table().get(id))
        {
            self.firings.check(handle, &event.name, start_ns..end_ns);
            // Of a system call that is not measured, only its sleeps are seen.
            if let (Cause::Routine(routine), false) =
                (&event.cause, run.measured.contains(Group::Syscall))
            {
                self.firings.check(handle, routine, start_ns..end_ns);
            }
        }
    }

    pub fn poll(
        &mut self,
        is_final: bool,
        names: &mut Names,
        setting: Setting,
        findings: &mut Findings,
    ) {
        if !is_final && Instant::now() < self.next_poll && !self.recent.is_full() {
            return;
        }
        self.next_poll = Instant::now() + POLL_INTERVAL;
        self.take_calls(names, setting.started_ns);
        self.take_waits(names, setting);
        let now_ns = self.clock.1 + self.clock.0.elapsed().as_nanos() as u64;
        while let Some(first_end_ns) = self.firings.first_end_ns {
            let to_ns = first_end_ns.saturating_add(MARGIN_NS);
            if !is_final && now_ns < to_ns.saturating_add(LAG_NS) && !self.recent.is_full() {
                return;
            }
            let latest_ns = self.recent.events.back().filter(|_| self.recent.is_full());
            let latest_ns = latest_ns.map_or(now_ns, |event| event.end_ns);
            self.capture(to_ns.min(latest_ns).max(first_end_ns), names, setting, findings);
        }
        self.recent.trim(now_ns.saturating_sub(LONGEST_CALL_NS + MARGIN_NS));
        if is_final {
            self.warn_of_unknown(names, findings);
        }
    }

    fn take_calls(&mut self, names: &mut Names, started_ns: u64) {
        for bytes in self.blocks.try_iter() {
            let Some(block) = Block::from_encoded(&bytes) else { continue };
            self.calls.take(block, started_ns, names, |call, name| {
                self.recent.events.push_back(call);
                if call.end_ns - call.start_ns > self.firings.least_ns {
                    self.firings.check(call.handle, name, call.start_ns..call.end_ns);
                }
            });
        }
        for place in self.ended.drain(..) {
            self.calls.handles.remove(&place);
        }
    }

    /// A function that is known only from stacks has no calls, so a wait in it stands for one.
    fn take_waits(&mut self, names: &mut Names, setting: Setting) {
        for (handle, wait) in self.waits.try_iter().flatten() {
            let RawSingle { reason, end_ns, time_ns, .. } = &wait;
            if *time_ns > self.firings.least_ns
                && let Some(RawPlace::Stack { .. }) = reason.place.as_deref()
            {
                for single in waits::singles([&wait], names, setting) {
                    for function in &single.wait.reason.stack {
                        self.firings.check(handle, function, wait.start_ns()..*end_ns);
                    }
                }
            }
            self.recent.waits.push_back((handle, wait));
        }
    }

    fn capture(
        &mut self,
        to_ns: u64,
        names: &mut Names,
        setting: Setting,
        findings: &mut Findings,
    ) {
        let (fired, left_out) = self.firings.take(to_ns);
        let first_ns = fired.iter().map(|it| it.times.start).min().unwrap_or(to_ns);
        // What the last capture holds comes again only if the slow call needs it.
        let from_ns = first_ns.saturating_sub(MARGIN_NS).max(self.captured_ns.min(first_ns));
        let window =
            from_ns.max(self.recent.complete_from_ns).max(setting.started_ns).min(to_ns)..to_ns;
        self.captured_ns = to_ns;
        let capture = Builder::new(&self.recent, &self.calls, window, names, setting).finish(
            fired,
            left_out,
            &self.firings.triggers,
        );
        let dropped = self.captures.write(&capture).unwrap_or_else(|error| {
            findings.warn(format!("a capture is lost: {error}"));
            1
        });
        findings.losses.add(Loss::CapturesDropped, dropped);
        self.recent.trim(0);
    }

    fn warn_of_unknown(&self, names: &Names, findings: &mut Findings) {
        let routines = names.table().events().iter().flat_map(|event| match &event.cause {
            Cause::Routine(routine) => vec![&event.name, routine],
            _ => vec![&event.name],
        });
        let known = Vec::from_iter(routines.chain(&self.calls.functions));
        for (trigger, has_fired) in self.firings.triggers.iter().zip(&self.firings.have_fired) {
            if !has_fired && !known.iter().any(|name| trigger.names(name)) {
                findings.warn(format!(
                    "--trigger '{}' never fired, and no counted function or kernel routine had that \
                     name. A function without marks fires only by one long wait in it; --probe or \
                     --instrument times its calls",
                    trigger.text
                ));
            }
        }
    }
}
