//! All of a trace but its records.

use std::collections::BTreeMap;
use std::io::Read;

use ktau_core::Kind;
use ktau_core::format::trace::{
    Block, Blocks, Fault, KernelSpan, OwnedSite, Record, Records, SegmentTimes,
};
use ktau_core::model::event::{Event, EventId, EventTable};
use ktau_core::model::finished_threads::Place;
use ktau_core::model::profile::{Profile, Thread};

/// How many kernel spans are held back for the one that they may nest in.
const NESTED_SPANS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    pub place: Place,
    /// `None` if the trace ends before the segment does.
    pub times: Option<SegmentTimes>,
    first_event_ns: Option<u64>,
}

impl Segment {
    /// `None` if nothing is known of it.
    pub fn origin_ns(&self) -> Option<u64> {
        self.times.map(|times| times.origin_ns).or(self.first_event_ns)
    }
}

#[derive(Debug, Default)]
pub struct Index {
    /// The run with its losses and warnings, and the table of the trace's events.
    pub overview: Profile,
    pub ranks_elsewhere: bool,
    pub functions: Vec<OwnedSite>,
    /// From the trace's numbers to those of the table.
    pub(super) events: Vec<EventId>,
    pub threads: BTreeMap<Place, Thread>,
    pub segments: BTreeMap<u64, Segment>,
    /// How many bytes can be read.
    pub bytes: u64,
    /// Why that is not the whole run.
    pub cut: Option<String>,
}

impl Index {
    pub(super) fn read(input: impl Read) -> Result<Self, Fault> {
        let (mut index, mut table, mut has_run) = (Self::default(), EventTable::default(), false);
        let result = Blocks::new(input)?.for_each(|block, _, end| {
            index.bytes = end;
            match block {
                Block::Run { overview, ranks_elsewhere } => {
                    (index.overview, index.ranks_elsewhere) = (*overview, ranks_elsewhere);
                    has_run = true;
                }
                Block::Function(number, site) => define(&mut index.functions, number, site),
                Block::Event(number, event) => {
                    define(&mut index.events, number, table.intern(event))
                }
                Block::Thread(place, thread) => _ = index.threads.insert(place, *thread),
                Block::Segment(id, place, times) => {
                    let segment = index.segments.entry(id).or_default();
                    (segment.place, segment.times) = (place, times);
                }
                Block::Records(id, bytes) => {
                    let first = &mut index.segments.entry(id).or_default().first_event_ns;
                    *first = first.or_else(|| Records::new(bytes).filter_map(start_ns).min());
                }
            }
            Ok(())
        });
        index.overview.events = table;
        index.cut = match result {
            Err(fault @ (Fault::Cut(_) | Fault::Damaged(_))) if has_run => Some(fault.to_string()),
            Err(fault) => return Err(fault),
            Ok(()) if !has_run => return Err(Fault::Cut(index.bytes)),
            Ok(()) if index.overview.run.finished => None,
            Ok(()) => Some(format!("the trace is cut short at byte {}", index.bytes)),
        };
        Ok(index)
    }

    pub(super) fn first_unix_ns(&self) -> Option<u64> {
        let first_ns = self.segments.values().filter_map(Segment::origin_ns).min()?;
        Some(self.overview.run.started_unix_ns.saturating_add(first_ns))
    }

    /// Whether no later kernel span can enclose these, or they are too many to wait for one.
    #[inline]
    pub fn ends_a_nest(&self, spans: &[KernelSpan]) -> bool {
        let last = spans.last().and_then(|span| self.overview.events.get(span.event));
        // An interrupt during the exit of a system call passes for one from user mode.
        let is_interrupt = |event: &Event| matches!(event.kind, Kind::DeviceIrq | Kind::Vector);
        last.is_some_and(|event| event.outermost && !is_interrupt(event))
            || spans.len() >= NESTED_SPANS
    }

    /// A Unix time as a time in this trace.
    pub fn time_of(&self, unix_ns: u64) -> u64 {
        unix_ns.saturating_sub(self.overview.run.started_unix_ns)
    }

    /// A time in this trace as the time since `zero_unix_ns`.
    pub fn since(&self, zero_unix_ns: u64, time_ns: u64) -> u64 {
        self.overview.run.started_unix_ns.saturating_add(time_ns).saturating_sub(zero_unix_ns)
    }

    /// Such as `thread 9 (worker)`. Safe on a terminal.
    pub fn thread_label(&self, place: Place) -> String {
        match self.threads.get(&place) {
            Some(Thread { tid, name, .. }) => {
                format!("thread {tid} ({})", ktau_core::text::printable(name))
            }
            None => "an unknown thread".to_owned(),
        }
    }

    /// Safe on a terminal.
    pub fn function_label(&self, function: u32) -> String {
        let name = self.functions.get(function as usize).map_or(&[][..], |site| &site.name);
        ktau_core::text::printable(&ktau_core::text::from_bytes(name))
    }
}

/// A number that leaves a gap stays undefined, and records that use it count as damaged.
fn define<T>(known: &mut Vec<T>, number: u32, definition: T) {
    if number as usize == known.len() {
        known.push(definition);
    } else if let Some(earlier) = known.get_mut(number as usize) {
        *earlier = definition;
    }
}

fn start_ns(record: Record) -> Option<u64> {
    match record {
        Record::Enter(_, at_ns) | Record::Leave(_, at_ns) | Record::Unwind(_, at_ns) => at_ns,
        Record::Tick(at_ns) | Record::OwnWorkEnds(at_ns) => Some(at_ns),
        Record::KernelSpan(span) => Some(span.start_ns()),
        Record::OwnWork | Record::Control(_) | Record::LeaveOuter { .. } | Record::Sum(..) => None,
    }
}
