//! Charges time and kernel events to the innermost open call, or to no call.

use std::hint::cold_path;
use std::mem::offset_of;

use ktau_common::slot::{EVENT_COUNTERS, EventCounter, Reading};

use super::arena::Backing;
use super::charge_log::add;
use super::layout::{EventSumRecord, Head, NodeRecord, OWN_WORK, Offset, SeenCounter};
use super::state::Engine;
use crate::Key;

/// Charges one node, and can neither enter nor leave.
pub struct Charger<'a, B> {
    engine: &'a mut Engine<B>,
    node: Offset,
}

impl<B: Backing> Charger<'_, B> {
    #[inline(always)]
    pub fn charge(&mut self, key: Key, reading: Reading) {
        let sum = self.event_sum_for(key);
        self.charge_to(sum, key, reading);
    }

    /// Charges what an event counter of the [followed](Engine::follow_empty_slot) slot has gained.
    #[inline(always)]
    pub fn charge_counter(&mut self, index: usize, counter: &EventCounter) {
        let Some(place) = self.engine.seen_place(index) else { return };
        // SAFETY: there is room for the counter.
        let SeenCounter { reading: before, sum, .. } =
            *unsafe { self.engine.arena.get_unchecked(place) };
        if counter.calls() == before.calls {
            return;
        }
        let (key, now) = (counter.key(), counter.read());
        // SAFETY: only an event sum is stored there, below.
        let sum = if sum != 0
            && unsafe { self.engine.arena.get_unchecked::<Head>(sum) }.owner == self.node
        {
            Some(sum)
        } else {
            cold_path();
            self.event_sum_for(key)
        };
        // SAFETY: as above.
        *unsafe { self.engine.arena.at_unchecked(place) } =
            SeenCounter { reading: now, sum: sum.unwrap_or(0), _padding: 0 };
        let gain = Reading {
            calls: now.calls.wrapping_sub(before.calls),
            time_ns: now.time_ns.wrapping_sub(before.time_ns),
            exclusive_ns: now.exclusive_ns.wrapping_sub(before.exclusive_ns),
        };
        self.charge_to(sum, key, gain);
    }

    /// Charges the time up to `now_ns` that no kernel event took, and makes it a boundary. A clock
    /// that lags the kernel's a little cannot make that time negative.
    #[inline(always)]
    pub fn advance(&mut self, now_ns: u64) {
        let Engine { arena, at } = self.engine;
        let now_ns = now_ns.max(at.charged_ns);
        // SAFETY: a charger is made for a node.
        let node = unsafe { arena.at_unchecked::<NodeRecord>(self.node) };
        node.user_ns = node.user_ns.wrapping_add(now_ns - at.charged_ns);
        at.charged_ns = now_ns;
        let boundary_ns = now_ns.wrapping_sub(at.cut_ns);
        at.gap_ns = boundary_ns.wrapping_sub(at.boundary_ns);
        at.boundary_ns = boundary_ns;
    }

    #[inline(always)]
    fn event_sum_for(&mut self, key: Key) -> Option<Offset> {
        let link = self.node + offset_of!(NodeRecord, event_sums) as u32;
        // SAFETY: a charger is made for a node.
        let known = unsafe { self.engine.arena.find_unchecked(link, key.0.into()) };
        known.ok().or_else(|| self.engine.push_event_sum(self.node, key))
    }

    #[inline(always)]
    fn charge_to(&mut self, sum: Option<Offset>, key: Key, reading: Reading) {
        let Engine { arena, at } = self.engine;
        at.charged_ns = at.charged_ns.wrapping_add(reading.exclusive_ns);
        let Some(sum) = sum else { return };
        // SAFETY: both callers have it from a tree of event sums.
        add(&mut unsafe { arena.at_unchecked::<EventSumRecord>(sum) }.reading, reading);
        // The root lies before the node of own work, and all calls after it.
        if at.charge_log.is_on() && self.node > OWN_WORK && self.node != at.discarded {
            at.charge_log.append(arena, at.boundary_ns, key, reading);
        }
    }
}

impl<B: Backing> Engine<B> {
    /// For the innermost open call.
    #[inline(always)]
    pub fn charger(&mut self) -> Charger<'_, B> {
        Charger { node: self.at.current, engine: self }
    }

    #[inline(always)]
    pub fn charge(&mut self, key: Key, reading: Reading) {
        self.charger().charge(key, reading);
    }

    /// See [`Charger::advance`].
    #[inline(always)]
    pub fn advance(&mut self, now_ns: u64) {
        self.charger().advance(now_ns);
    }

    /// Whatever `work` charges and advances is ktau's own work, and part of no call.
    pub fn as_own_work(&mut self, work: impl FnOnce(&mut Charger<B>)) {
        self.outside_calls(OWN_WORK, work);
    }

    /// Whatever `work` charges and advances is discarded, as during a [pause](Engine::set_paused).
    pub fn as_paused(&mut self, work: impl FnOnce(&mut Charger<B>)) {
        self.outside_calls(self.at.discarded.max(OWN_WORK), work);
    }

    fn outside_calls(&mut self, node: Offset, work: impl FnOnce(&mut Charger<B>)) {
        let (boundary_ns, gap_ns) = (self.at.boundary_ns, self.at.gap_ns);
        work(&mut Charger { engine: self, node });
        (self.at.boundary_ns, self.at.gap_ns) = (boundary_ns, gap_ns);
        self.at.cut_ns = self.at.charged_ns.wrapping_sub(boundary_ns);
    }

    /// Prepares for [`Charger::charge_counter`], and forgets any slot that was followed before.
    pub fn follow_empty_slot(&mut self) -> Option<()> {
        if self.at.seen_len == 0 {
            self.at.seen_counters =
                self.arena.push_scratch(EVENT_COUNTERS * size_of::<SeenCounter>())?;
            self.at.seen_len = EVENT_COUNTERS as u32;
        } else {
            let seen = self.arena.slice_mut(self.at.seen_counters as usize, EVENT_COUNTERS);
            seen.fill(SeenCounter::default());
        }
        Some(())
    }

    /// An event counter as of its last charge.
    pub fn seen_counter(&self, index: usize) -> Option<Reading> {
        Some(self.arena.get::<SeenCounter>(self.seen_place(index)?).reading)
    }

    #[inline(always)]
    fn seen_place(&self, index: usize) -> Option<Offset> {
        (index < self.at.seen_len as usize)
            .then(|| self.at.seen_counters + (index * size_of::<SeenCounter>()) as Offset)
    }

    /// True if the next boundary could fault or run out of room unless [`Engine::maintain`] runs
    /// first.
    #[inline(always)]
    pub fn needs_maintenance(&self) -> bool {
        self.arena.lacks_headroom() || self.at.charge_log.is_nearly_full()
    }

    pub fn maintain(&mut self) {
        if self.at.charge_log.is_nearly_full() {
            self.compact_charge_log();
        }
        self.arena.make_headroom();
    }
}
