//! What the whole process knows: whom it records for, and what it may still do.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use ktau_common::protocol::Ticket;
use ktau_common::slot::{SLOT_BYTES, Slot};

use crate::beacon::{self, BEACON};
use crate::sys::{self, Descriptor};
use crate::{door, local};

/// The ticket under which the beacon was armed, for a child that finds the beacon wiped.
static ARMED_WITH: AtomicU64 = AtomicU64::new(Ticket::FRESH.0);
static LINEAGE: AtomicU32 = AtomicU32::new(1);
/// A mapping of the process's first slot, and the token of the daemon that it came from.
static HOME: AtomicUsize = AtomicUsize::new(0);
static HOME_TOKEN: AtomicU32 = AtomicU32::new(0);
/// The process that the home slot was given to. A child uses its parent's until it has its own.
static HOME_LINEAGE: AtomicU32 = AtomicU32::new(0);

/// Differs from that of every ancestor process, and is never 0.
pub fn lineage() -> u32 {
    LINEAGE.load(Relaxed)
}

/// The ticket, after dealing with a start-up or a fork if there has been one.
pub fn settled_ticket() -> Ticket {
    let armed_with = Ticket(ARMED_WITH.load(Acquire));
    if armed_with != Ticket::FRESH && BEACON.pid.load(Relaxed) == 0 {
        settle_child(armed_with);
    } else if beacon::replace(Ticket::FRESH, Ticket::DORMANT) {
        let ticket = door::ask().or_else(local::configure);
        beacon::replace(Ticket::DORMANT, ticket.unwrap_or(Ticket::DORMANT));
    }
    beacon::ticket()
}

fn settle_child(parents: Ticket) {
    let is_followed = parents.follows() || parents.token() == Ticket::LOCAL.token();
    // Any pid will do for a child that may not ask for its own, since it will not record.
    let (pid, ticket) = match is_followed && !is_sandboxed() {
        true => (sys::getpid(), parents.forked()),
        false => (u32::MAX, Ticket::DORMANT),
    };
    if BEACON.pid.compare_exchange(0, pid, Relaxed, Relaxed).is_ok() {
        LINEAGE.fetch_add(1, Relaxed);
        ARMED_WITH.store(ticket.0, Release);
        beacon::replace(Ticket::FRESH, ticket);
    }
}

/// Prepares the process to record under `ticket`. False in a process that the ticket is not for.
pub fn arm(ticket: Ticket) -> bool {
    let pid = sys::getpid();
    match BEACON.pid.load(Relaxed) {
        // Woken, and forked before its first region.
        0 if ticket.is_from_daemon() && ticket.pid() != pid && !ticket.follows() => {
            beacon::replace(ticket, Ticket::DORMANT);
            return false;
        }
        0 | u32::MAX => {
            BEACON.pid.store(pid, Relaxed);
            let page =
                [&raw const BEACON as usize, size_of_val(&BEACON), libc::MADV_WIPEONFORK as usize];
            // SAFETY: the beacon is a whole page of zero-initialised data, and zeros are valid.
            unsafe { sys::call(libc::SYS_madvise, page) };
        }
        owner if owner != pid => return false,
        _ => {}
    }
    ARMED_WITH.store(ticket.0, Release);
    true
}

/// A daemon may have withdrawn or replaced the ticket, which the child is about to lose sight of.
pub fn before_fork() {
    if is_armed() && BEACON.pid.load(Relaxed) != 0 {
        ARMED_WITH.store(beacon::ticket().0, Release);
    }
}

/// Wipes the beacon by hand, for kernels and sandboxes in which `madvise` did not take.
pub fn in_child() {
    BEACON.ticket.store(Ticket::FRESH.0, Relaxed);
    BEACON.pid.store(0, Relaxed);
    BEACON.enrolling.reset();
    BEACON.mapping.reset();
    BEACON.collecting.reset();
}

pub fn is_armed() -> bool {
    ARMED_WITH.load(Acquire) != Ticket::FRESH.0
}

/// True once a seccomp filter might kill the process for the library's system calls.
pub fn is_sandboxed() -> bool {
    any_home().is_some_and(|home| home.sandboxed.get() != 0)
}

/// The slot in which this daemon's programs answer, if there is one yet.
pub fn home(ticket: Ticket) -> Option<&'static Slot> {
    any_home().filter(|_| HOME_TOKEN.load(Acquire) == ticket.token())
}

fn any_home() -> Option<&'static Slot> {
    // SAFETY: it is a mapping of a slot's size that is replaced in place, and never unmapped.
    unsafe { (HOME.load(Acquire) as *const Slot).as_ref() }
}

/// Keeps the slot as the process's home if it has none, as the daemon does. Hold `enrolling`.
pub fn offer_home(ticket: Ticket, slots: &Descriptor, offset: usize) {
    if home(ticket).is_some() && HOME_LINEAGE.load(Relaxed) == lineage() {
        return;
    }
    // SAFETY: an earlier home is this module's own mapping, of the same length.
    let mapped =
        unsafe { sys::map(HOME.load(Relaxed), SLOT_BYTES, libc::PROT_READ, Some((slots, offset))) };
    if let Some(address) = mapped {
        HOME.store(address, Release);
        HOME_LINEAGE.store(lineage(), Relaxed);
        HOME_TOKEN.store(ticket.token(), Release);
    }
}
