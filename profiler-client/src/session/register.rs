//! Gets a thread its slot and its memory from the daemon. See [`ktau_common::protocol`].

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ktau_common::protocol::{AttachState, NO_DESCRIPTOR, Op, RegisterReply, VERSION};
use ktau_common::slot::SLOT_BYTES;
use ktau_common::task::TaskOptions;
use ktau_core::os::arch::{Arch, Native};

use super::daemon::{self, Waited};
use crate::process::control_page::{self, CONTROL_PAGE};
use crate::process::memory::{SharedFiles, ThreadMemory};
use crate::process::{self, process_slot};
use crate::sys::{self, Descriptor};

/// How long a daemon that seems to be running can hold a thread up.
const TIMEOUT: Duration = Duration::from_secs(2);
/// For this long after that, no thread asks.
const BACKOFF_SECONDS: u64 = 30;

static BACKOFF_ENDS: AtomicU64 = AtomicU64::new(0);

/// Call with signals blocked for own work.
pub fn request(attach_state: AttachState) -> Option<(ThreadMemory, RegisterReply)> {
    let _locked = CONTROL_PAGE.registering.lock();
    let ask = |descriptor: u32| {
        sys::mark(Op::Request, u64::from(attach_state.token()) << 32 | u64::from(descriptor))
    };
    if daemon::is_deaf(attach_state) {
        return None;
    }
    let may_ask = seconds() >= BACKOFF_ENDS.load(Relaxed)
        && control_page::attach_state().token() == attach_state.token()
        && !daemon::is_reported_halted(attach_state);
    let Some([ours, theirs]) = may_ask.then(socket_pair).flatten() else {
        // This only has the loss counted.
        ask(NO_DESCRIPTOR);
        return None;
    };
    ask(theirs.0 as u32);
    let has_slot = process_slot::get(attach_state).is_some();
    let mut waited = daemon::wait(&ours, TIMEOUT, || match has_slot {
        true => daemon::is_deaf(attach_state) || daemon::is_reported_halted(attach_state),
        false => daemon::pid(attach_state).is_some_and(daemon::has_halted),
    });
    drop(theirs);
    // Just before it answers a child, the daemon turns the echoes from the parent's slot to the new
    // one. By then it holds the other end of the socket, which otherwise has just hung up.
    if waited == Waited::GaveUp && process_slot::is_inherited(attach_state, process::lineage()) {
        waited = daemon::wait(&ours, TIMEOUT, || daemon::is_reported_halted(attach_state));
    }
    if waited != Waited::Answered {
        if !has_slot {
            // If the daemon is there after all, it wakes the process again.
            control_page::replace(attach_state, AttachState::DORMANT);
        } else if waited == Waited::TimedOut {
            BACKOFF_ENDS.store(seconds() + BACKOFF_SECONDS, Relaxed);
        }
        return None;
    }
    let (reply, slots, arena) = receive(&ours)?;
    let slot_offset = reply.slot_index as usize * SLOT_BYTES;
    // The daemon takes this for the process's first slot even if the thread cannot use it.
    process_slot::offer(attach_state, process::lineage(), &slots, slot_offset);
    // A thread that announces its boundaries is traced by its announcements.
    let has_ring =
        reply.options & (TaskOptions::TRACE | TaskOptions::ANNOUNCE) == TaskOptions::TRACE;
    let files = SharedFiles { arena: &arena?, slots: &slots, slot_offset, has_ring };
    Some((ThreadMemory::new(Some(files))?, reply))
}

fn seconds() -> u64 {
    Native::uncounted_monotonic_time().tv_sec as u64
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

fn receive(socket: &Descriptor) -> Option<(RegisterReply, Descriptor, Option<Descriptor>)> {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        descriptors: [c_int; 2],
    }
    let mut reply = RegisterReply::default();
    let mut data =
        libc::iovec { iov_base: (&raw mut reply).cast(), iov_len: size_of::<RegisterReply>() };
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
    (len == size_of::<RegisterReply>() && reply.version == VERSION)
        .then_some((reply, slots?, arena))
}
