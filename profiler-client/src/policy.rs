//! Applies settings and controls to a thread: which calls it skips, throttles and prints.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ktau_common::protocol::{Ticket, Welcome};
use ktau_core::engine::notes::{Note, NoteId, Topic, Values};
use ktau_core::engine::site::flag;
use ktau_core::engine::{Engine, Site, Stop};
use ktau_core::trace::Control;
use ktau_core::trace::ring::Sense;
use ktau_core::{GroupSet, arch};

use crate::diversion::Reason;
use crate::live::{self, Line};
use crate::memory::Memory;
use crate::recorder::Recorder;
use crate::{control, settings};

/// The values of a function's private note.
const IS_SKIPPED: usize = 0;
/// 0 until the function has been judged.
const NAME_KEY: usize = 1;
const CALLS: usize = 2;
const TOTAL_NS: usize = 3;
/// Starts so far in the upper half, and open calls that were not printed in the lower.
const PRINTING: usize = 4;

#[derive(Default)]
pub struct Policy {
    watches_calls: bool,
    /// What tells this thread's printed lines from the others'.
    number: u32,
    /// The groups that the daemon measures.
    pub measured: GroupSet,
    /// The thread's allocations so far, and their bytes.
    pub allocated: [u64; 2],
}

/// The call that is about to end.
struct Ending {
    key: u64,
    duration_ns: u64,
}

impl Recorder {
    /// Sets up a new recorder.
    pub fn adopt_policy(&mut self, welcome: &Welcome) {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        let (settings, number) = (settings::get(), THREADS.fetch_add(1, Relaxed));
        self.policy = Policy {
            watches_calls: settings.watch_calls(),
            number,
            measured: GroupSet::from_bits(welcome.measured as u16),
            ..Policy::default()
        };
        let registration = self.engine.backing().registration();
        let now = arch::uncounted_monotonic_time();
        registration.started_ns.store(ktau_core::clock::nanoseconds(now), Relaxed);
        registration.resets.store(control::resets(), Relaxed);
        for warning in &settings.warnings {
            self.engine.make_note(&Note::named(Topic::Warning, warning.as_bytes()));
        }
    }

    /// The thread has passed its gate, which a change of controls makes it do.
    pub fn notice(&mut self, ticket: Ticket) {
        self.engine.backing().registration().noticed.store(ticket.0, Relaxed);
        self.refresh_policy();
    }

    pub fn refresh_policy(&mut self) {
        let holds = self.engine.has_skipped_calls()
            || self.policy.watches_calls
            || !self.is_recording()
            || self.is_reset_due();
        self.set_diverted(Reason::Policy, holds);
    }

    /// Neither paused nor switched off.
    pub fn is_recording(&self) -> bool {
        control::is_enabled() && !self.engine.is_paused()
    }

    fn is_reset_due(&self) -> bool {
        self.engine.backing().registration().resets.load(Relaxed) != control::resets()
    }

    /// Call when everything up to now has been charged.
    pub fn reset_if_due(&mut self) {
        if self.is_reset_due() {
            self.engine.backing().registration().resets.store(control::resets(), Relaxed);
            self.tell_trace(Sense::Control(Control::Reset), 0);
            self.own_work(Engine::reset);
            self.refresh_policy();
        }
    }

    /// Opens the call as a skipped one, if it is not to be recorded. That reads no clock.
    pub fn skips(&mut self, site: &Site) -> bool {
        if site.name.is_empty() {
            self.refuse(b"", "has an empty name, and is not recorded");
        } else if !self.policy.watches_calls && self.is_recording() {
            return false;
        }
        let Some(note) = self.note(&Note::about(Topic::Private, site.key)) else { return false };
        let values = self.engine.note_values(note);
        if values[NAME_KEY] == 0 {
            values[NAME_KEY] = Site::named(site.name).key;
            values[IS_SKIPPED] =
                (site.name.is_empty() || !settings::get().selection.admits(site)).into();
        }
        let (is_skipped, name_key) = (values[IS_SKIPPED] != 0, values[NAME_KEY]);
        if !is_skipped && self.is_recording() {
            return false;
        }
        let skipped = self.engine.try_skip(site.key, name_key)
            || self.own_work(|engine| {
                engine.make_room_to_skip();
                engine.try_skip(site.key, name_key)
            });
        self.set_diverted(Reason::Policy, true);
        skipped
    }

    /// Call when `site` has been entered.
    pub fn after_start(&mut self, site: &Site) {
        let limit = if self.policy.watches_calls { settings::get().printed_calls } else { 0 };
        let Some(values) = (limit > 0).then(|| self.private_values(site.key)).flatten() else {
            return;
        };
        let starts = values[PRINTING] >> 32;
        if starts >= limit.min(u32::MAX.into()) {
            return values[PRINTING] += 1;
        }
        values[PRINTING] += 1 << 32;
        let ending = if starts + 1 == limit { "  (its last call to be printed)" } else { "" };
        let number = self.policy.number;
        self.own_work(|engine| {
            let depth = engine.depth(live::DEPTH_LIMIT);
            Line::new(number, depth, '>', site.name).print(format_args!("{ending}"));
        });
    }

    /// Call when `stop` is about to be obeyed.
    pub fn before_stop(&mut self, stop: Stop) {
        if !self.policy.watches_calls {
            return;
        }
        let Some(Ending { key, duration_ns }) = self.ending(stop) else { return };
        let Some(values) = self.private_values(key) else { return };
        let settings = settings::get();
        values[CALLS] += 1;
        values[TOTAL_NS] = values[TOTAL_NS].saturating_add(duration_ns);
        let throttles = settings.would_throttle(values[CALLS], values[TOTAL_NS]);
        values[IS_SKIPPED] |= u64::from(throttles);
        if values[PRINTING] as u32 > 0 {
            values[PRINTING] -= 1;
        } else if settings.printed_calls > 0 {
            let number = self.policy.number;
            self.own_work(|engine| {
                let name = engine.innermost_region().map_or(&[][..], |(site, _)| site.name);
                let (whole, part) = (duration_ns / 1000, duration_ns % 1000);
                Line::new(number, engine.depth(live::DEPTH_LIMIT), '<', name)
                    .print(format_args!("  {whole}.{part:03} us"));
            });
        }
        if throttles {
            self.engine.mark(key, flag::THROTTLED);
        }
    }

    fn ending(&self, stop: Stop) -> Option<Ending> {
        let (site, _) = self.engine.innermost_region()?;
        let is_meant = match stop {
            Stop::Key(key) => site.key == key,
            Stop::Name(name) => site.name == name,
            Stop::Innermost => true,
        };
        is_meant.then(|| Ending { key: site.key, duration_ns: self.engine.innermost_ns() })
    }

    fn private_values(&mut self, key: u64) -> Option<&mut Values> {
        let note = self.engine.find_note(&Note::about(Topic::Private, key))?;
        Some(self.engine.note_values(note))
    }

    /// Finds a note, or makes it as ktau's own work.
    pub fn note(&mut self, note: &Note) -> Option<NoteId> {
        self.engine.find_note(note).or_else(|| self.own_work(|engine| engine.make_note(note)))
    }
}

/// Enters a site from a caller that has not called it before.
pub fn enter_new_path(engine: &mut Engine<Memory>, site: &Site) {
    if str::from_utf8(site.name).is_err() {
        engine.warn(site.name, "has a name that is not UTF-8: it is recorded with escapes");
    }
    let separate = if settings::get().separates_sites { flag::SEPARATE } else { 0 };
    engine.enter(&Site { flags: site.flags | separate, ..*site });
}
