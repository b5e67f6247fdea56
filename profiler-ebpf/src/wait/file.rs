//! Names a file from the kernel's own structures. Descriptors are reused, and `/proc` comes too
//! late.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use ktau_common::shared::opaque;
use ktau_common::stack::mix;
use ktau_common::wait::record::{FileFlags, FileRecord};

use super::tables;
use crate::config::config;
use crate::maps::Urgency;
use crate::memory::Address;
use crate::network::{AF_INET, AF_INET6, S_IFMT, S_IFSOCK};
use crate::stack::buffer::{Buffer, with_buffer};
use crate::stack::{code, ring};
use crate::thread::Thread;

const AF_UNIX: u16 = 1;
const TCP_LISTEN: u8 = 10;
/// The room in a `sockaddr_un`, after the two bytes of its family.
const UNIX_NAME_BYTES: u64 = 108;

/// The `struct file` behind a descriptor of a thread that need not be the current one, or null.
#[inline(always)]
pub fn behind(thread: Thread, descriptor: u32) -> Address {
    let task = Address(thread.0.address.get());
    let table = task.follow(config!(offsets.task_files)).follow(config!(offsets.files_fdt));
    if descriptor >= table.field(config!(offsets.fdtable_max_fds)) {
        return Address(0);
    }
    Address(table.follow(config!(offsets.fdtable_fd)).0 + u64::from(descriptor) * 8).follow(0)
}

/// 0 for no file.
#[inline(always)]
pub fn id(thread: Thread, file: Address) -> u64 {
    identify_file(thread.number(), file.0)
}

/// Whether the file is a connection that a listening socket has accepted.
#[inline(always)]
pub fn is_accepted(file: Address) -> bool {
    let Some(sock) = sock_of(file) else { return false };
    match sock.field(config!(offsets.sock_family)) {
        AF_UNIX => unix_field(sock, config!(waits.unix_address)).0 != 0,
        // It is copied from the listening socket.
        _ => sock.field::<u32>(config!(waits.sock_max_backlog)) != 0,
    }
}

#[inline(always)]
fn mode_of(file: Address) -> u16 {
    file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_mode))
}

#[inline(always)]
fn sock_of(file: Address) -> Option<Address> {
    (file.0 != 0 && mode_of(file) & S_IFMT == S_IFSOCK)
        .then(|| file.follow(config!(offsets.file_private_data)).follow(config!(offsets.socket_sk)))
}

#[inline(always)]
fn unix_field(sock: Address, offset: u32) -> Address {
    if offset == 0 || sock.0 == 0 { Address(0) } else { sock.follow(offset) }
}

/// A global function, since it is needed in many places.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn identify_file(thread: u32, file: u64) -> u64 {
    let Some(thread) = Thread::numbered(thread).filter(|_| file != 0) else { return 0 };
    let file = Address(file);
    let inode = file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_ino));
    // A new file often gets the inode and the memory of a deleted one, and a socket a new peer.
    let dentry = file.follow(config!(stack_offsets.file_dentry));
    let name = match sock_of(file) {
        Some(sock) => sock.field::<u16>(config!(waits.sock_peer_port)).into(),
        None => dentry.field(config!(waits.dentry_hash)),
    };
    let id = tables::id_for(thread, mix(mix(dentry.0, inode), name));
    tables::describe_once(id, || {
        with_buffer(|buffer| describe(buffer, thread, file, id)) == Some(true)
    });
    id
}

#[inline(never)]
fn describe(buffer: &mut Buffer, thread: Thread, file: Address, id: u64) -> bool {
    let record = buffer.mapping.record_as::<FileRecord>();
    record.header = ring::header(FileRecord::KIND, thread.0);
    record.inode = file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_ino));
    (record.id, record.mode) = (id, mode_of(file).into());
    match sock_of(file) {
        Some(sock) => describe_socket(buffer, sock),
        None => {
            let dentry = file.follow(config!(stack_offsets.file_dentry));
            let mount = file.follow(config!(stack_offsets.file_mount));
            let is_unlinked = dentry.follow(config!(stack_offsets.dentry_parent)).0 == dentry.0
                && mount.follow(config!(stack_offsets.vfsmount_root)).0 != dentry.0;
            record.flags = if is_unlinked { FileFlags::UNLINKED.bits() } else { 0 };
            code::write_path(buffer, Address(thread.0.address.get()), file);
        }
    }
    let bytes = size_of::<FileRecord>() as u64 + buffer.path.bytes;
    ring::send_part(&buffer.mapping, bytes, ring::wakeup_flags(Urgency::Normal))
}

#[inline(always)]
fn describe_socket(buffer: &mut Buffer, sock: Address) {
    buffer.path.bytes = 0;
    let record = buffer.mapping.record_as::<FileRecord>();
    let family: u16 = sock.field(config!(offsets.sock_family));
    let is_listening = sock.field::<u8>(config!(waits.sock_state)) == TCP_LISTEN;
    (record.family, record.flags) = (family.into(), 0);
    if family == AF_UNIX {
        let own = unix_field(sock, config!(waits.unix_address));
        let peer = unix_field(sock, config!(waits.unix_peer));
        record.flags = flags(own.0 != 0, !is_listening);
        let name = if own.0 != 0 { own } else { unix_field(peer, config!(waits.unix_address)) };
        return copy_unix_name(buffer, name);
    } else if family != AF_INET && family != AF_INET6 {
        return;
    }
    let peer_port = u16::from_be(sock.field(config!(waits.sock_peer_port)));
    let has_peer = peer_port != 0;
    let has_backlog = sock.field::<u32>(config!(waits.sock_max_backlog)) != 0;
    record.flags = flags(has_backlog || !has_peer, has_peer);
    record.port = if has_peer { peer_port } else { sock.field(config!(waits.sock_port)) }.into();
    let offset = match (family, has_peer) {
        (AF_INET, true) => config!(waits.sock_peer_address),
        (AF_INET, false) => config!(waits.sock_address),
        (_, true) => config!(waits.sock_peer_address6),
        (_, false) => config!(waits.sock_address6),
    };
    record.address[0] = sock.field(offset);
    record.address[1] = sock.field(offset + 8);
}

#[inline(always)]
fn flags(is_server: bool, is_connected: bool) -> u32 {
    (u32::from(is_server) * FileFlags::SERVER.bits())
        | (u32::from(is_connected) * FileFlags::CONNECTED.bits())
}

/// `address` is a `struct unix_address`, or null.
#[inline(always)]
fn copy_unix_name(buffer: &mut Buffer, address: Address) {
    if address.0 == 0 {
        return;
    }
    let length: u32 = address.field(config!(waits.unix_address_length));
    let bytes = opaque(u64::from(length).wrapping_sub(2));
    if bytes <= UNIX_NAME_BYTES {
        let name = address.0 + u64::from(config!(waits.unix_address_name)) + 2;
        let room = buffer.mapping.path.as_mut_ptr();
        // SAFETY: the path has that much room, and the helper checks the source.
        unsafe { bpf_probe_read_kernel(room.cast(), bytes as u32, name as _) };
        buffer.path.bytes = bytes;
    }
}
