//! The blocks that a trace file is made of. Each is checked by itself, so that whatever precedes a
//! cut or a damaged place can be used.

use std::fmt;
use std::io::{self, Read, Write};

use crate::engine::OwnedSite;
use crate::fingerprint::fingerprint;
use crate::format::record::DecodeError;
use crate::format::record::wire::{Reader, Wire, put_section};
use crate::model::event::Event;
use crate::model::finished_threads::Place;
use crate::model::profile::{Profile, Thread};

const MAGIC: &[u8; 8] = b"KTAUTRC\n";
/// The version that this build writes. It reads the earlier ones too.
pub const VERSION: u32 = 2;
/// The length and the checksum.
const FRAME_BYTES: usize = 8;
const LONGEST_BLOCK: u32 = 64 << 20;

const RUN: u8 = 1;
const FUNCTION: u8 = 2;
const EVENT: u8 = 3;
const THREAD: u8 = 4;
const SEGMENT: u8 = 5;
const RECORDS: u8 = 6;

/// When a segment began, and how long it lasted with and without talking to the daemon.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SegmentTimes {
    /// When its engine's time was 0. A client starts its clock a moment before `since_ns`.
    pub origin_ns: u64,
    pub since_ns: u64,
    pub wall_ns: u64,
    pub own_ns: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block<'a> {
    /// The run, its losses and its warnings. A later one replaces it, and the last says `finished`.
    Run {
        overview: Box<Profile>,
        /// Other collectors write ranks of the same job.
        ranks_elsewhere: bool,
    },
    /// Functions are numbered from 0 without gaps, and so are events. A number that comes again
    /// has a better name.
    Function(u32, OwnedSite),
    Event(u32, Event),
    /// A thread without its costs. A later one of the same place replaces it.
    Thread(Place, Box<Thread>),
    /// Whose a segment is, before its records; and after them, again with its span.
    Segment(u64, Place, Option<SegmentTimes>),
    /// The next [`Records`](super::Records) of a segment.
    Records(u64, &'a [u8]),
}

pub fn write_header(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())
}

impl<'a> Block<'a> {
    /// Its bytes in the file.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        let out = &mut body;
        match self {
            Self::Run { overview, ranks_elsewhere } => {
                (RUN, *ranks_elsewhere).put(out);
                overview.put(out);
            }
            Self::Function(number, site) => {
                (FUNCTION, *number).put(out);
                (site.key, (site.line, site.flags)).put(out);
                for text in [&site.name, &site.file] {
                    put_section(out, |out| out.extend(text));
                }
            }
            Self::Event(number, event) => ((EVENT, *number), event.clone()).put(out),
            Self::Thread(place, thread) => {
                (THREAD, *place).put(out);
                thread.put(out);
            }
            Self::Segment(id, place, times) => {
                let times = times.map(|times| {
                    ((times.origin_ns, times.since_ns), (times.wall_ns, times.own_ns))
                });
                ((SEGMENT, *id), (*place, times)).put(out);
            }
            Self::Records(segment, records) => {
                (RECORDS, *segment).put(out);
                out.extend(*records);
            }
        }
        Self::seal(&body)
    }

    /// Puts the length and the checksum before `body`. Fuzzers use it to get past the checksum.
    pub fn seal(body: &[u8]) -> Vec<u8> {
        let frame = [body.len() as u32, fingerprint(body) as u32].map(u32::to_le_bytes);
        [frame.as_flattened(), body].concat()
    }

    /// Undoes [`Block::encode`], for bytes that have come from a collector and not from a file.
    pub fn from_encoded(bytes: &'a [u8]) -> Option<Self> {
        Self::decode(bytes.get(FRAME_BYTES..)?).ok()?
    }

    /// `None` for a kind of block that a later version has added.
    fn decode(body: &'a [u8]) -> Result<Option<Self>, DecodeError> {
        let reader = &mut Reader(body);
        Ok(Some(match u8::take(reader)? {
            RUN => {
                let (ranks_elsewhere, overview) = Wire::take(reader)?;
                let overview = Box::new(Profile { threads: Vec::new(), ..overview });
                Self::Run { overview, ranks_elsewhere }
            }
            FUNCTION => {
                let number = Wire::take(reader)?;
                let (key, (line, flags)) = Wire::take(reader)?;
                let (name, file) = (reader.section()?.0.into(), reader.section()?.0.into());
                Self::Function(number, OwnedSite { key, name, file, line, flags })
            }
            EVENT => Self::Event(Wire::take(reader)?, Wire::take(reader)?),
            THREAD => {
                let (place, thread) = Wire::take(reader)?;
                // Its costs are not checked as those of a record are.
                let thread = Thread { tree: Default::default(), labels: Vec::new(), ..thread };
                Self::Thread(place, Box::new(thread))
            }
            SEGMENT => {
                let (id, (place, times)): (_, (_, Option<_>)) = Wire::take(reader)?;
                let times = times.map(|((origin_ns, since_ns), (wall_ns, own_ns))| SegmentTimes {
                    origin_ns,
                    since_ns,
                    wall_ns,
                    own_ns,
                });
                Self::Segment(id, place, times)
            }
            RECORDS => Self::Records(Wire::take(reader)?, reader.0),
            _ => return Ok(None),
        }))
    }
}

/// Why a file cannot be read any further.
#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    NotATrace,
    UnknownVersion(u32),
    /// It ends in the block that begins at this byte.
    Cut(u64),
    /// The block that begins at this byte makes no sense.
    Damaged(u64),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(f, "{error}; check the path and its permissions"),
            Self::NotATrace => write!(f, "not a ktau trace; copy it again, or move it away"),
            Self::UnknownVersion(version) => write!(
                f,
                "the trace has version {version} and this ktau reads up to version {VERSION}; \
                 use the ktau that wrote it, or a newer one"
            ),
            Self::Cut(at) => write!(f, "the trace is cut short in the block at byte {at}"),
            Self::Damaged(at) => write!(f, "the trace is corrupt in the block at byte {at}"),
        }
    }
}

impl std::error::Error for Fault {}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Reads a file a block at a time.
pub struct Blocks<R> {
    input: R,
    body: Vec<u8>,
    /// Where the latest block begins and ends.
    start: u64,
    end: u64,
    is_cut: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(input: R) -> Result<Self, Fault> {
        let mut blocks = Self { input, body: Vec::new(), start: 0, end: 0, is_cut: false };
        blocks.fill((MAGIC.len() + size_of_val(&VERSION)) as u32)?;
        let version = blocks.body.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok());
        match version.map(u32::from_le_bytes) {
            Some(1..=VERSION) => Ok(blocks),
            Some(other) => Err(Fault::UnknownVersion(other)),
            None => Err(Fault::NotATrace),
        }
    }

    /// Hands each block to `visit`, with the offsets of its start and its end. Of records that a
    /// cut goes through, those before it are handed over too.
    pub fn for_each<E: From<Fault>>(
        mut self,
        mut visit: impl FnMut(Block, u64, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.advance()? {
            match Block::decode(&self.body) {
                Ok(Some(block)) if !self.is_cut || matches!(block, Block::Records(..)) => {
                    visit(block, self.start, self.end)?;
                }
                Err(_) if !self.is_cut => return Err(Fault::Damaged(self.start).into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Fault> {
        if self.is_cut {
            return Err(Fault::Cut(self.start));
        }
        self.start = self.end;
        self.fill(FRAME_BYTES as u32)?;
        let [len, checksum] = match self.body.as_chunks() {
            ([], []) => return Ok(false),
            (&[len, checksum], _) => [len, checksum].map(u32::from_le_bytes),
            _ => return Err(Fault::Cut(self.start)),
        };
        if len <= LONGEST_BLOCK {
            self.fill(len)?;
            self.is_cut = self.body.len() < len as usize;
            if self.is_cut || fingerprint(&self.body) as u32 == checksum {
                return Ok(true);
            }
        }
        Err(Fault::Damaged(self.start))
    }

    fn fill(&mut self, len: u32) -> io::Result<()> {
        self.body.clear();
        self.end += (&mut self.input).take(len.into()).read_to_end(&mut self.body)? as u64;
        Ok(())
    }
}
