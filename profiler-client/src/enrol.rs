//! Gets a thread its slot and its memory from the daemon. See [`ktau_common::protocol`].

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ktau_common::protocol::{NO_DESCRIPTOR, Op, Ticket, VERSION, Welcome};
use ktau_common::slot::SLOT_BYTES;
use ktau_common::task::option;
use ktau_core::arch;

use crate::beacon::{self, BEACON};
use crate::memory::Memory;
use crate::process;
use crate::sys::{self, Descriptor};

/// How long a stopped or killed daemon can hold a thread up.
const PATIENCE: Duration = Duration::from_secs(2);
/// For this long after that, no thread asks.
const RESPITE_SECONDS: u64 = 30;

static RESPITE_ENDS: AtomicU64 = AtomicU64::new(0);

/// Whether the daemon's programs are attached and following this thread. Without a home slot there
/// is no telling, and the request finds out.
pub fn is_heard(ticket: Ticket) -> bool {
    // Threads share a few places for the echo, so one can be overwritten.
    process::home(ticket).is_none_or(|home| {
        (0..4).any(|_| {
            let cookie = arch::cycles().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(8);
            sys::mark(Op::Begin, cookie);
            home.ack(cookie).get() == cookie
        })
    })
}

/// Call with signals blocked for own work.
pub fn request(ticket: Ticket) -> Option<(Memory, Welcome)> {
    let _locked = BEACON.enrolling.lock();
    let ask = |descriptor: u32| {
        sys::mark(Op::Request, u64::from(ticket.token()) << 32 | u64::from(descriptor))
    };
    let may_ask = seconds() >= RESPITE_ENDS.load(Relaxed) && beacon::ticket() == ticket;
    let Some([ours, theirs]) = may_ask.then(socket_pair).flatten() else {
        ask(NO_DESCRIPTOR);
        return None;
    };
    ask(theirs.0 as u32);
    if !ours.wait(PATIENCE) {
        match process::home(ticket) {
            Some(_) => RESPITE_ENDS.store(seconds() + RESPITE_SECONDS, Relaxed),
            // The daemon that left the ticket is gone.
            None => _ = beacon::replace(ticket, Ticket::DORMANT),
        }
        return None;
    }
    drop(theirs);
    let (welcome, slots, arena) = receive(&ours)?;
    let offset = welcome.slot_index as usize * SLOT_BYTES;
    // The daemon takes this slot for the home even if the thread cannot use it.
    process::offer_home(ticket, &slots, offset);
    let arena = arena?;
    let memory = Memory::new(Some((&arena, &slots, offset)))?;
    // A thread that announces its boundaries is traced by its announcements.
    let is_traced = welcome.options & (option::TRACE | option::ANNOUNCE) == option::TRACE;
    Some((if is_traced { memory.with_ring(&arena)? } else { memory }, welcome))
}

fn seconds() -> u64 {
    arch::uncounted_monotonic_time().tv_sec as u64
}

fn socket_pair() -> Option<[Descriptor; 2]> {
    let mut ends: [c_int; 2] = [-1; 2];
    let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC;
    // SAFETY: the pointer is to a local pair.
    unsafe {
        sys::call(
            libc::SYS_socketpair,
            [libc::AF_UNIX as usize, kind as usize, 0, &raw mut ends as usize],
        )
    }?;
    Some(ends.map(Descriptor))
}

fn receive(socket: &Descriptor) -> Option<(Welcome, Descriptor, Option<Descriptor>)> {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        descriptors: [c_int; 2],
    }
    let mut welcome = Welcome::default();
    let mut data =
        libc::iovec { iov_base: (&raw mut welcome).cast(), iov_len: size_of::<Welcome>() };
    // SAFETY: zeros are valid for both C structures.
    let (mut message, header): (libc::msghdr, _) = unsafe { std::mem::zeroed() };
    let mut rights = Rights { header, descriptors: [-1; 2] };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) =
        ((&raw mut rights).cast(), size_of::<Rights>() as _);
    let flags = (libc::MSG_CMSG_CLOEXEC | libc::MSG_DONTWAIT) as usize;
    // SAFETY: the message points to locals, with their sizes.
    let len = unsafe {
        sys::call(libc::SYS_recvmsg, [socket.number(), &raw mut message as usize, flags])
    }?;
    // A program at its limit of descriptors gets fewer than were sent.
    let [slots, arena] = rights.descriptors.map(|number| (number >= 0).then(|| Descriptor(number)));
    (len == size_of::<Welcome>() && welcome.version == VERSION).then_some((welcome, slots?, arena))
}
