//! Merges one stretch's stays and boundaries into the order in which its engine met them.
//!
//! Stays come from the kernel in batches, and marks from the client's ring. Each carries the slot's
//! generation, and a stay precedes a mark exactly if its generation is not greater.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::Ordering;

use ktau_common::message::Streamed;
use ktau_common::slot::Reading;
use ktau_core::annotations::ALLOCATION_COUNTERS;
use ktau_core::cost::Amount;
use ktau_core::engine::Standing;
use ktau_core::roster::Place;
use ktau_core::trace::ring::{Mark, Sense};
use ktau_core::trace::{Block, Chunk, Record, Span, Stay};
use ktau_core::{Key, Kind};

use super::calls::Calls;
use super::client::Client;
use super::file::TraceFile;
use crate::ledger::Stretch;
use crate::ledger::allowance::Charge;
use crate::ledger::names::Names;

const CHUNK_BYTES: usize = 64 << 10;
/// A client may be interrupted between reading the generation and leaving its mark, so this many
/// of the latest stays wait for one.
const HELD_STAYS: usize = 1024;
/// A client starts its clock just before its stretch. Otherwise it is in a time namespace.
const CLOCK_LEAD_NS: u64 = 1_000_000_000;

/// Where records go.
pub struct Sink<'a> {
    pub file: &'a mut TraceFile,
    pub names: &'a mut Names,
    /// The start of the run on the kernel's clock.
    pub started_ns: u64,
    /// Then the latest stays may yet turn out to be ktau's own work.
    pub has_probes: bool,
}

#[derive(Default)]
pub struct Track {
    id: u64,
    pub place: Place,
    is_in_file: bool,
    /// With the start of the stretch on the kernel's clock.
    client: Option<(Client, u64)>,
    /// Those from a [`Streamed::MOVED`] on are the next stretch's.
    stays: VecDeque<Streamed>,
    /// How many of them are this stretch's, and how many it has had in all.
    own_stays: usize,
    stays_received: u64,
    marks: VecDeque<Mark>,
    last_mark_ns: u64,
    calls: Calls,
    written: HashMap<Key, Amount>,
    chunk: Chunk,
    charge: Option<Charge>,
}

impl Track {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    /// Says whose stretch it is.
    pub fn announce(&mut self, place: Place, client: Option<(Client, u64)>, file: &mut TraceFile) {
        (self.place, self.client) = (place, client);
        self.is_in_file = file.append_if_room(&Block::Stretch(self.id, place, None));
    }

    /// For a thread with probes, whose hits come in order with its stays.
    pub fn write_probed(
        &mut self,
        (standing, sense): (Standing, Sense),
        origin_ns: u64,
        memory: &[u8],
        sink: &mut Sink,
    ) {
        let at_ns = self.reach(Mark { standing, generation: u64::MAX, sense }, origin_ns, sink);
        let fetch = |offset, len| Some(memory.get(offset..)?.get(..len)?.to_vec());
        self.calls.move_to(standing, at_ns, &fetch, sink.file, &mut self.chunk);
        self.flush_if_full(sink.file);
    }

    pub fn is_in_file(&self) -> bool {
        self.is_in_file
    }

    pub fn receive(&mut self, record: Streamed) {
        let is_stay = record.key != Streamed::MOVED;
        // An interrupt between the news of a move and the move itself went to the old slot.
        let overtaken = self.stays.pop_back_if(|last| {
            is_stay && last.key == Streamed::MOVED && last.values[0] == record.stamp().slot()
        });
        if is_stay && self.own_stays == self.stays.len() {
            self.own_stays += 1;
            self.stays_received += 1;
        }
        self.stays.push_back(record);
        self.stays.extend(overtaken);
    }

    pub fn waiting_marks(&self) -> usize {
        self.marks.len()
    }

    /// Writes whatever is known to be next. True if the client had left marks.
    pub fn advance(&mut self, may_take_marks: bool, sink: &mut Sink) -> bool {
        let found_marks = may_take_marks && self.take_marks();
        // Some changes of generation have no stay, so a later stay is proof too.
        let latest =
            self.own_stays.checked_sub(1).map_or(0, |last| self.stays[last].stamp().generation());
        let complete = self.stays_received.max(latest.saturating_sub(1));
        while let Some(mark) = self.marks.pop_front_if(|mark| mark.generation <= complete) {
            self.write_mark(mark, sink);
        }
        if self.client.is_none() && !sink.has_probes {
            self.write_stays(u64::MAX, 0, sink);
        } else if may_take_marks && self.marks.is_empty() {
            self.write_stays(u64::MAX, HELD_STAYS, sink);
        }
        self.pay(sink.file);
        found_marks
    }

    /// A client can hold its stays up for ever with one false mark, so what waits is charged for,
    /// and given up with the trace if that is too much.
    fn pay(&mut self, file: &mut TraceFile) {
        let waiting =
            self.stays.len() * size_of::<Streamed>() + self.marks.len() * size_of::<Mark>();
        self.charge = None;
        self.charge = Some(file.allowance.charge(waiting + self.calls.held_bytes()));
        if file.lacks_memory() {
            file.dropped += (self.stays.len() + self.marks.len()) as u64;
            (self.stays, self.own_stays, self.marks, self.calls, self.charge) = Default::default();
        }
    }

    /// Gives back the room that a burst has left, which is not charged for.
    pub fn shrink(&mut self) {
        self.stays.shrink_to(2 * self.stays.len().max(HELD_STAYS));
        self.marks.shrink_to(2 * self.marks.len());
    }

    pub fn flush(&mut self, file: &mut TraceFile) {
        file.append_records(self.id, &mut self.chunk);
    }

    /// Writes all that is left, and returns the records of later stretches.
    pub fn end(mut self, stretch: &Stretch, sink: &mut Sink) -> VecDeque<Streamed> {
        self.take_marks();
        self.settle_own_stays(stretch.end_ns());
        while let Some(mark) = self.marks.pop_front() {
            self.write_mark(mark, sink);
        }
        self.write_stays(u64::MAX, 0, sink);
        self.stays.pop_front_if(|record| record.key == Streamed::MOVED);
        self.write_unseen(stretch, sink);
        self.flush(sink.file);

        if let Some((client, _)) = &self.client {
            let dropped = client.ring().dropped.load(Ordering::Relaxed);
            sink.file.dropped += dropped.min(u32::MAX.into());
        }
        let origin_ns =
            self.origin_ns().unwrap_or(stretch.since_ns).saturating_sub(sink.started_ns);
        let since_ns = stretch.since_ns.saturating_sub(sink.started_ns);
        let span = Span { origin_ns, since_ns, wall_ns: stretch.wall_ns, own_ns: stretch.own_ns };
        sink.file.append_if_room(&Block::Stretch(self.id, self.place, Some(span)));
        self.stays
    }

    /// The record of the move tells where a stretch's stays end. Only without it does the time,
    /// since an interrupt can follow the reading of the clock and still go to the old slot.
    fn settle_own_stays(&mut self, end_ns: u64) {
        if self.stays.get(self.own_stays).is_none_or(|moved| moved.time_ns > end_ns) {
            let within = self.stays.iter().take(self.own_stays);
            self.own_stays = within.take_while(|stay| stay.time_ns <= end_ns).count();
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

    /// Writes the stays before a boundary. Returns its time in the run, unless that is written.
    fn reach(&mut self, mark: Mark, origin_ns: u64, sink: &mut Sink) -> Option<u64> {
        let at_ns = origin_ns.saturating_sub(sink.started_ns).saturating_add(mark.standing.now_ns);
        let is_later = std::mem::replace(&mut self.last_mark_ns, at_ns) != at_ns;
        if mark.sense == Sense::Boundary {
            self.write_stays(mark.generation, 0, sink);
            return is_later.then_some(at_ns);
        }
        self.chunk.push(Record::OwnWork);
        self.write_stays(mark.generation, 0, sink);
        self.chunk.push(Record::OwnWorkEnds(at_ns));
        None
    }

    fn write_mark(&mut self, mark: Mark, sink: &mut Sink) {
        let at_ns = match mark.sense {
            Sense::Control(control) => return self.chunk.push(Record::Control(control)),
            Sense::Allocation => {
                for ((key, _), calls) in
                    ALLOCATION_COUNTERS.into_iter().zip([1, mark.standing.now_ns])
                {
                    self.write_event(key, Reading { calls, ..Reading::default() }, None, sink);
                }
                return;
            }
            _ => self.reach(mark, self.origin_ns().unwrap_or(0), sink),
        };
        let Some((client, _)) = &self.client else { return };
        let fetch = |offset, len| client.fetch(offset, len);
        self.calls.move_to(mark.standing, at_ns, &fetch, sink.file, &mut self.chunk);
        self.flush_if_full(sink.file);
    }

    /// Writes the stays up to `generation`, but for the last `held`.
    fn write_stays(&mut self, generation: u64, held: usize, sink: &mut Sink) {
        while self.own_stays > held
            && let Some(stay) =
                self.stays.pop_front_if(|stay| stay.stamp().generation() <= generation)
        {
            self.own_stays -= 1;
            *self.written.entry(stay.key).or_default() += stay.reading().into();
            let end_ns = (!stay.key.is(Kind::Counter)).then_some(stay.time_ns);
            self.write_event(stay.key, stay.reading(), end_ns, sink);
        }
    }

    /// Writes what the slot has counted and the stream has not told: the stays that were open at
    /// the end, and any that were lost.
    fn write_unseen(&mut self, stretch: &Stretch, sink: &mut Sink) {
        // In the order of their keys, a wait comes before the system call that it lies in.
        let mut cells: BTreeMap<Key, Amount> = BTreeMap::new();
        for &(key, reading) in &stretch.events {
            *cells.entry(key).or_default() += reading.into();
        }
        let mut written: HashMap<Key, Amount> = HashMap::new();
        for (key, amount) in std::mem::take(&mut self.written) {
            let cell = if cells.contains_key(&key) { key } else { key.with_id(Key::OTHER) };
            *written.entry(cell).or_default() += amount;
        }
        for (key, counted) in cells {
            let rest = counted.saturating_sub(written.remove(&key).unwrap_or_default());
            let end_ns = (rest.calls == 1 && !key.is(Kind::Counter)).then_some(stretch.end_ns());
            if rest.calls > 0 {
                self.write_event(key, rest.into(), end_ns, sink);
            }
        }
    }

    fn write_event(&mut self, key: Key, reading: Reading, end_ns: Option<u64>, sink: &mut Sink) {
        let Some(event) = sink.file.event(key, sink.names) else { return };
        let Reading { time_ns, exclusive_ns, .. } = reading;
        self.chunk.push(match end_ns.map(|end_ns| end_ns.saturating_sub(sink.started_ns)) {
            Some(end_ns) => Record::Stay(Stay { event, end_ns, time_ns, exclusive_ns }),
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

#[cfg(test)]
mod tests {
    use std::io::BufWriter;

    use ktau_common::message::Stamp;
    use ktau_core::GroupSet;

    use super::*;
    use crate::ledger::allowance::Allowances;

    fn stay(slot: u32, time_ns: u64) -> Streamed {
        let values = [1, 1, Stamp::new(slot, 1).0];
        Streamed { handle: 1, key: Key::new(Kind::Vector, 0), time_ns, values }
    }

    fn moved(slot: u32, time_ns: u64) -> Streamed {
        Streamed { handle: 1, key: Streamed::MOVED, time_ns, values: [slot.into(), 0, 0] }
    }

    /// The times of the stays that a stretch which ends at 100 takes for its own.
    fn own_stays(records: &[Streamed]) -> Vec<u64> {
        let mut track = Track::new(1);
        records.iter().for_each(|&record| track.receive(record));
        track.settle_own_stays(100);
        track.stays.iter().take(track.own_stays).map(|stay| stay.time_ns).collect()
    }

    #[test]
    fn interrupts_during_a_move_stay_with_the_slot_that_counted_them() {
        let records = [stay(64, 90), stay(64, 101), moved(64, 100), stay(64, 102), stay(65, 103)];
        assert_eq!(own_stays(&records), [90, 101, 102]);
    }

    #[test]
    fn without_the_record_of_its_move_a_stretch_ends_by_the_clock() {
        assert_eq!(own_stays(&[stay(64, 90), stay(65, 103), moved(65, 200)]), [90]);
    }

    #[test]
    fn stays_behind_a_false_mark_end_the_trace_and_are_counted() {
        const STAYS: u64 = 5000;
        let allowance = Allowances::new(100 << 10, 0).trace;
        let null = BufWriter::new(std::fs::File::create("/dev/null").unwrap());
        let mut file = TraceFile::new(Box::new(null), u64::MAX, allowance.clone());
        let mut track = Track::new(1);
        track.marks.push_back(Mark { generation: u64::MAX, ..Mark::default() });
        for generation in 1..=STAYS {
            let key = Key::new(Kind::Syscall, 0);
            track.receive(Streamed { handle: 1, key, time_ns: 9, values: [1, 1, generation] });
        }
        let names = &mut Names::new(GroupSet::ALL);
        track.advance(true, &mut Sink { file: &mut file, names, started_ns: 0, has_probes: true });
        assert!(file.stopped.is_some() && !allowance.is_spent());
        assert_eq!((file.dropped, track.stays.capacity()), (STAYS + 1, 0));
    }
}
