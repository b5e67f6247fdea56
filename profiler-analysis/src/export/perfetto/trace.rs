//! A trace as Perfetto's track events.
//!
//! Each thread has one track, so that its kernel slices nest under its functions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};

use ktau_common::slot::Reading;
use ktau_core::Kind;
use ktau_core::format::trace::KernelSpan;
use ktau_core::model::event::EventId;
use ktau_core::model::finished_threads::Place;
use ktau_core::text::from_bytes;

use super::packets::{
    COUNTER, Packets, SLICE_BEGIN, SLICE_END, TrackDescriptor, TrackEvent, label,
};
use crate::load::Selection;
use crate::trace::{Error, Findings, Follower, Index, Segment, Trace};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slice {
    Function(u32),
    Kernel(EventId),
    OwnWork,
}

pub struct PerfettoWriter<'a> {
    packets: Packets<'a>,
    selection: &'a Selection,
    zero_unix_ns: u64,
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
        Self { packets: Packets::new(out), selection, zero_unix_ns, slices, threads, counters }
    }

    pub fn write<R: Read + Seek>(&mut self, trace: &mut Trace<R>) -> Result<Findings, Error> {
        (self.slices, self.threads, self.counters) = Default::default();
        for (&place, thread) in &trace.index.threads {
            if self.selection.allows_traced(thread) {
                let track = self.packets.describe_thread(thread.pid, thread.tid, &thread.name);
                self.threads.insert(place, (track, 0));
            }
        }
        let zero_unix_ns = self.zero_unix_ns;
        trace.walk::<Track>(self, zero_unix_ns, |writer, _| writer.packets.written.is_ok())
    }

    pub fn finish(self) -> io::Result<()> {
        self.packets.written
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
        let iid = self.packets.intern(category, name);
        self.slices.insert(slice, iid);
        iid
    }

    fn event(&mut self, index: &Index, at_ns: u64, event: TrackEvent) {
        self.packets.event(index.since(self.zero_unix_ns, at_ns), event);
    }
}

struct Track<'a> {
    place: Place,
    /// `None` for a thread that is not wanted.
    uuid: Option<u64>,
    /// The program's clock and the kernel's differ by nanoseconds. Slices nest all the same, since
    /// nothing is put before this.
    cursor_ns: u64,
    depth: usize,
    /// Kernel spans that a later one can still enclose.
    spans: Vec<KernelSpan>,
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
            TrackEvent { category_iid: iid, name_iid: iid, kind, track_uuid, ..Default::default() };
        writer.event(index, self.cursor_ns, event);
    }

    fn write_spans(&mut self, writer: &mut PerfettoWriter, index: &Index) {
        let mut spans = std::mem::take(&mut self.spans);
        // Of two that cover the same time, the later one is the outer.
        spans.reverse();
        spans.sort_by_key(|span| (span.start_ns(), Reverse(span.end_ns)));
        let mut ends: Vec<u64> = Vec::new();
        for span in spans {
            while let Some(end_ns) = ends.pop_if(|end_ns| *end_ns <= span.start_ns()) {
                self.mark(writer, index, end_ns, None);
            }
            self.mark(writer, index, span.start_ns(), Some(Slice::Kernel(span.event)));
            ends.push(span.end_ns.min(ends.last().copied().unwrap_or(u64::MAX)));
        }
        for end_ns in ends.into_iter().rev() {
            self.mark(writer, index, end_ns, None);
        }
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
                        writer.packets.describe(TrackDescriptor {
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
        self.write_spans(writer, index);
        self.mark(writer, index, self.cursor_ns, slice);
    }
}

impl<'a> Follower for Track<'a> {
    type Shared = PerfettoWriter<'a>;

    fn begin(writer: &mut PerfettoWriter, _: &Index, segment: &Segment, origin_ns: u64) -> Self {
        let thread = writer.threads.get(&segment.place);
        Self {
            place: segment.place,
            uuid: thread.map(|&(uuid, _)| uuid),
            cursor_ns: thread.map_or(0, |&(_, filled_ns)| filled_ns).max(origin_ns),
            depth: 0,
            spans: Vec::new(),
            increases: Vec::new(),
            writer: std::marker::PhantomData,
        }
    }

    fn boundary(&mut self, writer: &mut PerfettoWriter, index: &Index, at_ns: u64) {
        self.write_spans(writer, index);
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

    fn span(&mut self, writer: &mut PerfettoWriter, index: &Index, span: KernelSpan) {
        self.spans.push(span);
        if index.ends_a_nest(&self.spans) {
            self.write_spans(writer, index);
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
        for _ in 0..self.depth {
            self.mark(writer, index, end_ns, None);
        }
        writer.threads.entry(self.place).and_modify(|(_, filled_ns)| *filled_ns = self.cursor_ns);
    }
}
