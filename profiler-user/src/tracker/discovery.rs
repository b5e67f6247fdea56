//! The abstract sockets at which starting programs ask whether they are followed, and which tell
//! other daemons that a session is alive.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use anyhow::{Context, Result};
use ktau_common::protocol::{AttachState, DISCOVERY_PREFIX, DISCOVERY_SOCKETS};

pub struct DiscoverySocket {
    pub number: u32,
    pub listener: UnixListener,
    /// The listener signals only new callers, so those that were left waiting must be remembered.
    pub may_have_callers: bool,
}

/// A process that has asked, and waits for the answer.
pub struct Caller {
    pub pid: u32,
    stream: UnixStream,
}

impl DiscoverySocket {
    pub fn open() -> Result<Self> {
        let bind = |number: u32| {
            let address =
                SocketAddr::from_abstract_name(format!("{DISCOVERY_PREFIX}{number}")).ok()?;
            let listener = UnixListener::bind_addr(&address).ok()?;
            Some(Self { number, listener, may_have_callers: false })
        };
        // Clients try only the first few discovery sockets, but a launched command is told its
        // daemon's.
        let discovery = (0..DISCOVERY_SOCKETS)
            .chain(unforeseeable_numbers(DISCOVERY_SOCKETS)?)
            .find_map(bind)
            .context("cannot listen on a Unix socket for linked programs")?;
        discovery.listener.set_nonblocking(true)?;
        Ok(discovery)
    }

    pub fn close(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
        while self.next_caller().is_some() {}
    }

    pub fn next_caller(&mut self) -> Option<Caller> {
        let accepted = self.listener.accept();
        self.may_have_callers = accepted.is_ok();
        let (stream, _) = accepted.ok()?;
        // A caller that this daemon's PID namespace cannot see has no pid.
        let pid = rustix::net::sockopt::socket_peercred(&stream)
            .map_or(0, |peer| peer.pid.as_raw_nonzero().get());
        Some(Caller { pid: pid as u32, stream })
    }
}

impl Caller {
    /// Dropping the caller instead is a no.
    pub fn admit(mut self, attach_state: AttachState) {
        // A new socket has room for this.
        let _ = self.stream.write_all(&attach_state.0.to_ne_bytes());
    }
}

/// A session's number, which no other living session has.
pub struct Token {
    pub number: u32,
    _claim: UnixDatagram,
}

impl Token {
    pub fn new() -> Result<Self> {
        unforeseeable_numbers(AttachState::FIRST_TOKEN)?
            .find_map(|number| Self::claim(number).ok())
            .context("cannot bind a Unix socket")
    }

    /// False once the daemon that had this number has gone, however it ended.
    pub fn is_alive(number: u32) -> bool {
        Self::claim(number).is_err()
    }

    fn claim(number: u32) -> io::Result<Self> {
        let address = SocketAddr::from_abstract_name(format!("ktau/1/session/{number}"))?;
        Ok(Self { number, _claim: UnixDatagram::bind_addr(&address)? })
    }
}

/// A few numbers for abstract names, which any user could bind first if they were known.
fn unforeseeable_numbers(least: u32) -> io::Result<std::ops::Range<u32>> {
    const ATTEMPTS: u32 = 100;
    let mut random = [0; 4];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    let first = u32::from_ne_bytes(random).clamp(least, u32::MAX - ATTEMPTS);
    Ok(first..first + ATTEMPTS)
}
