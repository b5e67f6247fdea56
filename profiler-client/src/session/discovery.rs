//! Asks, once at start-up, whether some ktaud is following this process.

use std::io::Write;
use std::time::Duration;

use ktau_common::protocol::{
    AttachState, DISCOVERY_PREFIX, DISCOVERY_SOCKETS, DISCOVERY_VARIABLE, NO_DESCRIPTOR, NO_TOKEN,
    Op,
};
use ktau_core::os::discovery::{self, Directions, UNKNOWN_FILTERS};

use super::daemon::{self, Waited};
use crate::sys::{self, Descriptor, SignalsBlocked, environment};

/// A daemon answers within a millisecond unless it is stuck.
const TIMEOUT: Duration = Duration::from_secs(1);
/// What root's uid looks like from inside a user namespace.
const OVERFLOW_UID: u32 = 65_534;
const STATUS_BYTES: usize = 4096;

/// What the collector that launched this process has left for it.
pub fn named() -> Option<Directions> {
    environment::parse(DISCOVERY_VARIABLE, |value| Directions::parse(str::from_utf8(value).ok()?))
}

pub fn ask() -> Option<AttachState> {
    let named = named();
    // An unknown filter might kill the process for connecting. ktaud can see what the filter
    // allows, and wakes the process a moment later if that is safe.
    if seccomp_filters() != named.map_or(0, |named| named.seccomp_filters) {
        return None;
    }
    let _blocked = SignalsBlocked::for_own_work();
    let mut socket = None;
    let first = named.map(|named| named.discovery);
    let mut numbers =
        first.into_iter().chain((0..DISCOVERY_SOCKETS).filter(|&number| Some(number) != first));
    let mut gave_up = false;
    let found = numbers.find_map(|number| {
        let (daemon, pid) = connect(&mut socket, number, Some(number) == first)?;
        // A daemon in a PID namespace that this process cannot see has a pid of 0.
        let waited = daemon::wait(&daemon, TIMEOUT, || pid != 0 && daemon::has_halted(pid));
        gave_up |= waited != Waited::Answered;
        (waited == Waited::Answered).then(|| read_answer(&daemon))?
    });
    if found.is_none() && gave_up {
        // A daemon that follows this process counts the loss.
        sys::mark(Op::Request, u64::from(NO_TOKEN) << 32 | u64::from(NO_DESCRIPTOR));
    }
    found
}

/// Opening a file is what the loader has just done, so a filter that came through exec allows it.
fn seccomp_filters() -> u32 {
    let mut status = [0_u8; STATUS_BYTES];
    let Some(text) = sys::read_file(c"/proc/thread-self/status", &mut status) else {
        return UNKNOWN_FILTERS;
    };
    // Without the line the kernel has no seccomp, unless a long list of groups has pushed it out.
    let is_whole = (1..STATUS_BYTES).contains(&text.len());
    discovery::seccomp_filters(text).unwrap_or(if is_whole { 0 } else { UNKNOWN_FILTERS })
}

/// A connection to the discovery socket with this number, and its daemon's pid. `socket` is reused
/// until it connects.
fn connect(
    socket: &mut Option<Descriptor>,
    number: u32,
    is_named: bool,
) -> Option<(Descriptor, u32)> {
    if socket.is_none() {
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        // SAFETY: it takes numbers.
        let made = unsafe { sys::call(libc::SYS_socket, [libc::AF_UNIX as usize, kind as usize]) };
        *socket = Some(Descriptor(made? as _));
    }
    // A `sockaddr_un`: the family, then a NUL for an abstract name.
    let mut address = [0_u8; 40];
    address[..2].copy_from_slice(&(libc::AF_UNIX as u16).to_ne_bytes());
    let mut rest = &mut address[3..];
    write!(rest, "{DISCOVERY_PREFIX}{number}").ok()?;
    let unused = rest.len();
    let len = address.len() - unused;
    // SAFETY: the pointer is to a local of at least that length.
    unsafe {
        sys::call(libc::SYS_connect, [socket.as_ref()?.number(), address.as_ptr() as usize, len])
    }?;
    let socket = socket.take()?;

    // Anybody can bind an abstract name, and must not be able to hold programs up.
    let libc::ucred { uid, pid, .. } = peer(&socket)?;
    // SAFETY: it takes no arguments.
    let own_uid = unsafe { sys::call(libc::SYS_geteuid, []) }? as u32;
    let is_trusted = uid == 0 || uid == own_uid || is_named && uid == OVERFLOW_UID;
    is_trusted.then_some((socket, pid as u32))
}

fn read_answer(socket: &Descriptor) -> Option<AttachState> {
    let mut attach_state = 0_u64;
    // SAFETY: the pointer is to a local of that size.
    let len =
        unsafe { sys::call(libc::SYS_read, [socket.number(), &raw mut attach_state as usize, 8]) }?;
    Some(AttachState(attach_state & AttachState::LARGEST))
        .filter(|attach_state| len == 8 && attach_state.is_from_daemon())
}

fn peer(socket: &Descriptor) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
    let arguments = [socket.number(), level, option, &raw mut peer as usize, &raw mut len as usize];
    // SAFETY: both pointers are to locals.
    unsafe { sys::call(libc::SYS_getsockopt, arguments) }?;
    Some(peer)
}
