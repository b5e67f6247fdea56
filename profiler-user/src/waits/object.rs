//! Names what a thread waits for, as `strace -y` and `ss` would.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use ktau_common::wait::record::{FileFlags, FileRecord, SITE_PART_BYTES};
use ktau_common::wait::{Subject, ThreadWait};
use ktau_core::model::waits::{EPOLL_INSTANCE, WaitKind};
use ktau_core::text;

use crate::model::waits::{GIL, ObjectRole, RawObject};

/// A variable of up to this size is one lock or one condition variable, not a structure with many.
const LARGEST_LOCK_BYTES: u64 = 64;

/// `rest` is what follows the record.
pub fn of_file(record: &FileRecord, rest: &[u8]) -> RawObject {
    let flags = FileFlags::from_bits_retain(record.flags);
    let parts = || rest.rsplit(|&byte| byte == 0).filter(|part| !part.is_empty());
    let path = || match flags.contains(FileFlags::UNLINKED) {
        true => text::from_bytes(parts().next().unwrap_or_default()),
        false => format!("/{}", text::from_bytes(&Vec::from_iter(parts()).join(&b'/'))),
    };
    let (name, kind, role) = match record.mode & libc::S_IFMT {
        libc::S_IFSOCK => return of_socket(record, flags, rest),
        libc::S_IFIFO if flags.contains(FileFlags::UNLINKED) => {
            (format!("pipe:[{}]", record.inode), WaitKind::Pipe, ObjectRole::Channel)
        }
        libc::S_IFIFO => (path(), WaitKind::Pipe, ObjectRole::Channel),
        libc::S_IFCHR => (path(), WaitKind::File, ObjectRole::Channel),
        _ => match path() {
            name if name == "[timerfd]" => (name, WaitKind::Timer, ObjectRole::Channel),
            name if name == "[pidfd]" => (name, WaitKind::Child, ObjectRole::Channel),
            // The other files without an inode of their own, such as `[eventfd]`.
            name if name.starts_with('[') || name == "inotify" => {
                (name, WaitKind::Other, ObjectRole::Channel)
            }
            name => (name, WaitKind::File, ObjectRole::Supplier),
        },
    };
    RawObject { name, kind, role }
}

fn of_socket(record: &FileRecord, flags: FileFlags, unix_name: &[u8]) -> RawObject {
    let bytes: [u8; 16] = bytemuck::cast(record.address);
    let with_port = |address: IpAddr| SocketAddr::new(address, record.port as u16).to_string();
    let address = match (record.family as i32, unix_name) {
        (libc::AF_INET, _) => {
            with_port(Ipv4Addr::new(bytes[0], bytes[1], bytes[2], bytes[3]).into())
        }
        (libc::AF_INET6, _) => with_port(Ipv6Addr::from(bytes).to_canonical()),
        (libc::AF_UNIX, [0, name @ ..]) => format!("@{}", text::from_bytes(name)),
        (libc::AF_UNIX, [_, ..]) => {
            text::from_bytes(unix_name.split(|&byte| byte == 0).next().unwrap_or_default())
        }
        _ => {
            let name = format!("socket:[{}]", record.inode);
            return RawObject { name, kind: WaitKind::Socket, role: ObjectRole::Channel };
        }
    };
    let is_server = flags.contains(FileFlags::SERVER);
    RawObject {
        name: match flags.contains(FileFlags::CONNECTED) {
            true => address,
            false => format!("{address} (listening)"),
        },
        kind: WaitKind::Socket,
        role: if is_server { ObjectRole::Client } else { ObjectRole::Supplier },
    }
}

/// For a futex at `address`, in a static variable.
pub fn of_lock(variable: String, addresses: &Range<u64>, address: u64) -> RawObject {
    let name = match address - addresses.start {
        // The interpreter's other locks lie on the heap.
        _ if variable == "_PyRuntime" => GIL.to_owned(),
        offset @ 1.. if addresses.end - addresses.start > LARGEST_LOCK_BYTES => {
            format!("{variable}+{offset:#x}")
        }
        _ => variable,
    };
    RawObject { name, kind: WaitKind::Lock, role: ObjectRole::Channel }
}

/// For a wait that nothing has ended yet, and that so has no waker and no ready file to go by.
///
/// Other waits on the heap's locks keep no address, since each request may have its own.
pub fn of_unfinished(state: &ThreadWait) -> Option<RawObject> {
    let (name, kind) = match state.subject.get() {
        Subject::Futex => (format!("{:#x}", state.object.get()), WaitKind::Lock),
        Subject::Epoll => (EPOLL_INSTANCE.to_owned(), WaitKind::Poll),
        _ => return None,
    };
    Some(RawObject { name, kind, role: ObjectRole::Channel })
}

/// The functions in the text that follows a [`SiteRecord`](ktau_common::wait::record::SiteRecord).
pub fn kernel_functions(text: &[u8]) -> Vec<String> {
    let parts = text.chunks(SITE_PART_BYTES).filter_map(|part| part.split(|&it| it == 0).next());
    let words = parts.flat_map(|part| part.split(|&byte| byte == b' '));
    // An address without a symbol must not be shown, and a module's name follows in brackets.
    let names =
        words.filter(|it| it.first().is_some_and(|&it| it.is_ascii_alphabetic() || it == b'_'));
    names.filter_map(|name| name.split(|&byte| byte == b'.').next()).map(text::from_bytes).collect()
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn sockets_are_named_by_their_peer() {
        let name = |family: i32, address: [u8; 16], flags: FileFlags, rest: &[u8]| {
            let record = FileRecord {
                mode: libc::S_IFSOCK,
                family: family as u32,
                address: bytemuck::cast(address),
                flags: flags.bits(),
                port: 80,
                inode: 7,
                ..Zeroable::zeroed()
            };
            of_file(&record, rest).name
        };
        let (connected, server) = (FileFlags::CONNECTED, FileFlags::SERVER);
        let mapped = Ipv4Addr::new(10, 0, 0, 1).to_ipv6_mapped().octets();
        assert_eq!(name(libc::AF_INET6, mapped, connected, b""), "10.0.0.1:80");
        assert_eq!(name(libc::AF_INET6, Ipv6Addr::LOCALHOST.octets(), connected, b""), "[::1]:80");
        assert_eq!(name(libc::AF_INET, [0; 16], server, b""), "0.0.0.0:80 (listening)");
        assert_eq!(name(libc::AF_UNIX, [0; 16], connected, b"/run/db\0"), "/run/db");
        assert_eq!(name(libc::AF_UNIX, [0; 16], connected, b"\0bus\xff"), "@bus\\xff");
        assert_eq!(name(libc::AF_UNIX, [0; 16], connected, b""), "socket:[7]");
    }

    #[test]
    fn no_address_of_the_kernel_is_taken_for_a_function() {
        let text = b"wait.isra.0 0xffffffffc0001000 ext4_sync_file [ext4] 0x0 \0stale";
        assert_eq!(kernel_functions(text), ["wait", "ext4_sync_file"]);
    }
}
