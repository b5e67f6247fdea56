//! The events of one segment, a few bytes each.

use ktau_common::slot::Reading;

use crate::driver::Control;
use crate::engine::Exit;
use crate::format::record::wire::{Reader, Wire};
use crate::model::event::EventId;

/// One finished kernel span. Those that nest in it come before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelSpan {
    pub event: EventId,
    pub end_ns: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

impl KernelSpan {
    #[inline]
    pub fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.time_ns)
    }

    #[inline]
    pub fn reading(&self) -> Reading {
        Reading { calls: 1, time_ns: self.time_ns, exclusive_ns: self.exclusive_ns }
    }
}

/// Times count from the start of the run. A time of `None` is that of the last boundary: one stop
/// can end several calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// With the index of a [`Block::Function`](super::Block::Function).
    Enter(u32, Option<u64>),
    Leave(u32, Option<u64>),
    /// The end of a call that was left without a stop.
    Unwind(u32, Option<u64>),
    /// At the last boundary, the end of the call that has `inner` calls open inside it, which go
    /// on. Since version 2.
    LeaveOuter {
        inner: u32,
        exit: Exit,
    },
    /// A boundary that neither entered nor left.
    Tick(u64),
    /// From the last boundary until `OwnWorkEnds`, everything is ktau's own work.
    OwnWork,
    OwnWorkEnds(u64),
    Control(Control),
    KernelSpan(KernelSpan),
    /// What has no time of its own: a counter's increase, or kernel spans that were not seen one by
    /// one.
    Sum(EventId, Reading),
}

const OP_BITS: u32 = 3;
const ENTER: u64 = 0;
const LEAVE: u64 = 1;
const UNWIND: u64 = 2;
const TICK: u64 = 3;
const UNTIMED: u64 = 4;
const OWN_WORK_ENDS: u64 = 5;
const KERNEL_SPAN: u64 = 6;
const SUM: u64 = 7;
/// The ids of [`UNTIMED`] from here on are [`Record::LeaveOuter`], one for each of these exits.
const FIRST_LEAVE_OUTER: u32 = 4;
const EXITS: [Exit; 3] = [Exit::Returned, Exit::Unwound, Exit::Missing];

/// Records on their way into a [`Block::Records`](super::Block::Records).
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    count: u64,
    last_ns: u64,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, record: Record) {
        self.count += 1;
        match record {
            Record::Enter(function, at_ns) => self.put_timed(ENTER, function, at_ns),
            Record::Leave(function, at_ns) => self.put_timed(LEAVE, function, at_ns),
            Record::Unwind(function, at_ns) => self.put_timed(UNWIND, function, at_ns),
            Record::LeaveOuter { inner, exit } => {
                self.put_head(UNTIMED, FIRST_LEAVE_OUTER + exit as u32);
                inner.put(&mut self.bytes);
            }
            Record::Tick(at_ns) => self.put_timed(TICK, 0, Some(at_ns)),
            Record::OwnWork => self.put_head(UNTIMED, 0),
            Record::Control(control) => self.put_head(UNTIMED, control as u32),
            Record::OwnWorkEnds(at_ns) => self.put_timed(OWN_WORK_ENDS, 0, Some(at_ns)),
            Record::KernelSpan(span) => {
                self.put_timed(KERNEL_SPAN, span.event, Some(span.end_ns));
                self.put_times(span.reading());
            }
            Record::Sum(event, reading) => {
                self.put_head(SUM, event);
                reading.calls.put(&mut self.bytes);
                self.put_times(reading);
            }
        }
    }

    fn put_head(&mut self, op: u64, id: u32) {
        (u64::from(id) << OP_BITS | op).put(&mut self.bytes);
    }

    fn put_timed(&mut self, op: u64, id: u32, at_ns: Option<u64>) {
        self.put_head(op, id);
        let Some(at_ns) = at_ns else { return self.bytes.push(0) };
        // The one step that has no code is 292 years back.
        let step = (at_ns.wrapping_sub(self.last_ns) as i64).max(-i64::MAX);
        self.last_ns = self.last_ns.wrapping_add_signed(step);
        ((step << 1 ^ step >> 63) as u64 + 1).put(&mut self.bytes);
    }

    fn put_times(&mut self, reading: Reading) {
        reading.time_ns.put(&mut self.bytes);
        reading.time_ns.wrapping_sub(reading.exclusive_ns).put(&mut self.bytes);
    }
}

/// The records in the bytes of a [`Chunk`], up to the first that is not whole.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    last_ns: u64,
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, last_ns: 0 }
    }

    /// How many bytes have not been read.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    fn time(&mut self, reader: &mut Reader) -> Option<Option<u64>> {
        Some(number(reader)?.checked_sub(1).map(|code| {
            self.last_ns = self.last_ns.wrapping_add(code >> 1 ^ (code & 1).wrapping_neg());
            self.last_ns
        }))
    }
}

#[inline(always)]
fn number(reader: &mut Reader) -> Option<u64> {
    u64::take(reader).ok()
}

#[inline(always)]
fn reading(calls: u64, reader: &mut Reader) -> Option<Reading> {
    let time_ns = number(reader)?;
    Some(Reading { calls, time_ns, exclusive_ns: time_ns.wrapping_sub(number(reader)?) })
}

impl Iterator for Records<'_> {
    type Item = Record;

    #[inline(always)]
    fn next(&mut self) -> Option<Record> {
        let reader = &mut Reader(self.rest);
        let head = number(reader)?;
        let id = u32::try_from(head >> OP_BITS).ok()?;
        let record = match head & ((1 << OP_BITS) - 1) {
            ENTER => Record::Enter(id, self.time(reader)?),
            LEAVE => Record::Leave(id, self.time(reader)?),
            UNWIND => Record::Unwind(id, self.time(reader)?),
            TICK => Record::Tick(self.time(reader)??),
            UNTIMED => match id {
                0 => Record::OwnWork,
                1 => Record::Control(Control::Pause),
                2 => Record::Control(Control::Resume),
                3 => Record::Control(Control::Reset),
                _ => Record::LeaveOuter {
                    exit: *EXITS.get((id - FIRST_LEAVE_OUTER) as usize)?,
                    inner: number(reader)?.try_into().ok()?,
                },
            },
            OWN_WORK_ENDS => Record::OwnWorkEnds(self.time(reader)??),
            KERNEL_SPAN => {
                let end_ns = self.time(reader)??;
                let Reading { time_ns, exclusive_ns, .. } = reading(1, reader)?;
                Record::KernelSpan(KernelSpan { event: id, end_ns, time_ns, exclusive_ns })
            }
            _ => Record::Sum(id, reading(number(reader)?, reader)?),
        };
        self.rest = reader.0;
        Some(record)
    }
}
