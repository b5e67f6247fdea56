//! Asks the collector for the plan for a file.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use ktau_core::format::patch_plan::{PatchPlan, Planner};
use rustix::buffer::spare_capacity;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, retry_on_intr};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};

/// A collector that is stopped must not hold the program up for good.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn open(path: impl rustix::path::Arg) -> io::Result<OwnedFd> {
    fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

pub fn read_to_end(input: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(4096);
        if retry_on_intr(|| io::read(input, spare_capacity(&mut bytes)))? == 0 {
            return Ok(bytes);
        }
    }
}

/// `None` if no pattern is about the file.
pub fn ask(planner: &Planner, file: &OwnedFd, is_program: bool) -> io::Result<Option<PatchPlan>> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    for direction in [Timeout::Send, Timeout::Recv] {
        sockopt::set_socket_timeout(&socket, direction, Some(PATIENCE))?;
    }
    let address = SocketAddrUnix::new_abstract_name(planner.socket_name().as_bytes())?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    if peer_uid(&socket) != Some(planner.uid) {
        return Err(io::Errno::PERM);
    }
    let (files, request) = ([file.as_fd()], planner.request(is_program));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    let request = [IoSlice::new(&request)];
    retry_on_intr(|| net::sendmsg(&socket, &request, &mut control, SendFlags::NOSIGNAL))?;
    match &read_to_end(&socket)?[..] {
        [] => Ok(None),
        answer => PatchPlan::decode(answer).map(Some).ok_or(io::Errno::PROTO),
    }
}

/// rustix's own cannot hold the pid of 0 that a peer outside this PID namespace has.
fn peer_uid(socket: &OwnedFd) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (std::os::fd::AsRawFd::as_raw_fd(socket), (&raw mut peer).cast());
    // SAFETY: both pointers are to locals, and `len` is the size of the first.
    let status = unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut len)
    };
    (status == 0).then_some(peer.uid)
}
