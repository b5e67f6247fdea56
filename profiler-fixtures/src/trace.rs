//! Makes up traces, for tests, fuzzers and benchmarks.

use ktau_core::engine::Site;
use ktau_core::format::trace::{
    Block, Chunk, KernelSpan, OwnedSite, Record, SegmentTimes, write_header,
};
use ktau_core::model::event::{Cause, Event, EventId};
use ktau_core::model::profile::{Profile, Run, Thread};
use ktau_core::{GroupSet, Key, Kind};

/// The events of every such trace.
pub const READ: EventId = 0;
pub const BLOCKED: EventId = 1;
pub const CYCLES: EventId = 2;
/// The id of its one thread.
pub const TID: u32 = 7;

const CHUNK_BYTES: usize = 64 << 10;
const PLACE: (u64, u64) = (1, 0);

/// The trace of one thread, which begins at time 0.
pub struct TraceFixture {
    bytes: Vec<u8>,
    chunk: Chunk,
}

impl TraceFixture {
    /// The functions are numbered in the order of their `names`.
    pub fn new(names: &[&str]) -> Self {
        let mut fixture = Self { bytes: Vec::new(), chunk: Chunk::default() };
        let _ = write_header(&mut fixture.bytes);
        fixture.append(&run(false));
        for (number, name) in (0..).zip(names) {
            fixture.append(&Block::Function(number, OwnedSite::from(Site::named(name.as_bytes()))));
        }
        let kinds =
            [(Kind::Syscall, "read"), (Kind::Blocked, "blocked"), (Kind::Counter, "cycles")];
        for (number, (kind, name)) in (0..).zip(kinds) {
            let key = Key::new(kind, 0).outermost_if(kind == Kind::Syscall);
            let event =
                Event::new(key, name, Cause::Unnamed).map(|event| Block::Event(number, event));
            event.iter().for_each(|event| fixture.append(event));
        }
        let thread = Thread { pid: TID, tid: TID, name: "main".to_owned(), ..Thread::default() };
        fixture.append(&Block::Thread(PLACE, Box::new(thread)));
        fixture.append(&Block::Segment(0, PLACE, None));
        fixture
    }

    pub fn push(&mut self, record: Record) -> &mut Self {
        self.chunk.push(record);
        if self.chunk.bytes().len() >= CHUNK_BYTES {
            self.flush();
        }
        self
    }

    pub fn enter(&mut self, function: u32, at_ns: u64) -> &mut Self {
        self.push(Record::Enter(function, Some(at_ns)))
    }

    pub fn leave(&mut self, function: u32, at_ns: u64) -> &mut Self {
        self.push(Record::Leave(function, Some(at_ns)))
    }

    /// A `read` that is blocked for all but `edge_ns` at each of its ends.
    pub fn read(&mut self, start_ns: u64, end_ns: u64, edge_ns: u64) -> &mut Self {
        let span = |event, end_ns, time_ns, exclusive_ns| {
            Record::KernelSpan(KernelSpan { event, end_ns, time_ns, exclusive_ns })
        };
        let (time_ns, blocked_ns) = (end_ns - start_ns, end_ns - start_ns - 2 * edge_ns);
        self.push(span(BLOCKED, end_ns - edge_ns, blocked_ns, blocked_ns));
        self.push(span(READ, end_ns, time_ns, 2 * edge_ns))
    }

    /// The file, once the thread has ended at `end_ns`.
    pub fn finish(&mut self, end_ns: u64) -> Vec<u8> {
        self.flush();
        self.append(&Block::Segment(
            0,
            PLACE,
            Some(SegmentTimes { wall_ns: end_ns, ..SegmentTimes::default() }),
        ));
        self.append(&run(true));
        std::mem::take(&mut self.bytes)
    }

    fn flush(&mut self) {
        let chunk = std::mem::take(&mut self.chunk);
        self.append(&Block::Records(0, chunk.bytes()));
    }

    fn append(&mut self, block: &Block) {
        self.bytes.extend(block.encode());
    }
}

fn run(finished: bool) -> Block<'static> {
    let (id, counters) = ("fixture".to_owned(), vec!["cycles".to_owned()]);
    let run = Run { id, finished, measured: GroupSet::ALL, counters, ..Run::default() };
    Block::Run { overview: Box::new(Profile { run, ..Profile::default() }), ranks_elsewhere: false }
}
