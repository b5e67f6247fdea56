//! One call, with its arguments by their roles.

use std::ffi::c_int;

use ktau_core::engine::mpi::NO_PEER;
use ktau_core::os::tool_interface::{Direction, Message, Region};
use ktau_preload::Recorder;
use ktau_preload::arch::Arguments;

use crate::abi::{Abi, Handle, Status, StatusRoom};
use crate::peers::{Owner, Peers};
use crate::signature::{Role, Side, Signature};

/// Its methods trust the arguments as far as MPI does, so whoever makes one vouches for them. Those
/// that follow a pointer or ask MPI are for after the call has succeeded, unless they say otherwise.
pub struct Call {
    pub abi: &'static Abi,
    pub recorder: Recorder,
    pub function: Region,
    pub signature: &'static Signature,
    pub arguments: Arguments,
    /// The implementation's function.
    pub real: usize,
    pub result: usize,
}

impl Call {
    /// Passes the call on, as a region. True if it succeeds.
    #[inline]
    pub fn run(&mut self) -> bool {
        let _running = self.recorder.run(self.function);
        self.pass_on()
    }

    #[inline]
    pub fn pass_on(&mut self) -> bool {
        // SAFETY: they are the program's own arguments for this function.
        self.result = unsafe { self.arguments.pass_to(self.real) };
        self.result as c_int == 0
    }

    #[inline]
    pub fn word(&self, role: Role) -> Option<usize> {
        self.arguments.words.get(usize::from(role?)).copied()
    }

    #[inline]
    pub fn int(&self, role: Role) -> Option<c_int> {
        self.word(role).map(|word| word as c_int)
    }

    #[inline]
    pub fn handle(&self, role: Role) -> Option<Handle> {
        self.word(role).map(|word| self.abi.handle(word))
    }

    #[inline]
    pub fn int_at(&self, role: Role, index: usize) -> Option<c_int> {
        let array = self.word(role).filter(|&array| array != 0)? as *const c_int;
        // SAFETY: see the type.
        Some(unsafe { *array.add(index) })
    }

    /// Also for before the call.
    #[inline]
    pub fn handle_at(&self, role: Role, index: usize) -> Option<Handle> {
        let array = self.word(role).filter(|&array| array != 0)?;
        // SAFETY: see the type.
        Some(unsafe { self.abi.handle_at(array, index) })
    }

    /// Also for before the call.
    #[inline]
    pub fn peers(&self) -> Option<Peers> {
        let Signature { comm, win, .. } = *self.signature;
        let owner = self.handle(comm).map(Owner::Comm).or(self.handle(win).map(Owner::Win))?;
        // SAFETY: see the type.
        unsafe { Peers::of(self.abi, self.recorder, owner) }
    }

    /// The bytes that one side has for the peer with this index. Without a count, it is one element.
    #[inline]
    pub fn bytes(&self, side: Side, index: usize) -> u64 {
        let count = self.int_at(side.counts, index).or(self.int(side.count)).unwrap_or(1);
        let datatype = self.handle_at(side.datatypes, index).or(self.handle(side.datatype));
        // SAFETY: see the type.
        datatype.map_or(0, |datatype| unsafe { self.abi.bytes(count.max(0) as u64, datatype) })
    }

    /// The bytes that one side has for all of its peers.
    #[inline]
    pub fn all_bytes(&self, side: Side, peers: usize) -> u64 {
        if side.counts.is_none() || peers == 0 {
            return (0..peers.min(1))
                .map(|_| self.bytes(side, 0).saturating_mul(peers as u64))
                .sum();
        }
        match self.handle(side.datatype) {
            Some(datatype) => {
                let counts = (0..peers).filter_map(|peer| self.int_at(side.counts, peer));
                // SAFETY: see the type.
                unsafe { self.abi.bytes(counts.map(|it| it.max(0) as u64).sum(), datatype) }
            }
            None => (0..peers).fold(0, |sum, peer| self.bytes(side, peer).saturating_add(sum)),
        }
    }

    /// Whether the program has asked for no status.
    #[inline]
    pub fn ignores_status(&self) -> bool {
        self.word(self.signature.status) == Some(self.abi.status_ignore)
    }

    /// Before the call, has MPI put the statuses into `room` if the program wants none.
    #[inline]
    pub fn catch_statuses(&mut self, room: &mut [StatusRoom]) {
        if let Some(index) = self.signature.status.filter(|_| self.ignores_status()) {
            self.arguments.words[usize::from(index)] = room.as_mut_ptr() as usize;
        }
    }

    #[inline]
    pub fn status(&self, index: usize) -> Option<Status> {
        let array = self.word(self.signature.status).filter(|&array| array > 1)?;
        // SAFETY: see the type.
        Some(unsafe { self.abi.status_at(array, index) })
    }

    #[inline]
    pub fn count(&self, peer: u32, direction: Direction, bytes: u64) {
        let function = self.function;
        self.recorder.message(&Message { function, peer, direction, bytes, is_new_call: true });
    }

    /// Counts one call that has sent to a peer, received from it, done both, or neither.
    #[inline]
    pub fn count_exchange(&self, peer: u32, sent: Option<u64>, received: Option<u64>) {
        match (sent, received) {
            (None, None) => self.count(NO_PEER, Direction::Neither, 0),
            (None, Some(bytes)) => self.count(peer, Direction::Received, bytes),
            (Some(bytes), None) => self.count(peer, Direction::Sent, bytes),
            (Some(sent), Some(bytes)) => {
                self.count(peer, Direction::Sent, sent);
                let (function, direction) = (self.function, Direction::Received);
                let second = Message { function, peer, direction, bytes, is_new_call: false };
                self.recorder.message(&second);
            }
        }
    }
}
