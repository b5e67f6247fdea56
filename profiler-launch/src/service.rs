//! The protocol between `ktau run` and `ktaud serve`, on a Unix stream socket. Version [`VERSION`].
//!
//! ```text
//! client  "KTAU", version, pid, length                      32 bits each, little-endian
//!         a JSON object: the fields of a `Recording` that are not at their defaults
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
//! A new option takes no new version, since a daemon refuses a field that it does not know. Both
//! sides still speak the earlier ones, which have other words after the pid:
//!
//! ```text
//! 1       flags, slowest, rank                              and no Trace or Dump is sent
//! 2       those, the limit of the trace or 0 (64 bits), how many counters, and each one's name
//!         after its length
//! ```
//!
//! The first eight bytes and the form of a refusal are the same in every version. The daemon is
//! never sent a path or a descriptor.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use ktau_common::task::MAX_COUNTERS;
use ktau_core::format::record;
use ktau_core::model::profile::Profile;
use ktau_core::text;

use crate::recording::{self, LONGEST_COUNTER_NAME, NO_COUNTER_NAME, OnFork, Recording};

pub const VERSION: u32 = 3;
pub const DEFAULT_SOCKET: &str = "/run/ktau/ktaud.sock";
pub const SOCKET_VARIABLE: &str = "KTAU_SOCKET";
pub const SNAPSHOT_REQUEST: &[u8] = b"s";

const MAGIC: u32 = u32::from_le_bytes(*b"KTAU");
const LONGEST_OBJECT: usize = 64 << 10;
const INCOMPLETE: &str = "the request is incomplete";
/// What comes before the daemon's version when it refuses the client's.
const DAEMONS_VERSION: &str = "and ktaud version ";

// Of versions 1 and 2.
const NO_RANK: u32 = u32::MAX;
const FOLLOWS: u32 = 1;
const INCLUDES: u32 = 2;
const LAUNCHES_RANKS: u32 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub version: u32,
    /// The client's child, which has yet to execute its command, in the client's PID namespace.
    pub pid: u32,
    pub recording: Recording,
}

impl Request {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(&self.encode())
    }

    fn encode(&self) -> Vec<u8> {
        let recording = &self.recording;
        let mut bytes = [MAGIC, self.version, self.pid].map(u32::to_le_bytes).concat();
        if self.version >= 3 {
            let fields = serde_json::Value::from(recording.differences(&Recording::default()));
            push_text(&mut bytes, &fields.to_string());
            return bytes;
        }
        let flags = (u32::from(!recording.no_follow) * FOLLOWS)
            | (u32::from(recording.on_fork == OnFork::Include) * INCLUDES)
            | (u32::from(recording.launches_ranks) * LAUNCHES_RANKS);
        let words = [flags, recording.slowest, recording.rank.unwrap_or(NO_RANK)];
        bytes.extend(words.map(u32::to_le_bytes).concat());
        if self.version == 2 {
            bytes.extend(recording.trace_limit.unwrap_or(0).to_le_bytes());
            bytes.extend((recording.counters.len() as u32).to_le_bytes());
            for name in &recording.counters {
                push_text(&mut bytes, name);
            }
        }
        bytes
    }

    pub fn read(mut input: impl Read) -> Result<Self> {
        let input = &mut input;
        ensure!(read_word(input)? == MAGIC, "that is no request of `ktau run`");
        let version = read_word(input)?;
        ensure!(
            (1..=VERSION).contains(&version),
            "ktau speaks version {version} of the protocol {DAEMONS_VERSION}{VERSION}: use the \
             ktau that came with this ktaud"
        );
        let pid = read_word(input)?;
        let recording =
            if version >= 3 { read_object(input)? } else { read_words(input, version)? };
        recording.check()?;
        Ok(Self { version, pid, recording })
    }

    pub fn takes_dumps(&self) -> bool {
        self.version >= 2
    }

    /// What to ask instead, if `refusal` is that of a daemon that speaks only an earlier version.
    pub fn after_refusal(&self, refusal: &str) -> Result<Self> {
        let version = (refusal.split_once(DAEMONS_VERSION))
            .and_then(|(_, rest)| rest.split_once(':')?.0.parse().ok())
            .filter(|version| (1..self.version).contains(version))
            .with_context(|| format!("ktaud refuses: {refusal}"))?;
        let request = Self { version, ..self.clone() };
        let understood = Self::read(&request.encode()[..])?.recording;
        recording::require_none(self.recording.differences(&understood).keys())?;
        Ok(request)
    }
}

fn push_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.as_bytes());
}

/// `None` if it is longer than `longest`, or no UTF-8.
fn read_text(input: &mut impl Read, longest: usize) -> Result<Option<String>> {
    let len = read_word(input)? as usize;
    if len > longest {
        return Ok(None);
    }
    let mut bytes = vec![0; len];
    input.read_exact(&mut bytes).context(INCOMPLETE)?;
    Ok(String::from_utf8(bytes).ok())
}

fn read_word(input: &mut impl Read) -> Result<u32> {
    read_array(input).map(u32::from_le_bytes).context(INCOMPLETE)
}

fn read_object(input: &mut impl Read) -> Result<Recording> {
    let fields = read_text(input, LONGEST_OBJECT)?.and_then(|it| serde_json::from_str(&it).ok());
    Recording::from_fields(fields.context("the request's options cannot be read")?)
}

fn read_words(input: &mut impl Read, version: u32) -> Result<Recording> {
    let flags = read_word(input)?;
    let mut recording = Recording {
        no_follow: flags & FOLLOWS == 0,
        on_fork: if flags & INCLUDES == 0 { OnFork::Exclude } else { OnFork::Include },
        launches_ranks: flags & LAUNCHES_RANKS != 0,
        slowest: read_word(input)?,
        rank: Some(read_word(input)?).filter(|&rank| rank != NO_RANK),
        ..Recording::default()
    };
    if version == 2 {
        let limit = u64::from_le_bytes(read_array(&mut *input).context(INCOMPLETE)?);
        recording.trace_limit = (limit > 0).then_some(limit);
        // One more than there may be is enough for a refusal.
        for _ in 0..read_word(input)?.min(MAX_COUNTERS as u32 + 1) {
            let name = read_text(input, LONGEST_COUNTER_NAME)?;
            recording.counters.push(name.context(NO_COUNTER_NAME)?);
        }
    }
    ensure!(
        flags & !(FOLLOWS | INCLUDES | LAUNCHES_RANKS) == 0,
        "the request has options that take root: use `sudo ktaud`"
    );
    Ok(recording)
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Refused(String),
    /// With the number of the discovery socket at which linked programs find the daemon.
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
            Self::Accepted(discovery) => (1, discovery.to_le_bytes().to_vec()),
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
            (1, Some(&discovery)) => Self::Accepted(u32::from_le_bytes(discovery)),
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

    fn recording() -> Recording {
        let (trace_limit, counters) = (Some(1 << 40), vec!["cycles".to_owned()]);
        Recording { slowest: 3, rank: Some(2), trace_limit, counters, ..Recording::default() }
    }

    fn request(version: u32, recording: Recording) -> Request {
        Request { version, pid: 7, recording }
    }

    fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_request_is_read_only_if_whole_current_and_unprivileged() {
        for version in [2, 3] {
            let mut bytes = request(version, recording()).encode();
            assert_eq!(Request::read(&bytes[..]).unwrap(), request(version, recording()));
            assert!((0..bytes.len()).all(|len| Request::read(&bytes[..len]).is_err()));
            bytes[4] = 9;
            assert!(Request::read(&bytes[..8]).unwrap_err().to_string().contains("version 9"));
            for bad in [
                Recording { on_fork: OnFork::Include, ..recording() },
                Recording { slowest: 1001, ..recording() },
                Recording { counters: vec!["x".repeat(65)], ..recording() },
                Recording { counters: (0..9).map(|n| n.to_string()).collect(), ..recording() },
            ] {
                assert!(
                    Request::read(&request(version, bad.clone()).encode()[..]).is_err(),
                    "{bad:?}"
                );
            }
        }
        let streaming = words(&[MAGIC, 1, 7, 4, 0, NO_RANK]);
        assert!(Request::read(&streaming[..]).unwrap_err().to_string().contains("take root"));
    }

    #[test]
    fn the_released_versions_keep_their_words() {
        let plain = Recording { trace_limit: None, counters: Vec::new(), ..recording() };
        let second = [words(&[MAGIC, 2, 7, 1, 3, 2, 0, 1 << 8, 1, 6]), b"cycles".to_vec()].concat();
        for (request, bytes) in
            [(request(1, plain), words(&[MAGIC, 1, 7, 1, 3, 2])), (request(2, recording()), second)]
        {
            assert_eq!(Request::read(&bytes[..]).unwrap(), request);
            assert_eq!(request.encode(), bytes);
        }
    }

    #[test]
    fn an_option_that_the_daemon_lacks_is_refused_by_name() {
        let mut later = words(&[MAGIC, 3, 7]);
        push_text(&mut later, r#"{"slowest":2,"colour":true}"#);
        assert!(Request::read(&later[..]).unwrap_err().to_string().contains("old for --colour:"));

        let answer = |version| {
            let refusal =
                format!("ktau speaks version 3 of the protocol and ktaud version {version}: use");
            request(3, recording()).after_refusal(&refusal).map_err(|error| error.to_string())
        };
        assert_eq!(answer(2), Ok(request(2, recording())));
        assert!(answer(1).unwrap_err().contains("too old for --counter and --trace:"));
        assert!(answer(3).unwrap_err().starts_with("ktaud refuses"));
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
