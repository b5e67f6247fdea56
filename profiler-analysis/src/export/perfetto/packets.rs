//! Writes Perfetto's packets. Field numbers are those of `perfetto_trace.proto`.

use std::io::{self, Write};

use ktau_core::model::event::{Cause, Event};
use prost::Message;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;
/// The key of field 1 of a `Trace`, which is nothing but its packets.
const PACKET_KEY: u8 = 0x0a;

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 12)]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(message, optional, tag = 60)]
    pub track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint64, optional, tag = 3)]
    pub category_iid: Option<u64>,
    #[prost(int32, tag = 9)]
    pub kind: i32,
    #[prost(uint64, optional, tag = 10)]
    pub name_iid: Option<u64>,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(int64, optional, tag = 30)]
    pub counter_value: Option<i64>,
    #[prost(fixed64, optional, tag = 47)]
    pub flow_id: Option<u64>,
    #[prost(fixed64, optional, tag = 48)]
    pub terminating_flow_id: Option<u64>,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = 1)]
    pub event_category: Option<Interned>,
    #[prost(message, optional, tag = 2)]
    pub event_name: Option<Interned>,
}

#[derive(Message)]
pub struct Interned {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, required, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, optional, tag = 3)]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = 5)]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    pub counter: Option<()>,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, required, tag = 1)]
    pub pid: u32,
    #[prost(string, tag = 6)]
    pub process_name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, required, tag = 1)]
    pub pid: u32,
    #[prost(uint32, required, tag = 2)]
    pub tid: u32,
    #[prost(string, tag = 5)]
    pub thread_name: String,
}

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    pub written: io::Result<()>,
    /// The last number that a track, a name or a flow has been given.
    last_id: u64,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        let mut packets = Self { out, written: Ok(()), last_id: 0 };
        packets.write(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() });
        packets
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Returns the thread's track.
    pub fn describe_thread(&mut self, pid: u32, tid: u32, name: &str) -> u64 {
        if pid == tid {
            let process = Some(ProcessDescriptor { pid, process_name: name.to_owned() });
            self.describe(TrackDescriptor { process, ..TrackDescriptor::default() });
        }
        let thread = Some(ThreadDescriptor { pid, tid, thread_name: name.to_owned() });
        self.describe(TrackDescriptor { thread, ..TrackDescriptor::default() })
    }

    pub fn describe(&mut self, descriptor: TrackDescriptor) -> u64 {
        let uuid = self.new_id();
        let track_descriptor = Some(TrackDescriptor { uuid, ..descriptor });
        self.write(Packet { track_descriptor, ..Packet::default() });
        uuid
    }

    /// Returns the one number of both.
    pub fn intern(&mut self, category: &str, name: String) -> u64 {
        let iid = self.new_id();
        let interned_data = Some(InternedData {
            event_category: Some(Interned { iid, name: category.to_owned() }),
            event_name: Some(Interned { iid, name }),
        });
        self.write(Packet { interned_data, sequence_flags: NEEDS_STATE, ..Packet::default() });
        iid
    }

    pub fn event(&mut self, at_ns: u64, event: TrackEvent) {
        let (timestamp, track_event) = (Some(at_ns), Some(event));
        self.write(Packet {
            timestamp,
            track_event,
            sequence_flags: NEEDS_STATE,
            ..Packet::default()
        });
    }

    fn write(&mut self, packet: Packet) {
        if self.written.is_ok() {
            let packet = Packet { trusted_packet_sequence_id: 1, ..packet };
            let bytes = packet.encode_length_delimited_to_vec();
            self.written =
                self.out.write_all(&[PACKET_KEY]).and_then(|()| self.out.write_all(&bytes));
        }
    }
}

/// A kernel slice's category, which is its innermost group, and its name.
pub fn label(event: &Event) -> (&'static str, String) {
    let share = event.shares().last();
    let (prefix, name) = share.and_then(|share| share.routine).unwrap_or(("", &event.name));
    let cause = match &event.cause {
        Cause::Task { name, pid: pid @ 1.. } => format!(" behind {name} ({pid})"),
        Cause::Task { name, .. } if !name.is_empty() => format!(" behind {name}"),
        Cause::Throttled => " by its cgroup's quota".to_owned(),
        _ => String::new(),
    };
    (share.map_or("", |share| share.group.name()), format!("{prefix}{name}{cause}"))
}
