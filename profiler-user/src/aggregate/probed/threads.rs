//! The streams of all threads of a session with probes.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use ktau_common::id::Handle;
use ktau_common::message::{StreamEvent, StreamRecord};
use ktau_core::driver::{CallEvent, Control, Driver, Throttle};
use ktau_core::engine::Heap;
use ktau_core::engine::site::flag;
use ktau_core::model::losses::{Loss, Losses};
use ktau_core::model::profile::{Function, Run};
use ktau_core::text;

use super::calls::Calls;
use super::linked::ClientTree;
use super::lookahead::Lookahead;
use super::regions::Regions;
use super::step::{Hit, Step, StepKind};
use crate::model::catalog::{Action, Cookie, SharedCatalog};

/// How many steps may wait for the ends of static regions, over all threads: about 100 MB. Past
/// that, an open region is taken to have an end.
const MAX_WAITING_STEPS: usize = 1 << 20;

/// Takes each thread's call events, with their times on the kernel's clock.
pub type Sink<'a> = &'a mut dyn FnMut(Handle, CallEvent, u64);

struct ProbedThread {
    calls: Calls,
    waiting: Lookahead<Step>,
    /// The last hit and its stack pointer, unless a duplicate of it has been dropped already.
    last_hit: Option<(Cookie, u64)>,
}

pub struct ProbedThreads {
    regions: Regions,
    threads: HashMap<Handle, ProbedThread>,
    clients: HashMap<Handle, ClientTree>,
    waiting_steps: usize,
    slowest: u32,
    children_inherit: bool,
    pub losses: Losses,
}

impl ProbedThreads {
    /// `children_inherit` says that a child process starts with all that its parent had.
    pub fn new(catalog: SharedCatalog, run: &Run, children_inherit: bool) -> Self {
        let throttle = (!catalog.keeps_hot).then(Throttle::default);
        let trap_ns = run.calibration.map_or(0, |calibration| calibration.trap_ps / 1000);
        Self {
            regions: Regions::new(catalog, throttle, trap_ns),
            threads: HashMap::new(),
            clients: HashMap::new(),
            waiting_steps: 0,
            slowest: run.slowest,
            children_inherit,
            losses: Losses::from([(Loss::ProbeExitsUnpaired, 0), (Loss::ProbesPlacedLate, 0)]),
        }
    }

    /// A forked child has begun already, in its parent's stream.
    pub fn begin(&mut self, handle: Handle, origin_ns: u64) {
        if !self.threads.contains_key(&handle) {
            self.insert(handle, Calls::new(origin_ns, self.slowest));
        }
    }

    /// The thread's client announces nodes of this memory from now on.
    pub fn has_regions(&self) -> bool {
        !self.regions.is_empty()
    }

    pub fn register(&mut self, handle: Handle, arena: Arc<File>) {
        self.clients.insert(handle, ClientTree::new(arena));
    }

    pub fn take(&mut self, record: &StreamRecord, sink: Sink) {
        let (handle, time_ns) = (record.task, record.time_ns);
        if let StreamEvent::Fork { child } = record.event {
            return self.fork(handle, child, time_ns, sink);
        }
        let Some(kind) = self.step_of(handle, record.event) else { return };
        let Some(thread) = self.threads.get_mut(&handle) else { return };
        let is_exec = matches!(kind, StepKind::Exec);
        thread.waiting.push(Step { time_ns, kind });
        self.waiting_steps += 1;
        if is_exec || self.waiting_steps > MAX_WAITING_STEPS {
            self.flush(handle, sink);
        } else {
            self.release(handle, sink);
        }
    }

    /// Stops waiting for the ends of the thread's open regions.
    pub fn flush(&mut self, handle: Handle, sink: Sink) {
        if let Some(thread) = self.threads.get_mut(&handle) {
            thread.waiting.decide_all(|region| self.regions.is_throttled(region));
            self.release(handle, sink);
        }
    }

    /// Flush it first.
    pub fn remove(&mut self, handle: Handle) {
        self.threads.remove(&handle);
        self.clients.remove(&handle);
    }

    /// A copy of the thread's driver as if the thread ended now, if it has made a probed call.
    pub fn driver_of(&self, handle: Handle) -> Option<Driver<Heap>> {
        let thread = self.threads.get(&handle)?;
        let (mut calls, mut waiting) = (thread.calls.clone(), thread.waiting.clone());
        waiting.decide_all(|region| self.regions.is_throttled(region));
        while let Some(step) = waiting.pop() {
            calls.take(step, &self.regions, &mut |_, _| {});
        }
        let mut driver = calls.into_driver()?;
        for (site, _) in self.regions.throttled() {
            driver.engine_mut().mark(site.key, flag::THROTTLED);
        }
        Some(driver)
    }

    /// Says of each throttled function since when it is, counted from `started_ns`.
    pub fn date_throttling(&self, functions: &mut [Function], started_ns: u64) {
        for function in functions.iter_mut().filter(|it| it.probed && it.throttled) {
            let mut throttled = self.regions.throttled();
            let found = throttled.find(|(site, _)| text::from_bytes(&site.name) == function.name);
            function.throttled_at_ns = found.map(|(_, at_ns)| at_ns.saturating_sub(started_ns));
        }
    }

    fn insert(&mut self, handle: Handle, calls: Option<Calls>) {
        let thread = |calls| ProbedThread { calls, waiting: Lookahead::default(), last_hit: None };
        self.threads.extend(calls.map(|calls| (handle, thread(calls))));
    }

    fn fork(&mut self, parent: Handle, child: Handle, time_ns: u64, sink: Sink) {
        // The child starts from where its parent is, and cannot wait for what the parent does next.
        self.flush(parent, sink);
        let Some(parent) = self.threads.get(&parent) else { return };
        let calls = if self.children_inherit {
            Some(parent.calls.with_past())
        } else {
            parent
                .calls
                .without_past(time_ns, self.slowest, &mut |event, at| sink(child, event, at))
        };
        self.insert(child, calls);
    }

    fn step_of(&mut self, handle: Handle, event: StreamEvent) -> Option<StepKind> {
        Some(match event {
            StreamEvent::ProbeHit { cookie, stack_pointer, cpu_flags } => {
                let cookie = Cookie::decode(cookie);
                self.regions.learn(cookie.point);
                let thread = self.threads.get_mut(&handle)?;
                let hit = Hit { point: cookie.point, stack_pointer, cpu_flags };
                thread.note_hit(cookie, hit, &self.regions).then_some(StepKind::Hit(hit))?
            }
            StreamEvent::ClientAtNode { node, controls } => {
                let client = self.clients.get_mut(&handle);
                let Some(regions) = client.and_then(|client| client.path_to(node)) else {
                    self.losses.add(Loss::ClientRecordsDamaged, 1);
                    return None;
                };
                StepKind::Linked { regions, control: Control::from_number(controls) }
            }
            StreamEvent::Unwound { stack_pointer } => StepKind::Unwound { stack_pointer },
            StreamEvent::SlowPathBegan => StepKind::OwnWorkBegins,
            StreamEvent::SlowPathEnded => StepKind::OwnWorkEnds,
            StreamEvent::Exec => StepKind::Exec,
            other => other.slot_update().map(|it| StepKind::Kernel(it.key, it.reading))?,
        })
    }

    fn release(&mut self, handle: Handle, sink: Sink) {
        let Some(thread) = self.threads.get_mut(&handle) else { return };
        while let Some(step) = thread.waiting.pop() {
            self.waiting_steps -= 1;
            let now_ns = step.event.time_ns;
            let sink = &mut |event: CallEvent, at_ns| sink(handle, event, at_ns);
            let findings = thread.calls.take(step, &self.regions, sink);
            for (region, duration_ns) in findings.finished {
                self.regions.count_call(region, duration_ns, now_ns);
            }
            if findings.exits_unpaired > 0 {
                self.losses.add(Loss::ProbeExitsUnpaired, findings.exits_unpaired);
            }
        }
    }
}

impl ProbedThread {
    /// Tells the look-ahead of the static regions that start and end at `hit`. False for a
    /// duplicate: while one batch of probes replaces another, each trap is reported by both.
    fn note_hit(&mut self, cookie: Cookie, hit: Hit, regions: &Regions) -> bool {
        let is_duplicate = |(last, stack_pointer): (Cookie, u64)| {
            last.point == hit.point
                && last.link != cookie.link
                && stack_pointer == hit.stack_pointer
        };
        if self.last_hit.take().is_some_and(is_duplicate) {
            return false;
        }
        self.last_hit = Some((cookie, hit.stack_pointer));
        for &(region, action) in regions.actions(hit.point) {
            match action {
                Action::Start if !regions.is_throttled(region) => {
                    self.waiting.start(region, hit.stack_pointer);
                }
                Action::End => self.waiting.end(region),
                _ => {}
            }
        }
        true
    }
}
