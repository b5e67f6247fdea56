//! The protocol between `ktau run` and `ktaud serve`, on a Unix stream socket. Version [`VERSION`].
//!
//! ```text
//! client  "KTAU", version, pid, options, slowest, rank      32 bits each, little-endian
//! daemon  Accepted, or Refused and the end
//! client  any byte, each time that it wants a snapshot
//! daemon  Record
//! client  closes its side for writing
//! daemon  Record, of a finished run; it may also send this unasked
//!
//! reply   kind (8 bits), length (64 bits), payload
//! ```
//!
//! The first eight bytes and the form of a refusal are the same in every version. The daemon is
//! never sent a path, a name or a descriptor.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use ktau_common::task::option;
use ktau_core::profile::Profile;
use ktau_core::{record, text};

use crate::options::MOST_SLOWEST;

pub const VERSION: u32 = 1;
pub const DEFAULT_SOCKET: &str = "/run/ktau/ktaud.sock";
pub const SOCKET_VARIABLE: &str = "KTAU_SOCKET";
pub const SNAPSHOT_REQUEST: &[u8] = b"s";

const NO_RANK: u32 = u32::MAX;
const MAGIC: u32 = u32::from_le_bytes(*b"KTAU");
/// The bits of [`option`] that a client may choose.
const CLIENT_OPTIONS: u32 = option::FOLLOW | option::INCLUDE | option::PROMPT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The client's child, which has yet to execute its command, in the client's PID namespace.
    pub pid: u32,
    pub options: u32,
    pub slowest: u32,
    /// Other collectors write the other ranks of its job.
    pub rank: Option<u32>,
}

impl Request {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let words =
            [MAGIC, VERSION, self.pid, self.options, self.slowest, self.rank.unwrap_or(NO_RANK)];
        out.write_all(words.map(u32::to_le_bytes).as_flattened())
    }

    pub fn read(mut input: impl Read) -> Result<Self> {
        let mut word =
            || read_array(&mut input).map(u32::from_le_bytes).context("the request is incomplete");
        ensure!(word()? == MAGIC, "that is no request of `ktau run`");
        let version = word()?;
        ensure!(
            version == VERSION,
            "ktau speaks version {version} of the protocol and ktaud version {VERSION}: use the \
             ktau that came with this ktaud"
        );
        let request = Self {
            pid: word()?,
            options: word()?,
            slowest: word()?,
            rank: Some(word()?).filter(|&rank| rank != NO_RANK),
        };
        ensure!(
            request.options & !CLIENT_OPTIONS == 0 && request.slowest <= MOST_SLOWEST,
            "the request has options that take root: use `sudo ktaud`"
        );
        Ok(request)
    }
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Refused(String),
    /// With the number of the door at which linked programs find the daemon.
    Accepted(u32),
    Record(Box<Profile>),
}

impl Reply {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let (kind, payload) = match self {
            Self::Refused(reason) => (0, reason.clone().into_bytes()),
            Self::Accepted(door) => (1, door.to_le_bytes().to_vec()),
            Self::Record(profile) => (2, record::encode(profile)),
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

    const REQUEST: Request = Request { pid: 7, options: option::FOLLOW, slowest: 3, rank: Some(2) };

    fn sent(request: Request) -> Vec<u8> {
        let mut bytes = Vec::new();
        request.write(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_request_is_read_only_if_whole_current_and_unprivileged() {
        let mut bytes = sent(REQUEST);
        assert_eq!(Request::read(&bytes[..]).unwrap(), REQUEST);
        assert!((0..bytes.len()).all(|len| Request::read(&bytes[..len]).is_err()));
        bytes[4] = 9;
        assert!(Request::read(&bytes[..8]).unwrap_err().to_string().contains("version 9"));
        assert!(Request::read(&sent(Request { options: option::STREAM, ..REQUEST })[..]).is_err());
        assert!(Request::read(&sent(Request { slowest: 1001, ..REQUEST })[..]).is_err());
    }

    #[test]
    fn a_reply_is_read_only_if_whole() {
        for reply in
            [Reply::Refused("no".into()), Reply::Accepted(3), Reply::Record(Box::default())]
        {
            let mut bytes = Vec::new();
            reply.write(&mut bytes).unwrap();
            assert_eq!(Reply::read(&bytes[..]).unwrap(), reply);
            assert!((0..bytes.len()).all(|len| Reply::read(&bytes[..len]).is_err()));
        }
    }
}
