//! Checks and repairs a trace's records on their way to a follower.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use ktau_common::slot::Reading;
use ktau_core::engine::Exit;
use ktau_core::format::trace::{Block, Blocks, Control, Fault, KernelSpan, Record, Records};
use ktau_core::model::event::EventId;
use ktau_core::model::finished_threads::Place;
use ktau_core::model::losses::Loss;
use ktau_core::units;

use super::{Error, Index, Segment, Trace};

/// The losses still count every case.
const MAX_WARNINGS: usize = 20;
/// Bounds the work for each exit of a corrupt trace.
const DEEPEST_SEARCH: usize = 4096;

/// Follows one segment. Boundaries never go back in time, and every exit is of the innermost call.
pub(crate) trait Follower {
    /// What the followers of all segments share.
    type Shared;

    fn begin(shared: &mut Self::Shared, index: &Index, segment: &Segment, origin_ns: u64) -> Self;
    /// Entries, exits and ktau's own work happen at the latest boundary.
    fn boundary(&mut self, shared: &mut Self::Shared, index: &Index, at_ns: u64);
    fn enter(&mut self, shared: &mut Self::Shared, index: &Index, function: u32);
    /// `unwound` says that the call was left without a stop.
    fn leave(&mut self, shared: &mut Self::Shared, index: &Index, function: u32, unwound: bool);
    /// Ends the first of the `open` calls, which are the innermost ones. The others go on.
    fn leave_outer(&mut self, shared: &mut Self::Shared, index: &Index, open: &[u32], exit: Exit) {
        for (depth, &function) in open.iter().enumerate().rev() {
            self.leave(shared, index, function, depth == 0 && exit != Exit::Returned);
        }
        for &function in open.iter().skip(1) {
            self.enter(shared, index, function);
        }
    }
    fn set_own_work(&mut self, shared: &mut Self::Shared, index: &Index, is_own: bool);
    fn control(&mut self, _shared: &mut Self::Shared, _index: &Index, _control: Control) {}
    fn span(&mut self, shared: &mut Self::Shared, index: &Index, span: KernelSpan);
    fn sum(&mut self, shared: &mut Self::Shared, index: &Index, event: EventId, reading: Reading);
    fn end(self, shared: &mut Self::Shared, index: &Index, end_ns: u64);
}

/// What a walk has met.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub records: u64,
    /// The latest time in the trace.
    pub end_ns: u64,
    repeated: u64,
    out_of_order: u64,
    mismatched: u64,
    without_entry: u64,
    damaged: u64,
    is_cut: bool,
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn losses(&self) -> [(Loss, u64); 6] {
        [
            (Loss::TraceTimestampsRepeated, self.repeated),
            (Loss::TraceTimestampsOutOfOrder, self.out_of_order),
            (Loss::TraceExitsMismatched, self.mismatched),
            (Loss::TraceExitsWithoutEntry, self.without_entry),
            (Loss::TraceRecordsDamaged, self.damaged),
            (Loss::TracesCut, self.is_cut.into()),
        ]
    }
}

struct Walker<'a, F: Follower> {
    index: &'a Index,
    shared: &'a mut F::Shared,
    zero_unix_ns: u64,
    findings: Findings,
    /// Where the current record begins in the file.
    offset: u64,
}

struct Lane<F> {
    follower: F,
    place: Place,
    stack: Vec<u32>,
    /// `None` before the first boundary, which may lie at the origin.
    boundary_ns: Option<u64>,
    origin_ns: u64,
    latest_ns: u64,
    is_own_work: bool,
}

impl<R: Read + Seek> Trace<R> {
    /// Takes a follower through each segment. `progress` is told how many bytes have been read, and
    /// returns false to stop. Warnings count their times from `zero_unix_ns`.
    pub(crate) fn walk<F: Follower>(
        &mut self,
        shared: &mut F::Shared,
        zero_unix_ns: u64,
        mut progress: impl FnMut(&F::Shared, u64) -> bool,
    ) -> Result<Findings, Error> {
        let (index, findings) = (&self.index, Findings::default());
        let mut walker = Walker::<F> { index, shared, zero_unix_ns, findings, offset: 0 };
        let mut lanes: BTreeMap<u64, Lane<F>> = BTreeMap::new();
        let mut visit = |block: Block, end: u64| {
            let (id, bytes) = match block {
                Block::Records(id, bytes) => (id, Some(bytes)),
                Block::Segment(id, _, Some(_)) => (id, None),
                _ => return true,
            };
            match (lanes.remove(&id).or_else(|| walker.begin(id)), bytes) {
                (Some(mut lane), Some(bytes)) => {
                    walker.follow(&mut lane, bytes, end);
                    lanes.insert(id, lane);
                }
                (Some(lane), None) => walker.end(id, lane),
                (None, _) => {}
            }
            progress(walker.shared, end)
        };
        // The file may have grown since it was indexed.
        let blocks = self.input.rewind().map_err(Fault::from);
        let blocks = blocks.and_then(|()| Blocks::new((&mut self.input).take(index.bytes)));
        let walked = blocks.map_err(Some).and_then(|blocks| {
            blocks.for_each(|block, _, end| visit(block, end).then_some(()).ok_or(None))
        });
        if let Err(Some(cause @ (Fault::Io(_) | Fault::NotATrace))) = walked {
            return Err(Error::Trace { path: self.path.clone(), cause });
        }
        lanes.into_iter().for_each(|(id, lane)| walker.end(id, lane));
        let mut findings = walker.findings;
        findings.is_cut = index.cut.is_some();
        findings
            .warnings
            .extend(index.cut.iter().map(|cut| format!("{cut}: all before that is used")));
        Ok(findings)
    }
}

impl<F: Follower> Walker<'_, F> {
    fn begin(&mut self, id: u64) -> Option<Lane<F>> {
        let segment = self.index.segments.get(&id)?;
        let origin_ns = segment.origin_ns()?;
        Some(Lane {
            follower: F::begin(self.shared, self.index, segment, origin_ns),
            place: segment.place,
            stack: Vec::new(),
            boundary_ns: None,
            origin_ns,
            latest_ns: origin_ns,
            is_own_work: false,
        })
    }

    fn end(&mut self, id: u64, mut lane: Lane<F>) {
        self.set_own_work(&mut lane, false);
        let times = self.index.segments.get(&id).and_then(|segment| segment.times);
        let latest_ns = lane.latest_ns.max(lane.boundary_ns.unwrap_or(0));
        let end_ns = times.map_or(latest_ns, |times| times.origin_ns.saturating_add(times.wall_ns));
        self.findings.end_ns = self.findings.end_ns.max(end_ns).max(latest_ns);
        lane.follower.end(self.shared, self.index, end_ns);
    }

    /// `bytes` end at the offset `end` of the file.
    fn follow(&mut self, lane: &mut Lane<F>, bytes: &[u8], end: u64) {
        let mut records = Records::new(bytes);
        loop {
            self.offset = end - records.remaining() as u64;
            let Some(record) = records.next() else { break };
            self.findings.records += 1;
            if self.take(lane, record).is_none() {
                self.findings.damaged += 1;
                self.warn(lane, |_| "a record names nothing that the trace defines".to_owned());
            }
        }
        let is_last_of_a_cut_trace = self.index.cut.is_some() && end == self.index.bytes;
        if records.remaining() > 0 && !is_last_of_a_cut_trace {
            self.findings.damaged += 1;
            self.warn(lane, |_| {
                "a record is corrupt, and the rest of its block is lost".to_owned()
            });
        }
    }

    #[inline(always)]
    fn take(&mut self, lane: &mut Lane<F>, record: Record) -> Option<()> {
        let index = self.index;
        match record {
            Record::Enter(function, at_ns) => {
                index.functions.get(function as usize)?;
                self.reach(lane, at_ns);
                lane.stack.push(function);
                lane.follower.enter(self.shared, index, function);
            }
            Record::Leave(function, at_ns) | Record::Unwind(function, at_ns) => {
                index.functions.get(function as usize)?;
                self.reach(lane, at_ns);
                if lane.stack.last() == Some(&function) || self.repair_exit(lane, function) {
                    lane.stack.pop();
                    let unwound = matches!(record, Record::Unwind(..));
                    lane.follower.leave(self.shared, index, function, unwound);
                }
            }
            Record::LeaveOuter { inner, exit } => {
                let depth = lane.stack.len().checked_sub(inner as usize + 1);
                let depth = depth.filter(|_| inner as usize <= DEEPEST_SEARCH)?;
                self.reach(lane, None);
                lane.follower.leave_outer(self.shared, index, &lane.stack[depth..], exit);
                lane.stack.remove(depth);
            }
            Record::Tick(at_ns) => self.reach(lane, Some(at_ns)),
            Record::OwnWork => self.set_own_work(lane, true),
            Record::Control(control) => lane.follower.control(self.shared, index, control),
            Record::OwnWorkEnds(at_ns) => {
                // Own work may take no time that the clock can tell.
                if lane.boundary_ns != Some(at_ns) {
                    self.move_boundary(lane, at_ns);
                }
                self.set_own_work(lane, false);
            }
            Record::KernelSpan(span) => {
                let event = *index.events.get(span.event as usize)?;
                (span.exclusive_ns <= span.time_ns).then_some(())?;
                lane.latest_ns = lane.latest_ns.max(span.end_ns);
                lane.follower.span(self.shared, index, KernelSpan { event, ..span });
            }
            Record::Sum(event, reading) => {
                lane.follower.sum(self.shared, index, *index.events.get(event as usize)?, reading);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn reach(&mut self, lane: &mut Lane<F>, at_ns: Option<u64>) {
        self.set_own_work(lane, false);
        if let Some(at_ns) = at_ns {
            self.move_boundary(lane, at_ns);
        }
    }

    #[inline(always)]
    fn move_boundary(&mut self, lane: &mut Lane<F>, mut at_ns: u64) {
        let last_ns = lane.boundary_ns.unwrap_or(lane.origin_ns);
        if at_ns < last_ns {
            self.findings.out_of_order += 1;
            let step = last_ns - at_ns;
            self.warn(lane, |_| format!("time goes back by {}", units::duration(step)));
            at_ns = last_ns;
        } else if lane.boundary_ns == Some(at_ns) {
            self.findings.repeated += 1;
        }
        lane.boundary_ns = Some(at_ns);
        lane.follower.boundary(self.shared, self.index, at_ns);
    }

    #[inline(always)]
    fn set_own_work(&mut self, lane: &mut Lane<F>, is_own: bool) {
        if lane.is_own_work != is_own {
            lane.is_own_work = is_own;
            lane.follower.set_own_work(self.shared, self.index, is_own);
        }
    }

    /// For an exit that is not of the innermost call. True if it is now.
    #[cold]
    fn repair_exit(&mut self, lane: &mut Lane<F>, function: u32) -> bool {
        let Some(&innermost) = lane.stack.last() else {
            self.findings.without_entry += 1;
            self.warn(lane, |index| {
                let name = index.function_label(function);
                format!("the exit of \"{name}\" finds the stack empty, and is ignored")
            });
            return false;
        };
        let inside =
            lane.stack.iter().rev().take(DEEPEST_SEARCH).position(|&open| open == function);
        self.findings.mismatched += 1;
        self.warn(lane, |index| {
            let (name, open) = (index.function_label(function), index.function_label(innermost));
            let remedy = if inside.is_some() { "which ends there too" } else { "and is ignored" };
            format!("the exit of \"{name}\" does not match the open call of \"{open}\", {remedy}")
        });
        let kept = lane.stack.len() - inside.unwrap_or(0);
        for left in lane.stack.drain(kept..).rev() {
            lane.follower.leave(self.shared, self.index, left, true);
        }
        inside.is_some()
    }

    #[cold]
    fn warn(&mut self, lane: &Lane<F>, what: impl FnOnce(&Index) -> String) {
        if self.findings.warnings.len() < MAX_WARNINGS {
            let at_ns = self.index.since(self.zero_unix_ns, lane.boundary_ns.unwrap_or(0));
            self.findings.warnings.push(format!(
                "at byte {} of the trace, {} into it, in {}: {}",
                self.offset,
                units::duration(at_ns),
                self.index.thread_label(lane.place),
                what(self.index)
            ));
        }
    }
}
