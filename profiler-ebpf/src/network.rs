//! Tells TCP and ICMP from the rest, in sockets and in received packets.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::key::Class;

use crate::config::config;
use crate::kernel::KernelTask;
use crate::memory::{Address, Typed};
use crate::thread::Thread;

pub const S_IFMT: u16 = 0o170_000;
pub const S_IFSOCK: u16 = 0o140_000;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
const SOCK_STREAM: u16 = 1;
const ETH_P_IP: u16 = 0x0800;
const ETH_P_IPV6: u16 = 0x86dd;
const IPV4_PROTOCOL_OFFSET: u32 = 9;
const IPV6_NEXT_HEADER_OFFSET: u32 = 6;
const IPPROTO_ICMP: u16 = 1;
const IPPROTO_TCP: u16 = 6;
const IPPROTO_ICMPV6: u16 = 58;

/// Looking at the descriptor works on every kernel and for every call, unlike the
/// `sock_send_length` tracepoint, and gives the class before any packet nests in the call.
#[inline(never)]
pub fn class_of_descriptor(task: KernelTask, descriptor: u32) -> Class {
    let Some(file) = task.file(descriptor) else { return Class::Plain };
    let mode: u16 = file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_mode));
    if mode & S_IFMT != S_IFSOCK {
        return Class::Plain;
    }
    let sock = file.follow(config!(offsets.file_private_data)).follow(config!(offsets.socket_sk));
    if !matches!(sock.field(config!(offsets.sock_family)), AF_INET | AF_INET6) {
        return Class::Socket;
    }
    if sock.field::<u16>(config!(offsets.sock_type)) == SOCK_STREAM {
        // Multipath TCP has a protocol number of its own; SCTP is the only other stream.
        const IPPROTO_SCTP: u16 = 132;
        let is_sctp = sock.field::<u16>(config!(offsets.sock_protocol)) == IPPROTO_SCTP;
        return if is_sctp { Class::Socket } else { Class::Tcp };
    }
    class_of_protocol(sock.field(config!(offsets.sock_protocol)), Class::Socket)
}

#[inline(always)]
fn class_of_protocol(protocol: u16, otherwise: Class) -> Class {
    match protocol {
        IPPROTO_TCP => Class::Tcp,
        IPPROTO_ICMP | IPPROTO_ICMPV6 => Class::Icmp,
        _ => otherwise,
    }
}

#[btf_tracepoint(function = "netif_receive_skb")]
pub fn netif_receive_skb(context: BtfTracePointContext) -> i32 {
    let Some(thread) = Thread::current() else { return 0 };
    let packet = Typed(context.arg(0));
    // The link-level header has been pulled, so the data begins with the IP header.
    let header = Address(packet.field(config!(offsets.skb_data)));
    let protocol: u8 = match u16::from_be(packet.field(config!(offsets.skb_protocol))) {
        ETH_P_IP => header.field(IPV4_PROTOCOL_OFFSET),
        ETH_P_IPV6 => header.field(IPV6_NEXT_HEADER_OFFSET),
        _ => 0,
    };
    thread.frames().packet(&thread, class_of_protocol(protocol.into(), Class::Plain));
    0
}

#[btf_tracepoint(function = "napi_poll")]
pub fn napi_poll(_: BtfTracePointContext) -> i32 {
    if let Some(thread) = Thread::current() {
        thread.frames().packet(&thread, Class::Plain);
    }
    0
}
