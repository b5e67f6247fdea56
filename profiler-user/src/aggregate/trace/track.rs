//! Merges one segment's kernel spans and boundaries into the order in which its engine met them.
//!
//! Kernel spans come from the kernel in batches, and marks from the client's ring. Each carries the
//! slot's generation, and a kernel span precedes a mark exactly if its generation is not greater.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::Ordering;

use ktau_common::message::{SlotUpdate, StreamEvent, StreamRecord};
use ktau_common::slot::Reading;
use ktau_core::driver::CallEvent;
use ktau_core::format::trace::ring::{Mark, Sense};
use ktau_core::format::trace::{Block, Chunk, KernelSpan, Record, SegmentTimes};
use ktau_core::model::annotations::ALLOCATION_COUNTERS;
use ktau_core::model::cost::Amount;
use ktau_core::model::finished_threads::Place;
use ktau_core::{Key, Kind};

use super::calls::Calls;
use super::client::Client;
use super::events::EventWriter;
use super::file::TraceFile;
use crate::aggregate::names::Names;
use crate::model::Segment;
use crate::model::quota::Charge;

const CHUNK_BYTES: usize = 64 << 10;
/// A client may be interrupted between reading the generation and leaving its mark, so this many
/// of the latest kernel spans wait for one.
const HELD_SPANS: usize = 1024;
/// A client starts its clock just before its segment. Otherwise it is in a time namespace.
const CLOCK_LEAD_NS: u64 = 1_000_000_000;

/// Where records go.
pub struct Sink<'a> {
    pub file: &'a mut TraceFile,
    pub names: &'a mut Names,
    /// The start of the run on the kernel's clock.
    pub started_ns: u64,
}

#[derive(Default)]
pub struct Track {
    id: u64,
    pub place: Place,
    is_in_file: bool,
    /// With the start of the segment on the kernel's clock.
    client: Option<(Client, u64)>,
    /// Those from a [`StreamEvent::LeavingSlot`] on are the next segment's.
    spans: VecDeque<StreamRecord>,
    /// How many of them are this segment's, and how many it has had in all.
    own_spans: usize,
    spans_received: u64,
    marks: VecDeque<Mark>,
    last_mark_ns: u64,
    calls: Calls,
    events: EventWriter,
    written: HashMap<Key, Amount>,
    chunk: Chunk,
    charge: Option<Charge>,
}

impl Track {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    /// Says whose segment it is.
    pub fn announce(&mut self, place: Place, client: Option<(Client, u64)>, file: &mut TraceFile) {
        (self.place, self.client) = (place, client);
        self.is_in_file = file.append_if_room(&Block::Segment(self.id, place, None));
    }

    /// For a thread with probes, whose calls come in order with its kernel spans.
    pub fn write_call_event(&mut self, event: CallEvent, at_ns: u64, sink: &mut Sink) {
        let in_run_ns = at_ns.saturating_sub(sink.started_ns);
        self.events.write(event, in_run_ns, sink.file, &mut self.chunk);
        if let CallEvent::Kernel(key, reading) = event {
            self.write_span(key, reading, at_ns, sink);
        }
        self.flush_if_full(sink.file);
    }

    pub fn is_in_file(&self) -> bool {
        self.is_in_file
    }

    pub fn receive(&mut self, record: StreamRecord) {
        let update = record.event.slot_update();
        let is_span = update.is_some();
        // An interrupt between the news of a move and the move itself went to the old slot.
        let left = update.map(|update| StreamEvent::LeavingSlot { slot: update.stamp.slot() });
        let overtaken = self.spans.pop_back_if(|last| Some(last.event) == left);
        if is_span && self.own_spans == self.spans.len() {
            self.own_spans += 1;
            self.spans_received += 1;
        }
        self.spans.push_back(record);
        self.spans.extend(overtaken);
    }

    pub fn waiting_marks(&self) -> usize {
        self.marks.len()
    }

    /// Writes whatever is known to be next. True if the client had left marks.
    pub fn advance(&mut self, may_take_marks: bool, sink: &mut Sink) -> bool {
        let found_marks = may_take_marks && self.take_marks();
        // Some changes of generation have no kernel span, so a later kernel span is proof too.
        let latest =
            self.own_spans.checked_sub(1).map_or(0, |last| generation_of(&self.spans[last]));
        let complete = self.spans_received.max(latest.saturating_sub(1));
        while let Some(mark) = self.marks.pop_front_if(|mark| mark.generation <= complete) {
            self.write_mark(mark, sink);
        }
        if self.client.is_none() {
            self.write_spans(u64::MAX, 0, sink);
        } else if may_take_marks && self.marks.is_empty() {
            self.write_spans(u64::MAX, HELD_SPANS, sink);
        }
        self.pay(sink.file);
        found_marks
    }

    /// A client can hold its kernel spans up for ever with one false mark, so what waits is charged
    /// for, and given up with the trace if that is too much.
    fn pay(&mut self, file: &mut TraceFile) {
        let waiting =
            self.spans.len() * size_of::<StreamRecord>() + self.marks.len() * size_of::<Mark>();
        self.charge = None;
        self.charge = Some(file.quota.charge(waiting + self.calls.held_bytes()));
        if file.lacks_memory() {
            file.dropped += (self.spans.len() + self.marks.len()) as u64;
            (self.spans, self.own_spans, self.marks, self.calls, self.charge) = Default::default();
        }
    }

    /// Gives back the room that a burst has left, which is not charged for.
    pub fn shrink(&mut self) {
        self.spans.shrink_to(2 * self.spans.len().max(HELD_SPANS));
        self.marks.shrink_to(2 * self.marks.len());
    }

    pub fn flush(&mut self, file: &mut TraceFile) {
        file.append_records(self.id, &mut self.chunk);
    }

    /// Writes all that is left, and returns the records of later segments.
    pub fn end(mut self, segment: &Segment, sink: &mut Sink) -> VecDeque<StreamRecord> {
        self.take_marks();
        self.settle_own_spans(segment.end_ns());
        while let Some(mark) = self.marks.pop_front() {
            self.write_mark(mark, sink);
        }
        self.write_spans(u64::MAX, 0, sink);
        self.spans.pop_front_if(|record| matches!(record.event, StreamEvent::LeavingSlot { .. }));
        self.write_unseen(segment, sink);
        self.flush(sink.file);

        if let Some((client, _)) = &self.client {
            let dropped = client.ring().dropped.load(Ordering::Relaxed);
            sink.file.dropped += dropped.min(u32::MAX.into());
        }
        let origin_ns =
            self.origin_ns().unwrap_or(segment.since_ns).saturating_sub(sink.started_ns);
        let since_ns = segment.since_ns.saturating_sub(sink.started_ns);
        let times =
            SegmentTimes { origin_ns, since_ns, wall_ns: segment.wall_ns, own_ns: segment.own_ns };
        sink.file.append_if_room(&Block::Segment(self.id, self.place, Some(times)));
        self.spans
    }

    /// The record of the move tells where a segment's kernel spans end. Only without it does the
    /// time, since an interrupt can follow the reading of the clock and still go to the old slot.
    fn settle_own_spans(&mut self, end_ns: u64) {
        if self.spans.get(self.own_spans).is_none_or(|moved| moved.time_ns > end_ns) {
            let within = self.spans.iter().take(self.own_spans);
            self.own_spans = within.take_while(|span| span.time_ns <= end_ns).count();
        }
    }

    /// When the client's engine started, on the kernel's clock.
    fn origin_ns(&self) -> Option<u64> {
        let (client, since_ns) = self.client.as_ref()?;
        let claimed_ns = client.ring().origin_ns.load(Ordering::Relaxed);
        Some(if since_ns.wrapping_sub(claimed_ns) < CLOCK_LEAD_NS { claimed_ns } else { *since_ns })
    }

    fn take_marks(&mut self) -> bool {
        let before = self.marks.len();
        if let Some((client, _)) = &self.client {
            client.ring().drain(|mark| self.marks.push_back(mark));
        }
        self.marks.len() > before
    }

    /// Writes the kernel spans before a boundary. Returns its time in the run, unless that is
    /// written.
    fn reach(&mut self, mark: Mark, origin_ns: u64, sink: &mut Sink) -> Option<u64> {
        let at_ns = origin_ns.saturating_sub(sink.started_ns).saturating_add(mark.cursor.now_ns);
        let is_later = std::mem::replace(&mut self.last_mark_ns, at_ns) != at_ns;
        if mark.sense == Sense::Boundary {
            self.write_spans(mark.generation, 0, sink);
            return is_later.then_some(at_ns);
        }
        self.chunk.push(Record::OwnWork);
        self.write_spans(mark.generation, 0, sink);
        self.chunk.push(Record::OwnWorkEnds(at_ns));
        None
    }

    fn write_mark(&mut self, mark: Mark, sink: &mut Sink) {
        let at_ns = match mark.sense {
            Sense::Control(control) => return self.chunk.push(Record::Control(control)),
            Sense::Allocation => {
                for ((key, _), calls) in
                    ALLOCATION_COUNTERS.into_iter().zip([1, mark.cursor.now_ns])
                {
                    self.write_event(key, Reading { calls, ..Reading::default() }, None, sink);
                }
                return;
            }
            _ => self.reach(mark, self.origin_ns().unwrap_or(0), sink),
        };
        let Some((client, _)) = &self.client else { return };
        let fetch = |offset, len| client.fetch(offset, len);
        self.calls.move_to(mark.cursor, at_ns, &fetch, sink.file, &mut self.chunk);
        self.flush_if_full(sink.file);
    }

    /// Writes the kernel spans up to `generation`, but for the last `held`.
    fn write_spans(&mut self, generation: u64, held: usize, sink: &mut Sink) {
        while self.own_spans > held
            && let Some(span) = self.spans.pop_front_if(|span| generation_of(span) <= generation)
            && let Some(SlotUpdate { key, reading, .. }) = span.event.slot_update()
        {
            self.own_spans -= 1;
            self.write_span(key, reading, span.time_ns, sink);
        }
    }

    fn write_span(&mut self, key: Key, reading: Reading, end_ns: u64, sink: &mut Sink) {
        *self.written.entry(key).or_default() += reading.into();
        self.write_event(key, reading, (!key.is(Kind::Counter)).then_some(end_ns), sink);
    }

    /// Writes what the slot has counted and the stream has not told: the kernel spans that were
    /// open at the end, and any that were lost.
    fn write_unseen(&mut self, segment: &Segment, sink: &mut Sink) {
        // In the order of their keys, a wait comes before the system call that it lies in.
        let mut counters: BTreeMap<Key, Amount> = BTreeMap::new();
        for &(key, reading) in &segment.events {
            *counters.entry(key).or_default() += reading.into();
        }
        let mut written: HashMap<Key, Amount> = HashMap::new();
        for (key, amount) in std::mem::take(&mut self.written) {
            let counter = if counters.contains_key(&key) { key } else { key.with_id(Key::OTHER) };
            *written.entry(counter).or_default() += amount;
        }
        for (key, counted) in counters {
            let rest = counted.saturating_sub(written.remove(&key).unwrap_or_default());
            let end_ns = (rest.calls == 1 && !key.is(Kind::Counter)).then_some(segment.end_ns());
            if rest.calls > 0 {
                self.write_event(key, rest.into(), end_ns, sink);
            }
        }
    }

    fn write_event(&mut self, key: Key, reading: Reading, end_ns: Option<u64>, sink: &mut Sink) {
        let Some(event) = sink.file.event(key, sink.names) else { return };
        let Reading { time_ns, exclusive_ns, .. } = reading;
        self.chunk.push(match end_ns.map(|end_ns| end_ns.saturating_sub(sink.started_ns)) {
            Some(end_ns) => Record::KernelSpan(KernelSpan { event, end_ns, time_ns, exclusive_ns }),
            None => Record::Sum(event, reading),
        });
        self.flush_if_full(sink.file);
    }

    fn flush_if_full(&mut self, file: &mut TraceFile) {
        if self.chunk.bytes().len() >= CHUNK_BYTES {
            self.flush(file);
        }
    }
}

fn generation_of(record: &StreamRecord) -> u64 {
    record.event.slot_update().map_or(0, |update| update.stamp.generation())
}

#[cfg(test)]
mod tests {
    use std::io::BufWriter;

    use ktau_common::id::{Handle, SlotId};
    use ktau_common::message::Stamp;
    use ktau_core::GroupSet;
    use ktau_core::format::trace::ring::{self, Ring};
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;
    use crate::model::quota::MemoryQuotas;

    fn record(time_ns: u64, event: StreamEvent) -> StreamRecord {
        StreamRecord { task: Handle::new(1).unwrap(), time_ns, event }
    }

    fn stamped(stamp: Stamp, end_ns: u64) -> StreamRecord {
        let key = Key::new(Kind::Vector, 0);
        record(end_ns, StreamEvent::Span { key, time_ns: 1, exclusive_ns: 1, stamp })
    }

    fn span(slot: u32, time_ns: u64) -> StreamRecord {
        stamped(Stamp::new(SlotId::new(slot), 1), time_ns)
    }

    fn moved(slot: u32, time_ns: u64) -> StreamRecord {
        record(time_ns, StreamEvent::LeavingSlot { slot: SlotId::new(slot) })
    }

    /// The times of the kernel spans that a segment which ends at 100 takes for its own.
    fn own_spans(records: &[StreamRecord]) -> Vec<u64> {
        let mut track = Track::new(1);
        records.iter().for_each(|&record| track.receive(record));
        track.settle_own_spans(100);
        track.spans.iter().take(track.own_spans).map(|span| span.time_ns).collect()
    }

    #[test]
    fn interrupts_during_a_move_stay_with_the_slot_that_counted_them() {
        let records = [span(64, 90), span(64, 101), moved(64, 100), span(64, 102), span(65, 103)];
        assert_eq!(own_spans(&records), [90, 101, 102]);
    }

    #[test]
    fn without_the_record_of_its_move_a_stretch_ends_by_the_clock() {
        assert_eq!(own_spans(&[span(64, 90), span(65, 103), moved(65, 200)]), [90]);
    }

    #[test]
    fn spans_behind_a_false_mark_end_the_trace_and_are_counted() {
        const SPANS: u64 = 5000;
        let quota = MemoryQuotas::new(100 << 10, 0).trace;
        let null = BufWriter::new(std::fs::File::create("/dev/null").unwrap());
        let mut file = TraceFile::new(Box::new(null), u64::MAX, quota.clone());
        let mut track = Track::new(1);
        let arena = std::fs::File::from(memfd_create("arena", MemfdFlags::CLOEXEC).unwrap());
        arena.set_len((ring::OFFSET + size_of::<Ring>()) as u64).unwrap();
        track.client = Some((Client::map(arena.into()).unwrap(), 0));
        track.marks.push_back(Mark { generation: u64::MAX, ..Mark::default() });
        for generation in 1..=SPANS {
            track.receive(stamped(Stamp::new(None, generation), 9));
        }
        let names = &mut Names::new(GroupSet::ALL);
        track.advance(true, &mut Sink { file: &mut file, names, started_ns: 0 });
        assert!(file.stopped.is_some() && !quota.is_spent());
        assert_eq!((file.dropped, track.spans.capacity()), (SPANS + 1, 0));
    }
}
