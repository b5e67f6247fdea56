//! What a call does, and which of its arguments has which role.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// It is only timed.
    Wait,
    Init,
    /// Of a communicator or a window.
    Free,
    FreeRequest,
    /// It sends to `dest`, receives from `source` or a `message`, or does both.
    Transfer,
    /// It prepares a transfer for `MPI_Start`.
    Persist,
    Start,
    /// It waits for requests, or tests them.
    Complete,
    MatchedProbe,
    Collective(Shape),
    OneSided,
    CompareAndSwap,
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Barrier,
    Bcast,
    Reduce,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Allreduce,
    Scan,
    ReduceScatter,
    NeighborAllgather,
    NeighborAlltoall,
}

/// An argument's index, if the call has one with that role.
pub type Role = Option<u8>;

/// What is sent, or what is received.
#[derive(Clone, Copy)]
pub struct Side {
    pub buffer: Role,
    pub count: Role,
    /// An array, with one for each peer. So is `datatypes`.
    pub counts: Role,
    pub datatype: Role,
    pub datatypes: Role,
}

pub struct Signature {
    pub action: Action,
    pub arguments: usize,
    pub send: Side,
    pub receive: Side,
    pub dest: Role,
    pub source: Role,
    pub root: Role,
    pub comm: Role,
    pub win: Role,
    pub op: Role,
    pub message: Role,
    /// A pointer to one, or to `incount` of them. So is `status`.
    pub request: Role,
    pub status: Role,
    pub incount: Role,
    pub flag: Role,
    pub index: Role,
    pub outcount: Role,
    pub indices: Role,
}

impl Signature {
    /// A `count` or a `datatype` without a prefix serves for both sides.
    pub const fn new(action: Action, names: &[&str]) -> Self {
        const fn side(
            names: &[&str],
            [buffer, count, counts, datatype, datatypes]: [&str; 5],
        ) -> Side {
            Side {
                buffer: role(names, &[buffer]),
                count: role(names, &[count, "count"]),
                counts: role(names, &[counts]),
                datatype: role(names, &[datatype, "datatype"]),
                datatypes: role(names, &[datatypes]),
            }
        }
        Self {
            action,
            arguments: names.len(),
            send: side(names, ["sendbuf", "sendcount", "sendcounts", "sendtype", "sendtypes"]),
            receive: side(names, ["recvbuf", "recvcount", "recvcounts", "recvtype", "recvtypes"]),
            dest: role(names, &["dest"]),
            source: role(names, &["source"]),
            root: role(names, &["root"]),
            comm: role(names, &["comm"]),
            win: role(names, &["win"]),
            op: role(names, &["op"]),
            message: role(names, &["message"]),
            request: role(names, &["request", "requests"]),
            status: role(names, &["status", "statuses"]),
            incount: role(names, &["incount"]),
            flag: role(names, &["flag"]),
            index: role(names, &["index"]),
            outcount: role(names, &["outcount"]),
            indices: role(names, &["indices"]),
        }
    }
}

const fn role(names: &[&str], wanted: &[&str]) -> Role {
    let mut pair = 0;
    while pair < names.len() * wanted.len() {
        if names[pair / wanted.len()].eq_ignore_ascii_case(wanted[pair % wanted.len()]) {
            return Some((pair / wanted.len()) as u8);
        }
        pair += 1;
    }
    None
}
