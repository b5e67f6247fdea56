//! Asks, once at start-up, whether some ktaud is following this process.

use std::ffi::CStr;
use std::io::Write;
use std::time::Duration;

use ktau_common::protocol::{DOOR_PREFIX, DOORS, Op, Ticket};
use ktau_core::arch;
use ktau_core::door::{self, Directions, UNKNOWN_FILTERS};

use crate::sys::{self, Descriptor, SignalsBlocked};

/// A daemon answers within a millisecond unless it has been stopped.
const PATIENCE: Duration = Duration::from_secs(1);
/// What root's uid looks like from inside a user namespace.
const OVERFLOW_UID: u32 = 65_534;

/// What the collector that launched this process has left for it.
pub fn named() -> Option<Directions> {
    Directions::parse(variable(door::VARIABLE)?.to_str().ok()?)
}

/// An environment variable, unless the program is privileged and its environment is not its own.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the name is a C string. Callers use the value before the program can change it.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        (libc::getauxval(libc::AT_SECURE) == 0 && !value.is_null()).then(|| CStr::from_ptr(value))
    }
}

pub fn ask() -> Option<Ticket> {
    let named = named();
    // An unknown filter might kill the process for connecting. ktaud can see what the filter
    // allows, and wakes the process a moment later if that is safe.
    if seccomp_filters() != named.map_or(0, |named| named.seccomp_filters) {
        return None;
    }
    let _blocked = SignalsBlocked::for_own_work(0);
    let mut socket = None;
    let first = named.map(|named| named.door);
    let mut doors = first.into_iter().chain((0..DOORS).filter(|&door| Some(door) != first));
    doors.find_map(|door| knock(&mut socket, door, Some(door) == first))
}

/// Opening a file is what the loader has just done, so a filter that came through exec allows it.
fn seccomp_filters() -> u32 {
    let mut status = [0_u8; 4096];
    let uncounted = |number, arguments| {
        // SAFETY: the calls below pass a literal, a local buffer and their own descriptor.
        usize::try_from(unsafe { arch::marked_syscall(number, arguments, Op::Uncounted, 0) }).ok()
    };
    let (path, flags) = (c"/proc/thread-self/status", libc::O_RDONLY | libc::O_CLOEXEC);
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags as usize, 0];
    let Some(file) = uncounted(libc::SYS_openat, arguments) else { return UNKNOWN_FILTERS };
    let len = uncounted(libc::SYS_read, [file, status.as_mut_ptr() as usize, status.len(), 0])
        .unwrap_or(0);
    uncounted(libc::SYS_close, [file, 0, 0, 0]);
    // Without the line the kernel has no seccomp, unless a long list of groups has pushed it out.
    let is_whole = (1..status.len()).contains(&len);
    door::seccomp_filters(&status[..len]).unwrap_or(if is_whole { 0 } else { UNKNOWN_FILTERS })
}

/// `socket` is kept from door to door until one connects.
fn knock(socket: &mut Option<Descriptor>, door: u32, is_named: bool) -> Option<Ticket> {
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
    write!(rest, "{DOOR_PREFIX}{door}").ok()?;
    let unused = rest.len();
    let len = address.len() - unused;
    // SAFETY: the pointer is to a local of at least that length.
    unsafe {
        sys::call(libc::SYS_connect, [socket.as_ref()?.number(), address.as_ptr() as usize, len])
    }?;
    let socket = socket.take()?;

    // Anybody can bind an abstract name, and must not be able to hold programs up.
    let uid = peer_uid(&socket)?;
    // SAFETY: it takes no arguments.
    let own_uid = unsafe { sys::call(libc::SYS_geteuid, []) }? as u32;
    if !(uid == 0 || uid == own_uid || is_named && uid == OVERFLOW_UID) || !socket.wait(PATIENCE) {
        return None;
    }
    let mut ticket = 0_u64;
    // SAFETY: the pointer is to a local of that size.
    let len = unsafe { sys::call(libc::SYS_read, [socket.number(), &raw mut ticket as usize, 8]) }?;
    Some(Ticket(ticket & Ticket::LARGEST)).filter(|ticket| len == 8 && ticket.is_from_daemon())
}

fn peer_uid(socket: &Descriptor) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
    let arguments = [socket.number(), level, option, &raw mut peer as usize, &raw mut len as usize];
    // SAFETY: both pointers are to locals.
    unsafe { sys::call(libc::SYS_getsockopt, arguments) }?;
    Some(peer.uid)
}
