//! A trace as Perfetto's track events. Field numbers are those of `perfetto_trace.proto`.
//!
//! Each thread has one track, so that its kernel slices nest under its functions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};

use ktau_common::slot::Reading;
use ktau_core::Kind;
use ktau_core::event::{Cause, Event, EventId};
use ktau_core::profile::Thread;
use ktau_core::roster::Place;
use ktau_core::text::from_bytes;
use ktau_core::trace::Stay;
use prost::Message;

use crate::load::Selection;
use crate::trace::{Error, Findings, Follower, Index, Stretch, Trace};

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const COUNTER: i32 = 4;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;
/// The key of field 1 of a `Trace`, which is nothing but its packets.
const PACKET_KEY: u8 = 0x0a;

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = 8)]
    timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 12)]
    interned_data: Option<InternedData>,
    #[prost(uint32, tag = 13)]
    sequence_flags: u32,
    #[prost(message, optional, tag = 60)]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(uint64, optional, tag = 3)]
    category_iid: Option<u64>,
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(uint64, optional, tag = 10)]
    name_iid: Option<u64>,
    #[prost(uint64, tag = 11)]
    track_uuid: u64,
    #[prost(int64, optional, tag = 30)]
    counter_value: Option<i64>,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, optional, tag = 1)]
    event_category: Option<Interned>,
    #[prost(message, optional, tag = 2)]
    event_name: Option<Interned>,
}

#[derive(Message)]
struct Interned {
    #[prost(uint64, tag = 1)]
    iid: u64,
    #[prost(string, required, tag = 2)]
    name: String,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    uuid: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, optional, tag = 3)]
    process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = 5)]
    parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    counter: Option<()>,
}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(uint32, required, tag = 1)]
    pid: u32,
    #[prost(string, tag = 6)]
    process_name: String,
}

#[derive(Message)]
struct ThreadDescriptor {
    #[prost(uint32, required, tag = 1)]
    pid: u32,
    #[prost(uint32, required, tag = 2)]
    tid: u32,
    #[prost(string, tag = 5)]
    thread_name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slice {
    Function(u32),
    Kernel(EventId),
    OwnWork,
}

pub struct PerfettoWriter<'a> {
    out: &'a mut dyn Write,
    written: io::Result<()>,
    selection: &'a Selection,
    zero_unix_ns: u64,
    /// The last number that a track or a name has been given.
    last_id: u64,
    /// These are of the trace that is being written.
    slices: HashMap<Slice, u64>,
    /// Each thread's track, and up to when that is filled.
    threads: HashMap<Place, (u64, u64)>,
    /// Each counter's track under a thread's, and its value.
    counters: HashMap<(u64, EventId), (u64, i64)>,
}

impl<'a> PerfettoWriter<'a> {
    pub fn new(out: &'a mut dyn Write, selection: &'a Selection, zero_unix_ns: u64) -> Self {
        let (slices, threads, counters) = Default::default();
        let (written, last_id) = (Ok(()), 0);
        let mut writer =
            Self { out, written, selection, zero_unix_ns, last_id, slices, threads, counters };
        writer.packet(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() });
        writer
    }

    pub fn write<R: Read + Seek>(&mut self, trace: &mut Trace<R>) -> Result<Findings, Error> {
        (self.slices, self.threads, self.counters) = Default::default();
        for (&place, thread) in &trace.index.threads {
            if self.selection.allows_traced(thread) {
                self.describe_thread(place, thread);
            }
        }
        let zero_unix_ns = self.zero_unix_ns;
        trace.walk::<Track>(self, zero_unix_ns, |writer, _| writer.written.is_ok())
    }

    pub fn finish(self) -> io::Result<()> {
        self.written
    }

    fn describe_thread(&mut self, place: Place, &Thread { pid, tid, ref name, .. }: &Thread) {
        if pid == tid {
            let process = Some(ProcessDescriptor { pid, process_name: name.clone() });
            self.describe(TrackDescriptor { process, ..TrackDescriptor::default() });
        }
        let thread = Some(ThreadDescriptor { pid, tid, thread_name: name.clone() });
        let track = self.describe(TrackDescriptor { thread, ..TrackDescriptor::default() });
        self.threads.insert(place, (track, 0));
    }

    fn describe(&mut self, descriptor: TrackDescriptor) -> u64 {
        self.last_id += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.last_id, ..descriptor });
        self.packet(Packet { track_descriptor, ..Packet::default() });
        self.last_id
    }

    fn intern(&mut self, index: &Index, slice: Slice) -> u64 {
        if let Some(&iid) = self.slices.get(&slice) {
            return iid;
        }
        let (category, name) = match slice {
            Slice::Function(nth) => ("user", from_bytes(&index.functions[nth as usize].name)),
            Slice::Kernel(id) => index.overview.events.get(id).map(label).unwrap_or_default(),
            Slice::OwnWork => ("ktau", "[ktau]".to_owned()),
        };
        self.last_id += 1;
        let iid = self.last_id;
        let interned_data = Some(InternedData {
            event_category: Some(Interned { iid, name: category.to_owned() }),
            event_name: Some(Interned { iid, name }),
        });
        self.packet(Packet { interned_data, sequence_flags: NEEDS_STATE, ..Packet::default() });
        self.slices.insert(slice, iid);
        iid
    }

    fn event(&mut self, index: &Index, at_ns: u64, event: TrackEvent) {
        self.packet(Packet {
            timestamp: Some(index.since(self.zero_unix_ns, at_ns)),
            track_event: Some(event),
            sequence_flags: NEEDS_STATE,
            ..Packet::default()
        });
    }

    fn packet(&mut self, packet: Packet) {
        if self.written.is_ok() {
            let packet = Packet { trusted_packet_sequence_id: 1, ..packet };
            let bytes = packet.encode_length_delimited_to_vec();
            self.written =
                self.out.write_all(&[PACKET_KEY]).and_then(|()| self.out.write_all(&bytes));
        }
    }
}

/// A kernel slice's category, which is its innermost group, and its name.
fn label(event: &Event) -> (&'static str, String) {
    let share = event.shares().last();
    let (prefix, name) = share.and_then(|share| share.routine).unwrap_or(("", &event.name));
    let cause = match &event.cause {
        Cause::Task { name, pid: pid @ 1.. } => format!(" behind {name} ({pid})"),
        Cause::Throttled => " by its cgroup's quota".to_owned(),
        _ => String::new(),
    };
    (share.map_or("", |share| share.group.name()), format!("{prefix}{name}{cause}"))
}

struct Track<'a> {
    place: Place,
    /// `None` for a thread that is not wanted.
    uuid: Option<u64>,
    /// The program's clock and the kernel's differ by nanoseconds. Slices nest all the same, since
    /// nothing is put before this.
    cursor_ns: u64,
    depth: usize,
    /// Stays that a later one can still enclose.
    stays: Vec<Stay>,
    /// Counters' increases, which were read at the next boundary.
    increases: Vec<(EventId, u64)>,
    writer: std::marker::PhantomData<PerfettoWriter<'a>>,
}

impl Track<'_> {
    /// Begins a slice, or with `None` ends one.
    fn mark(
        &mut self,
        writer: &mut PerfettoWriter,
        index: &Index,
        at_ns: u64,
        slice: Option<Slice>,
    ) {
        let Some(track_uuid) = self.uuid else { return };
        self.cursor_ns = self.cursor_ns.max(at_ns);
        self.depth = if slice.is_some() { self.depth + 1 } else { self.depth - 1 };
        let iid = slice.map(|slice| writer.intern(index, slice));
        let kind = if slice.is_some() { SLICE_BEGIN } else { SLICE_END };
        let event =
            TrackEvent { category_iid: iid, name_iid: iid, kind, track_uuid, counter_value: None };
        writer.event(index, self.cursor_ns, event);
    }

    fn write_stays(&mut self, writer: &mut PerfettoWriter, index: &Index) {
        let mut stays = std::mem::take(&mut self.stays);
        // Of two that cover the same time, the later one is the outer.
        stays.reverse();
        stays.sort_by_key(|stay| (stay.start_ns(), Reverse(stay.end_ns)));
        let mut ends: Vec<u64> = Vec::new();
        for stay in stays {
            while let Some(end_ns) = ends.pop_if(|end_ns| *end_ns <= stay.start_ns()) {
                self.mark(writer, index, end_ns, None);
            }
            self.mark(writer, index, stay.start_ns(), Some(Slice::Kernel(stay.event)));
            ends.push(stay.end_ns.min(ends.last().copied().unwrap_or(u64::MAX)));
        }
        ends.into_iter().rev().for_each(|end_ns| self.mark(writer, index, end_ns, None));
    }

    fn write_counters(&mut self, writer: &mut PerfettoWriter, index: &Index) {
        let Some(parent_uuid) = self.uuid else { return self.increases.clear() };
        for (id, increase) in self.increases.drain(..) {
            let (track_uuid, value) =
                writer.counters.get(&(parent_uuid, id)).copied().unwrap_or_else(|| {
                    let name =
                        index.overview.events.get(id).map(|it| it.name.clone()).unwrap_or_default();
                    let counter = Some(());
                    (
                        writer.describe(TrackDescriptor {
                            name,
                            parent_uuid,
                            counter,
                            ..Default::default()
                        }),
                        0,
                    )
                });
            let value = value.saturating_add_unsigned(increase);
            writer.counters.insert((parent_uuid, id), (track_uuid, value));
            let counter_value = Some(value);
            let event =
                TrackEvent { kind: COUNTER, track_uuid, counter_value, ..Default::default() };
            writer.event(index, self.cursor_ns, event);
        }
    }

    /// Begins or ends a slice at the latest boundary.
    fn step(&mut self, writer: &mut PerfettoWriter, index: &Index, slice: Option<Slice>) {
        self.write_stays(writer, index);
        self.mark(writer, index, self.cursor_ns, slice);
    }
}

impl<'a> Follower for Track<'a> {
    type Shared = PerfettoWriter<'a>;

    fn begin(writer: &mut PerfettoWriter, _: &Index, stretch: &Stretch, origin_ns: u64) -> Self {
        let thread = writer.threads.get(&stretch.place);
        Self {
            place: stretch.place,
            uuid: thread.map(|&(uuid, _)| uuid),
            cursor_ns: thread.map_or(0, |&(_, filled_ns)| filled_ns).max(origin_ns),
            depth: 0,
            stays: Vec::new(),
            increases: Vec::new(),
            writer: std::marker::PhantomData,
        }
    }

    fn boundary(&mut self, writer: &mut PerfettoWriter, index: &Index, at_ns: u64) {
        self.write_stays(writer, index);
        self.cursor_ns = self.cursor_ns.max(at_ns);
        self.write_counters(writer, index);
    }

    fn enter(&mut self, writer: &mut PerfettoWriter, index: &Index, function: u32) {
        self.step(writer, index, Some(Slice::Function(function)));
    }

    fn leave(&mut self, writer: &mut PerfettoWriter, index: &Index, _: u32, _: bool) {
        self.step(writer, index, None);
    }

    fn set_own_work(&mut self, writer: &mut PerfettoWriter, index: &Index, is_own: bool) {
        self.step(writer, index, is_own.then_some(Slice::OwnWork));
    }

    fn stay(&mut self, writer: &mut PerfettoWriter, index: &Index, stay: Stay) {
        self.stays.push(stay);
        if index.ends_a_nest(&self.stays) {
            self.write_stays(writer, index);
            self.write_counters(writer, index);
        }
    }

    fn sum(&mut self, _: &mut PerfettoWriter, index: &Index, id: EventId, reading: Reading) {
        if index.overview.events.get(id).is_some_and(|event| event.kind == Kind::Counter) {
            match self.increases.iter_mut().find(|(known, _)| *known == id) {
                Some((_, increase)) => *increase = increase.saturating_add(reading.calls),
                None => self.increases.push((id, reading.calls)),
            }
        }
    }

    fn end(mut self, writer: &mut PerfettoWriter<'a>, index: &Index, end_ns: u64) {
        self.boundary(writer, index, end_ns);
        (0..self.depth).for_each(|_| self.mark(writer, index, end_ns, None));
        writer.threads.entry(self.place).and_modify(|(_, filled_ns)| *filled_ns = self.cursor_ns);
    }
}
