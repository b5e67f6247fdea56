//! Pairs a thread's probe hits into calls, by stack pointer, and drives its engine with them.
//!
//! The stack pointer is the same at a function's entry and at each of its ways out. So an open call
//! below the stack pointer of a hit has been left by an exception, a `longjmp` or a switch of stacks.

mod linked;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use ktau_common::message::Streamed;
use ktau_common::task::Handle;
use ktau_core::Kind;
use ktau_core::engine::site::flag;
use ktau_core::engine::{Engine, Harvest, Heap, Site, Standing, Stop};
use ktau_core::losses::PROBE_EXITS_UNPAIRED;
use ktau_core::trace::ring::Sense;

use self::linked::ClientTree;
use crate::probes::catalog::{Action, Catalog, Cookie, Errand, RegionId, SharedCatalog};

/// TAU's rule: past this many calls, a function that averages less than this is switched off.
const HOT_CALLS: u64 = 100_000;
const HOT_MEAN_NS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Probe(RegionId),
    /// A client's region, inside so many others.
    Linked {
        level: usize,
    },
}

#[derive(Clone, Copy)]
struct Call {
    origin: Origin,
    stack_pointer: u64,
    /// Static probes and linked regions can be anywhere, so their stack pointers prove nothing.
    is_static: bool,
    /// Without the track's `preempted_ns`.
    entered_ns: u64,
}

struct Track {
    engine: Engine<Heap>,
    /// When the engine's time began, on the kernel's clock.
    origin_ns: u64,
    calls: Vec<Call>,
    /// Without any, the thread's tree is its client's alone.
    has_probed_calls: bool,
    /// The keys of the regions that are open in its client.
    regions: Vec<u64>,
    in_own_work: bool,
    own_work_ended_ns: u64,
    /// A busy machine must not make a tiny function look long.
    preempted_ns: u64,
    /// The last hit and its stack pointer, unless a double of it has been dropped already.
    last_hit: Option<(Cookie, u64)>,
    /// Where the engine has stood since the trace last asked.
    steps: Vec<(Standing, Sense)>,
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
    clients: HashMap<Handle, ClientTree>,
    slowest: u32,
    /// A child process starts with all that its parent had.
    includes: bool,
    exits_unpaired: u64,
    nodes_unknown: u64,
}

impl Probed {
    pub fn new(shared: SharedCatalog, slowest: u32, includes: bool) -> Self {
        Self {
            shared,
            catalog: Catalog::default(),
            heat: Vec::new(),
            tracks: HashMap::new(),
            clients: HashMap::new(),
            slowest,
            includes,
            exits_unpaired: 0,
            nodes_unknown: 0,
        }
    }

    /// A forked child has begun already, in its parent's stream.
    pub fn begin(&mut self, handle: Handle, origin_ns: u64) {
        if !self.tracks.contains_key(&handle)
            && let Some(engine) = Engine::new(Heap::default(), self.slowest)
        {
            self.tracks.insert(handle, Track::new(engine, origin_ns));
        }
    }

    pub fn enrol(&mut self, handle: Handle, arena: Arc<File>) {
        self.clients.insert(handle, ClientTree::new(arena));
    }

    pub fn end(&mut self, handle: Handle) {
        self.tracks.remove(&handle);
        self.clients.remove(&handle);
    }

    pub fn losses(&self) -> [(&'static str, u64); 2] {
        [(PROBE_EXITS_UNPAIRED, self.exits_unpaired), (Harvest::DAMAGED, self.nodes_unknown)]
    }

    /// The thread's records so far, for [`Harvest::read`], if it has made a probed call.
    pub fn records(&mut self, handle: Handle) -> Option<Vec<u8>> {
        let track = self.tracks.get_mut(&handle).filter(|track| track.has_probed_calls)?;
        let regions = self.catalog.regions.iter().zip(&self.heat);
        for (_, heat) in regions.filter(|(region, _)| region.is_throttled) {
            track.engine.mark(heat.key, flag::THROTTLED);
        }
        Some(track.engine.bytes().to_vec())
    }

    /// Hands over each place where the last record has made the thread's engine stand, with the
    /// engine's origin and its memory.
    pub fn take_steps(
        &mut self,
        handle: Handle,
        mut visit: impl FnMut((Standing, Sense), u64, &[u8]),
    ) {
        if let Some(Track { steps, origin_ns, engine, .. }) = self.tracks.get_mut(&handle) {
            steps.drain(..).for_each(|step| visit(step, *origin_ns, engine.bytes()));
        }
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
        track.steps.clear();
        let now_ns = record.time_ns.saturating_sub(track.origin_ns);
        match (record.key, record.values) {
            (Streamed::PROBE, [cookie, stack_pointer, flags]) => {
                self.hit(record.handle, now_ns, Cookie::decode(cookie), stack_pointer, flags)
            }
            (Streamed::LEFT, [stack_pointer, ..]) => {
                track.unwind_below(now_ns, stack_pointer.saturating_add(1))
            }
            (Streamed::STAND, [node, ..]) => {
                let client = self.clients.get_mut(&record.handle);
                match client.and_then(|client| client.path_to(node as u32)) {
                    Some(path) => {
                        track.set_own_work(now_ns, track.in_own_work);
                        track.follow_client(now_ns, &path);
                    }
                    None => self.nodes_unknown += 1,
                }
            }
            (Streamed::OWN_WORK, [begins, ..]) => track.set_own_work(now_ns, begins == 1),
            (Streamed::EXEC, _) => {
                track.set_own_work(now_ns, false);
                track.regions.clear();
                track.engine.advance(now_ns);
                track.calls.drain(..).for_each(|_| track.engine.leave(Stop::Innermost));
                track.step(Sense::Boundary);
            }
            (key, _) if key.kind().is_some() => {
                let reading = record.reading();
                if key.is(Kind::Preempted) {
                    track.preempted_ns += reading.exclusive_ns;
                }
                if track.in_own_work {
                    track.engine.as_own_work(|engine| engine.charge(key, reading));
                } else {
                    track.engine.charge(key, reading);
                }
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
        let steps = vec![(engine.standing(), Sense::Boundary)];
        let is_probed = |call: &Call| matches!(call.origin, Origin::Probe(_));
        let has_probed_calls =
            self.includes && parent.has_probed_calls || calls.iter().any(is_probed);
        let (regions, fresh) = (parent.regions.clone(), Track::new(engine, origin_ns));
        self.tracks.insert(
            record.values[0] as Handle,
            Track { calls, has_probed_calls, regions, steps, ..fresh },
        );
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
        track.set_own_work(now_ns, false);
        track.unwind_below(now_ns, stack_pointer);
        let running_ns = now_ns.saturating_sub(track.preempted_ns);

        let mut has_cooled = false;
        for &(region, action) in point {
            let described = &mut self.catalog.regions[region as usize];
            let origin = Origin::Probe(region);
            let is_static = matches!(action, Action::Start | Action::End);
            let open = track
                .calls
                .iter()
                .rposition(|call| call.origin == origin || !is_static && !call.is_static);
            let open =
                open.filter(|&open| is_static || track.calls[open].stack_pointer == stack_pointer);
            let own = open.filter(|&open| track.calls[open].origin == origin);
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
                        let call =
                            Call { origin, stack_pointer, is_static, entered_ns: running_ns };
                        track.enter(now_ns, call, self.heat[region as usize].key, || {
                            site(&described.name)
                        });
                        track.has_probed_calls = true;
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
                    heat.total_ns += running_ns.saturating_sub(track.calls[own].entered_ns);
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
    fn new(engine: Engine<Heap>, origin_ns: u64) -> Self {
        Self {
            engine,
            origin_ns,
            calls: Vec::new(),
            has_probed_calls: false,
            regions: Vec::new(),
            in_own_work: false,
            own_work_ended_ns: 0,
            preempted_ns: 0,
            last_hit: None,
            steps: Vec::new(),
        }
    }

    fn enter<'a>(&mut self, now_ns: u64, call: Call, key: u64, site: impl FnOnce() -> Site<'a>) {
        // A second boundary at one instant would hide the gap before the first.
        if now_ns != self.own_work_ended_ns {
            self.engine.advance(now_ns);
        }
        if !self.engine.try_enter(key) {
            self.engine.enter(&site());
        }
        self.calls.push(call);
        self.step(Sense::Boundary);
    }

    fn step(&mut self, sense: Sense) {
        self.steps.push((self.engine.standing(), sense));
    }

    /// Ends the call at `depth`, after those that were left open inside it.
    fn leave(&mut self, now_ns: u64, depth: usize, key: u64) {
        self.unwind_to(now_ns, depth + 1);
        self.engine.advance(now_ns);
        if !self.engine.try_leave(key) {
            self.engine.leave(Stop::Innermost);
        }
        self.calls.pop();
        self.step(Sense::Boundary);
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
            self.step(Sense::Boundary);
        }
    }
}

fn site(name: &str) -> Site<'_> {
    Site { flags: flag::PROBED, ..Site::named(name.as_bytes()) }
}
