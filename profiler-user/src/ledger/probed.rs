//! Pairs a thread's probe hits into calls, by stack pointer, and drives its engine with them.
//!
//! The stack pointer is the same at a function's entry and at each of its ways out. So an open call
//! below the stack pointer of a hit has been left by an exception, a `longjmp` or a switch of stacks.

use std::collections::HashMap;

use ktau_common::message::Streamed;
use ktau_common::slot::Reading;
use ktau_common::task::Handle;
use ktau_core::engine::site::flag;
use ktau_core::engine::{Engine, Heap, Site, Stop};

use crate::probes::catalog::{Action, Catalog, Cookie, Errand, RegionId, SharedCatalog};

/// TAU's rule: past this many calls, a function that averages less than this is switched off.
const HOT_CALLS: u64 = 100_000;
const HOT_MEAN_NS: u64 = 10_000;

pub const EXITS_UNPAIRED: &str = "probe_exits_unpaired";

#[derive(Clone, Copy)]
struct Call {
    region: RegionId,
    stack_pointer: u64,
    /// Static probes can be anywhere in their functions, so their stack pointers prove nothing.
    is_static: bool,
    entered_ns: u64,
}

struct Track {
    engine: Engine<Heap>,
    /// When the engine's time began, on the kernel's clock.
    origin_ns: u64,
    calls: Vec<Call>,
    /// The last hit and its stack pointer, unless a double of it has been dropped already.
    last_hit: Option<(Cookie, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Heat {
    key: u64,
    calls: u64,
    total_ns: u64,
}

/// All the probed threads of a session.
pub struct Probed {
    shared: SharedCatalog,
    /// A copy, renewed when a hit is not in it.
    catalog: Catalog,
    heat: Vec<Heat>,
    tracks: HashMap<Handle, Track>,
    slowest: u32,
    /// A child process starts with all that its parent had.
    includes: bool,
    pub exits_unpaired: u64,
}

impl Probed {
    pub fn new(shared: SharedCatalog, slowest: u32, includes: bool) -> Self {
        Self {
            shared,
            catalog: Catalog::default(),
            heat: Vec::new(),
            tracks: HashMap::new(),
            slowest,
            includes,
            exits_unpaired: 0,
        }
    }

    /// A forked child has begun already, in its parent's stream.
    pub fn begin(&mut self, handle: Handle, origin_ns: u64) {
        if !self.tracks.contains_key(&handle)
            && let Some(engine) = Engine::new(Heap::default(), self.slowest)
        {
            self.tracks
                .insert(handle, Track { engine, origin_ns, calls: Vec::new(), last_hit: None });
        }
    }

    pub fn end(&mut self, handle: Handle) {
        self.tracks.remove(&handle);
    }

    /// The thread's records so far, for `Harvest::read`.
    pub fn records(&mut self, handle: Handle) -> Option<&[u8]> {
        let track = self.tracks.get_mut(&handle)?;
        let regions = self.catalog.regions.iter().zip(&self.heat);
        for (_, heat) in regions.filter(|(region, _)| region.is_throttled) {
            track.engine.mark(heat.key, flag::THROTTLED);
        }
        Some(track.engine.bytes())
    }

    pub fn take(&mut self, record: &Streamed) {
        if record.key == Streamed::FORK {
            return self.fork(record);
        }
        if record.key == Streamed::PROBE
            && Cookie::decode(record.values[0]).point as usize >= self.catalog.points.len()
        {
            self.renew_catalog();
        }
        let Some(track) = self.tracks.get_mut(&record.handle) else { return };
        let now_ns = record.time_ns.saturating_sub(track.origin_ns);
        match (record.key, record.values) {
            (Streamed::PROBE, [cookie, stack_pointer, flags]) => {
                self.hit(record.handle, now_ns, Cookie::decode(cookie), stack_pointer, flags)
            }
            (Streamed::LEFT, [stack_pointer, ..]) => {
                track.unwind_below(now_ns, stack_pointer.saturating_add(1))
            }
            (Streamed::EXEC, _) => {
                track.engine.advance(now_ns);
                track.calls.drain(..).for_each(|_| track.engine.leave(Stop::Innermost));
            }
            (key, [time_ns, exclusive_ns, _]) if key.kind().is_some() => {
                track.engine.charge(key, Reading { calls: 1, time_ns, exclusive_ns });
                if track.engine.needs_tidying() {
                    track.engine.tidy();
                }
            }
            _ => {}
        }
    }

    fn renew_catalog(&mut self) {
        self.catalog = self.shared.lock().clone();
        let new = self.catalog.regions.iter().skip(self.heat.len());
        self.heat.extend(new.map(|region| Heat { key: site(&region.name).key, ..Heat::default() }));
    }

    fn fork(&mut self, record: &Streamed) {
        let (Some(parent), Some(mut engine)) =
            (self.tracks.get_mut(&record.handle), Engine::new(Heap::default(), self.slowest))
        else {
            return;
        };
        let (mut origin_ns, mut calls) = (record.time_ns, parent.calls.clone());
        if self.includes {
            origin_ns = parent.origin_ns;
            engine.continue_from(&parent.engine.frozen(parent.engine.bytes()));
        } else {
            engine.restart_calls_of(&parent.engine);
            calls.iter_mut().for_each(|call| call.entered_ns = 0);
        }
        self.tracks
            .insert(record.values[0] as Handle, Track { engine, origin_ns, calls, last_hit: None });
    }

    fn hit(&mut self, handle: Handle, now_ns: u64, cookie: Cookie, stack_pointer: u64, flags: u64) {
        let (Some(track), Some(point)) =
            (self.tracks.get_mut(&handle), self.catalog.points.get(cookie.point as usize))
        else {
            return;
        };
        // While one batch of probes replaces another, each trap is reported by both.
        let last = track.last_hit.take();
        if last.is_some_and(|(last, at)| {
            last.point == cookie.point && last.link != cookie.link && at == stack_pointer
        }) {
            return;
        }
        track.last_hit = Some((cookie, stack_pointer));
        track.unwind_below(now_ns, stack_pointer);

        let mut has_cooled = false;
        for &(region, action) in point {
            let described = &mut self.catalog.regions[region as usize];
            let is_static = matches!(action, Action::Start | Action::End);
            let open = track
                .calls
                .iter()
                .rposition(|call| call.region == region || !is_static && !call.is_static);
            let open =
                open.filter(|&open| is_static || track.calls[open].stack_pointer == stack_pointer);
            let own = open.filter(|&open| track.calls[open].region == region);
            match action {
                Action::Enter { loops: true } if own.is_some() => {}
                Action::Enter { .. } | Action::Start => {
                    // A static region that starts again deeper in the stack is a nested one.
                    if let Some(abandoned) =
                        open.filter(|&open| track.calls[open].stack_pointer <= stack_pointer)
                    {
                        track.unwind_to(now_ns, abandoned);
                    }
                    if !described.is_throttled {
                        let call = Call { region, stack_pointer, is_static, entered_ns: now_ns };
                        track.enter(call, self.heat[region as usize].key, &described.name);
                    }
                }
                Action::Leave(Some(condition)) if !condition.holds(flags) => {}
                Action::Leave(_) | Action::End => {
                    let Some(own) = own else {
                        // Functions may share a way out, and only one of them is the one that leaves.
                        let is_shared = point.iter().any(|&(other, _)| other != region);
                        self.exits_unpaired += u64::from(!described.is_throttled && !is_shared);
                        continue;
                    };
                    let heat = &mut self.heat[region as usize];
                    heat.total_ns += now_ns.saturating_sub(track.calls[own].entered_ns);
                    heat.calls += 1;
                    track.leave(now_ns, own, heat.key);
                    if heat.calls > HOT_CALLS
                        && heat.total_ns < heat.calls * HOT_MEAN_NS
                        && !self.shared.keeps_hot
                        && !described.is_throttled
                    {
                        described.is_throttled = true;
                        self.shared.lock().regions[region as usize].is_throttled = true;
                        has_cooled = true;
                    }
                }
            }
        }
        if has_cooled {
            let _ = self.shared.errands.send(Errand::Throttle);
        }
    }
}

impl Track {
    fn enter(&mut self, call: Call, key: u64, name: &str) {
        self.engine.advance(call.entered_ns);
        if !self.engine.try_enter(key) {
            self.engine.enter(&site(name));
        }
        self.calls.push(call);
    }

    /// Ends the call at `depth`, after those that were left open inside it.
    fn leave(&mut self, now_ns: u64, depth: usize, key: u64) {
        self.unwind_to(now_ns, depth + 1);
        self.engine.advance(now_ns);
        if !self.engine.try_leave(key) {
            self.engine.leave(Stop::Innermost);
        }
        self.calls.pop();
    }

    /// Ends the functions' calls whose stack pointer is below this one.
    fn unwind_below(&mut self, now_ns: u64, stack_pointer: u64) {
        let inner = self.calls.iter().enumerate().rev().filter(|(_, call)| !call.is_static);
        if let Some((depth, _)) =
            inner.take_while(|(_, call)| call.stack_pointer < stack_pointer).last()
        {
            self.unwind_to(now_ns, depth);
        }
    }

    /// Leaves `depth` calls open. The others end now, though they were left some time before.
    fn unwind_to(&mut self, now_ns: u64, depth: usize) {
        if depth < self.calls.len() {
            self.engine.advance(now_ns);
            self.calls.drain(depth..).for_each(|_| self.engine.unwind());
        }
    }
}

fn site(name: &str) -> Site<'_> {
    Site { flags: flag::PROBED, ..Site::named(name.as_bytes()) }
}
