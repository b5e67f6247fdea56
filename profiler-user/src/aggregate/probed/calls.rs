//! Pairs one thread's probe hits and linked regions into call events.
//!
//! The stack pointer is the same at a function's entry and at each of its ways out. So an open call
//! below the stack pointer of a hit has been left by an exception, a `longjmp` or a switch of
//! stacks. Static and linked regions follow no such rule: they may begin in one function and end in
//! another, and overlap one another.

use std::sync::Arc;

use ktau_core::Kind;
use ktau_core::driver::{CallEvent, Control, Driver};
use ktau_core::engine::{Exit, Heap, OwnedSite};

use super::lookahead::Decided;
use super::regions::Regions;
use super::step::{Hit, Step, StepKind};
use crate::model::catalog::{Action, RegionId};

/// Takes a thread's call events besides its profile, each with its time on the kernel's clock.
pub type EventSink<'a> = &'a mut dyn FnMut(CallEvent, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Function(RegionId),
    Static(RegionId),
    Linked,
}

#[derive(Clone)]
struct OpenCall {
    origin: Origin,
    site: Arc<OwnedSite>,
    stack_pointer: u64,
    /// On the scale of [`Calls::running_ns`].
    entered_ns: u64,
    /// False if it began during a pause.
    is_recorded: bool,
}

/// What a step has shown besides its events.
#[derive(Default)]
pub struct Findings {
    /// The probed calls that it has ended, with their durations.
    pub finished: Vec<(RegionId, u64)>,
    pub exits_unpaired: u64,
}

#[derive(Clone)]
pub struct Calls {
    driver: Driver<Heap>,
    /// When the driver's time began, and the time of the current step, on the kernel's clock.
    origin_ns: u64,
    now_ns: u64,
    last_boundary_ns: Option<u64>,
    /// Outermost first.
    open: Vec<OpenCall>,
    has_probed_calls: bool,
    preempted_ns: u64,
}

impl Calls {
    pub fn new(origin_ns: u64, slowest: u32) -> Option<Self> {
        Some(Self {
            driver: Driver::on_heap(slowest)?,
            origin_ns,
            now_ns: origin_ns,
            last_boundary_ns: None,
            open: Vec::new(),
            has_probed_calls: false,
            preempted_ns: 0,
        })
    }

    /// For a child process that starts with all that this thread has.
    pub fn with_past(&self) -> Self {
        let mut child = self.clone();
        child.driver.engine_mut().mark_as_copy();
        child
    }

    /// For a child process that starts from nothing at `now_ns`, inside the calls that are open.
    pub fn without_past(&self, now_ns: u64, slowest: u32, sink: EventSink) -> Option<Self> {
        let mut child = Self::new(now_ns, slowest)?;
        for call in &self.open {
            let site = Arc::new(call.site.borrow().in_child().into());
            child.enter(call.origin, site, call.stack_pointer, sink);
        }
        Some(child)
    }

    /// `None` without any probed call: the thread's tree is then its client's alone.
    pub fn into_driver(self) -> Option<Driver<Heap>> {
        self.has_probed_calls.then_some(self.driver)
    }

    pub fn take(&mut self, step: Decided<Step>, regions: &Regions, sink: EventSink) -> Findings {
        let mut findings = Findings::default();
        self.now_ns = step.event.time_ns;
        match step.event.kind {
            StepKind::Kernel(key, reading) => {
                if key.is(Kind::Preempted) {
                    self.preempted_ns += reading.exclusive_ns;
                }
                self.emit(CallEvent::Kernel(key, reading), sink);
            }
            StepKind::Hit(hit) => {
                // Only a signal handler hits a probe during own work, and it may never return.
                self.end_own_work(sink);
                self.unwind_below(hit.stack_pointer, sink);
                for &(region, action) in regions.actions(hit.point) {
                    let has_end = !step.without_end.contains(&region);
                    self.act(Probe { hit, region, has_end }, action, regions, &mut findings, sink);
                }
            }
            StepKind::Unwound { stack_pointer } => {
                self.outside_own_work(sink, |calls, sink| {
                    calls.unwind_below(stack_pointer.saturating_add(1), sink);
                });
            }
            StepKind::Linked { regions, control } => self.outside_own_work(sink, |calls, sink| {
                calls.follow_client(&regions, sink);
                if let Some(control) = control {
                    calls.emit_at_boundary(CallEvent::Control(control), sink);
                }
            }),
            StepKind::OwnWorkBegins => {
                self.end_own_work(sink);
                self.emit_at_boundary(CallEvent::OwnWorkBegins, sink);
            }
            StepKind::OwnWorkEnds => self.end_own_work(sink),
            StepKind::Exec => {
                self.end_own_work(sink);
                while let Some(innermost) = self.open.len().checked_sub(1) {
                    self.leave(innermost, Exit::Returned, sink);
                }
                if self.driver.engine().is_paused() {
                    self.emit_at_boundary(CallEvent::Control(Control::Resume), sink);
                }
            }
        }
        findings
    }

    fn act(
        &mut self,
        Probe { hit, region, has_end }: Probe,
        action: Action,
        regions: &Regions,
        findings: &mut Findings,
        sink: EventSink,
    ) {
        let (origin, candidate) = match action {
            Action::Start | Action::End => {
                let origin = Origin::Static(region);
                (origin, self.open.iter().rposition(|call| call.origin == origin))
            }
            Action::Enter { .. } | Action::Leave(_) => {
                let innermost = self.innermost_function();
                let in_this_frame = |&at: &usize| self.open[at].stack_pointer == hit.stack_pointer;
                (Origin::Function(region), innermost.filter(in_this_frame))
            }
        };
        let own = candidate.filter(|&depth| self.open[depth].origin == origin);
        match action {
            Action::Enter { loops: true, .. } if own.is_some() => {}
            Action::Enter { .. } | Action::Start => {
                let is_over = |&depth: &usize| self.open[depth].stack_pointer <= hit.stack_pointer;
                if let Some(abandoned) = candidate.filter(is_over) {
                    self.leave(abandoned, Exit::Unwound, sink);
                }
                if !regions.is_throttled(region) {
                    self.enter(origin, Arc::clone(regions.site(region)), hit.stack_pointer, sink);
                    if !has_end {
                        self.leave(self.open.len() - 1, Exit::Missing, sink);
                    }
                }
            }
            Action::Leave(Some(condition)) if !condition.holds(hit.cpu_flags) => {}
            Action::Leave(_) | Action::End => match own {
                Some(depth) => {
                    let duration_ns = self.running_ns().saturating_sub(self.open[depth].entered_ns);
                    findings.finished.push((region, duration_ns));
                    self.leave(depth, Exit::Returned, sink);
                }
                // Regions may share a way out, and only one of them is the one that leaves.
                None if is_shared(hit, region, regions) => {}
                None => findings.exits_unpaired += u64::from(!regions.is_throttled(region)),
            },
        }
    }

    /// Leaves and enters linked regions until `regions` are the open ones.
    fn follow_client(&mut self, regions: &[Arc<OwnedSite>], sink: EventSink) {
        let is_linked = |&depth: &usize| self.open[depth].origin == Origin::Linked;
        let depths: Vec<usize> = (0..self.open.len()).filter(is_linked).collect();
        let pairs = depths.iter().zip(regions);
        let kept =
            pairs.take_while(|&(&depth, site)| self.open[depth].site.key == site.key).count();
        for &depth in depths[kept..].iter().rev() {
            self.leave(depth, Exit::Returned, sink);
        }
        for site in &regions[kept..] {
            self.enter(Origin::Linked, Arc::clone(site), 0, sink);
        }
    }

    /// Ends the functions' calls whose stack pointer is below this one. They end now, though they
    /// were left some time before.
    fn unwind_below(&mut self, stack_pointer: u64, sink: EventSink) {
        while let Some(depth) = self.innermost_function()
            && self.open[depth].stack_pointer < stack_pointer
        {
            self.leave(depth, Exit::Unwound, sink);
        }
    }

    fn innermost_function(&self) -> Option<usize> {
        self.open.iter().rposition(|call| matches!(call.origin, Origin::Function(_)))
    }

    fn enter(&mut self, origin: Origin, site: Arc<OwnedSite>, stack_pointer: u64, sink: EventSink) {
        let is_recorded = !self.driver.engine().is_paused();
        if is_recorded {
            self.emit_at_boundary(CallEvent::Enter(&site.borrow()), sink);
            self.has_probed_calls |= origin != Origin::Linked;
        }
        let entered_ns = self.running_ns();
        self.open.push(OpenCall { origin, site, stack_pointer, entered_ns, is_recorded });
    }

    /// Ends the call at `depth`. Those inside it go on.
    fn leave(&mut self, depth: usize, exit: Exit, sink: EventSink) {
        if self.open.remove(depth).is_recorded {
            let inner = self.open[depth..].iter().filter(|call| call.is_recorded).count() as u32;
            self.emit_at_boundary(CallEvent::Leave { inner, exit }, sink);
        }
    }

    /// Calls begin and end between two pieces of own work, never inside one.
    fn outside_own_work(&mut self, sink: EventSink, work: impl FnOnce(&mut Self, EventSink)) {
        let was_in_own_work = self.driver.is_in_own_work();
        self.end_own_work(sink);
        work(self, sink);
        if was_in_own_work {
            self.emit(CallEvent::OwnWorkBegins, sink);
        }
    }

    fn end_own_work(&mut self, sink: EventSink) {
        if self.driver.is_in_own_work() {
            self.emit_at_boundary(CallEvent::OwnWorkEnds, sink);
        }
    }

    /// A clock that stops while the thread is preempted, so that a busy machine does not make a
    /// tiny function look long.
    fn running_ns(&self) -> u64 {
        self.now_ns.saturating_sub(self.preempted_ns)
    }

    fn emit_at_boundary(&mut self, event: CallEvent, sink: EventSink) {
        // A second boundary at one instant would hide the gap before the first.
        if self.last_boundary_ns.replace(self.now_ns) != Some(self.now_ns) {
            let now_ns = self.now_ns.saturating_sub(self.origin_ns);
            self.emit(CallEvent::Boundary { now_ns }, sink);
        }
        self.emit(event, sink);
    }

    fn emit(&mut self, event: CallEvent, sink: EventSink) {
        self.driver.apply(event);
        sink(event, self.now_ns);
    }
}

/// One region's part in a hit.
struct Probe {
    hit: Hit,
    region: RegionId,
    /// False for the start of a static region that will start again before it ends.
    has_end: bool,
}

fn is_shared(hit: Hit, region: RegionId, regions: &Regions) -> bool {
    regions.actions(hit.point).iter().any(|&(other, _)| other != region)
}
