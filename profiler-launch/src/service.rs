//! The protocol between `ktau run` and `ktaud serve`, on a Unix stream socket. Version [`VERSION`].
//!
//! ```text
//! client  "KTAU", version, pid, options, slowest, rank      32 bits each, little-endian
//!         the limit of the trace, or 0 for none             64 bits
//!         how many counters, then each name after its length, 32 bits each
//! daemon  Accepted, or Refused and the end
//! daemon  Trace and Dump, at any time from here on
//! client  any byte, each time that it wants a snapshot
//! daemon  Record
//! client  closes its side for writing
//! daemon  Record, of a finished run; it may also send this unasked
//!
//! reply   kind (8 bits), length (64 bits), payload
//! ```
//!
//! Version 1 lacks the limit, the counters, Trace and Dump. Both sides still speak it.
//!
//! The first eight bytes and the form of a refusal are the same in every version. The daemon is
//! never sent a path or a descriptor.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use ktau_common::task::{MAX_COUNTERS, option};
use ktau_core::profile::Profile;
use ktau_core::tree::MOST_SLOWEST;
use ktau_core::{record, text};

use crate::observe;
use crate::options::OnFork;

pub const VERSION: u32 = 2;
const FIRST_VERSION: u32 = 1;
pub const DEFAULT_SOCKET: &str = "/run/ktau/ktaud.sock";
pub const SOCKET_VARIABLE: &str = "KTAU_SOCKET";
pub const SNAPSHOT_REQUEST: &[u8] = b"s";

const LONGEST_COUNTER_NAME: u32 = 64;
const INCOMPLETE: &str = "the request is incomplete";
const NO_RANK: u32 = u32::MAX;
const MAGIC: u32 = u32::from_le_bytes(*b"KTAU");
/// The bits of [`option`] that a client may choose.
const CLIENT_OPTIONS: u32 = option::FOLLOW | option::INCLUDE | option::PROMPT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub version: u32,
    /// The client's child, which has yet to execute its command, in the client's PID namespace.
    pub pid: u32,
    pub options: u32,
    pub slowest: u32,
    /// Other collectors write the other ranks of its job.
    pub rank: Option<u32>,
    /// In bytes, if a trace is wanted.
    pub trace_limit: Option<u64>,
    pub counters: Vec<String>,
}

impl Request {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let words = [
            MAGIC,
            self.version,
            self.pid,
            self.options,
            self.slowest,
            self.rank.unwrap_or(NO_RANK),
        ];
        let mut bytes = words.map(u32::to_le_bytes).concat();
        if self.version == FIRST_VERSION {
            return out.write_all(&bytes);
        }
        bytes.extend(self.trace_limit.unwrap_or(0).to_le_bytes());
        bytes.extend((self.counters.len() as u32).to_le_bytes());
        for name in &self.counters {
            bytes.extend((name.len() as u32).to_le_bytes());
            bytes.extend(name.as_bytes());
        }
        out.write_all(&bytes)
    }

    pub fn read(mut input: impl Read) -> Result<Self> {
        let input = &mut input;
        ensure!(read_word(input)? == MAGIC, "that is no request of `ktau run`");
        let version = read_word(input)?;
        ensure!(
            (FIRST_VERSION..=VERSION).contains(&version),
            "ktau speaks version {version} of the protocol and ktaud version {VERSION}: use the \
             ktau that came with this ktaud"
        );
        let mut request = Self {
            version,
            pid: read_word(input)?,
            options: read_word(input)?,
            slowest: read_word(input)?,
            rank: Some(read_word(input)?).filter(|&rank| rank != NO_RANK),
            trace_limit: None,
            counters: Vec::new(),
        };
        if version > FIRST_VERSION {
            let limit = u64::from_le_bytes(read_array(&mut *input).context(INCOMPLETE)?);
            (request.trace_limit, request.counters) =
                ((limit > 0).then_some(limit), read_counters(input)?);
        }
        ensure!(
            request.options & !CLIENT_OPTIONS == 0 && request.slowest <= MOST_SLOWEST,
            "the request has options that take root: use `sudo ktaud`"
        );
        let includes = request.options & option::INCLUDE != 0;
        let on_fork = if includes { OnFork::Include } else { OnFork::Exclude };
        observe::check(request.trace_limit.is_some(), &request.counters, on_fork)?;
        Ok(request)
    }

    pub fn takes_dumps(&self) -> bool {
        self.version > FIRST_VERSION
    }

    /// What to ask instead, if `refusal` is that of a daemon that speaks only the first version.
    pub fn after_refusal(&self, refusal: &str) -> Result<Self> {
        let is_too_new = self.version > FIRST_VERSION && refusal.contains("and ktaud version 1:");
        ensure!(is_too_new, "ktaud refuses: {refusal}");
        ensure!(
            self.trace_limit.is_none() && self.counters.is_empty(),
            "this ktaud is too old for traces and counters: ask the administrator to restart or \
             upgrade `ktaud serve`"
        );
        Ok(Self { version: FIRST_VERSION, ..self.clone() })
    }
}

fn read_word(input: &mut impl Read) -> Result<u32> {
    read_array(input).map(u32::from_le_bytes).context(INCOMPLETE)
}

/// Reads one more than there may be at most, which is enough for a refusal.
fn read_counters(input: &mut impl Read) -> Result<Vec<String>> {
    const NO_NAME: &str = "that is no name of a counter: try --counter page-faults";
    let count = read_word(input)?.min(MAX_COUNTERS as u32 + 1);
    let read_name = |_| {
        let len = read_word(input)?;
        ensure!(len <= LONGEST_COUNTER_NAME, NO_NAME);
        let mut name = vec![0; len as usize];
        input.read_exact(&mut name).context(INCOMPLETE)?;
        String::from_utf8(name).ok().context(NO_NAME)
    };
    (0..count).map(read_name).collect()
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Refused(String),
    /// With the number of the door at which linked programs find the daemon.
    Accepted(u32),
    Record(Box<Profile>),
    /// The next block of the trace, encoded.
    Trace(Vec<u8>),
    /// A snapshot that the program itself has asked for.
    Dump(Box<Profile>),
}

impl Reply {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let (kind, payload) = match self {
            Self::Refused(reason) => (0, reason.clone().into_bytes()),
            Self::Accepted(door) => (1, door.to_le_bytes().to_vec()),
            Self::Record(profile) => (2, record::encode(profile)),
            Self::Trace(block) => (3, block.clone()),
            Self::Dump(profile) => (4, record::encode(profile)),
        };
        out.write_all(&[&[kind][..], &(payload.len() as u64).to_le_bytes()].concat())?;
        out.write_all(&payload)
    }

    pub fn read(mut input: impl Read) -> Result<Self> {
        const GONE: &str = "the connection ended";
        let [kind, len @ ..] = read_array::<9>(&mut input).context(GONE)?;
        // It grows with what arrives, whatever length is claimed.
        let (mut payload, len) = (Vec::new(), u64::from_le_bytes(len));
        ensure!(input.take(len).read_to_end(&mut payload)? as u64 == len, GONE);
        Ok(match (kind, payload.first_chunk()) {
            (0, _) => Self::Refused(text::printable(&text::from_bytes(&payload))),
            (1, Some(&door)) => Self::Accepted(u32::from_le_bytes(door)),
            (2, _) => Self::Record(Box::new(record::decode(&payload)?)),
            (3, _) => Self::Trace(payload),
            (4, _) => Self::Dump(Box::new(record::decode(&payload)?)),
            _ => bail!("the answer is not in ktau's protocol"),
        })
    }
}

fn read_array<const N: usize>(mut input: impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Who was at the other end when the connection was made. The pid is 0 for a process that this
/// PID namespace cannot see.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: both pointers are to locals, and `len` is the size of the first.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut len)
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request() -> Request {
        let (trace_limit, counters) = (Some(1 << 40), vec!["cycles".to_owned()]);
        Request {
            version: VERSION,
            pid: 7,
            options: option::FOLLOW,
            slowest: 3,
            rank: Some(2),
            trace_limit,
            counters,
        }
    }

    fn sent(request: Request) -> Vec<u8> {
        let mut bytes = Vec::new();
        request.write(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_request_is_read_only_if_whole_current_and_unprivileged() {
        let mut bytes = sent(request());
        assert_eq!(Request::read(&bytes[..]).unwrap(), request());
        assert!((0..bytes.len()).all(|len| Request::read(&bytes[..len]).is_err()));
        bytes[4] = 9;
        assert!(Request::read(&bytes[..8]).unwrap_err().to_string().contains("version 9"));
        for bad in [
            Request { options: option::STREAM, ..request() },
            Request { options: option::INCLUDE, ..request() },
            Request { slowest: 1001, ..request() },
            Request { counters: vec!["x".repeat(65)], ..request() },
            Request { counters: (0..9).map(|n| n.to_string()).collect(), ..request() },
        ] {
            assert!(Request::read(&sent(bad.clone())[..]).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn the_first_version_is_six_words() {
        let old = Request { version: 1, trace_limit: None, counters: Vec::new(), ..request() };
        let bytes = [MAGIC, 1, 7, option::FOLLOW, 3, 2].map(u32::to_le_bytes).concat();
        assert_eq!(Request::read(&bytes[..]).unwrap(), old);
        assert!(!old.takes_dumps());
        assert_eq!(sent(old), bytes);
    }

    #[test]
    fn a_reply_is_read_only_if_whole() {
        for reply in [
            Reply::Refused("no".into()),
            Reply::Accepted(3),
            Reply::Record(Box::default()),
            Reply::Trace(vec![1, 2]),
            Reply::Dump(Box::default()),
        ] {
            let mut bytes = Vec::new();
            reply.write(&mut bytes).unwrap();
            assert_eq!(Reply::read(&bytes[..]).unwrap(), reply);
            assert!((0..bytes.len()).all(|len| Reply::read(&bytes[..len]).is_err()));
        }
    }
}
