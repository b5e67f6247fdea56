//! The calls that start, complete and free requests.

use std::cell::Cell;

use ktau_core::engine::mpi::NO_PEER;
use ktau_core::os::tool_interface::{Direction, Message};

use crate::abi::{Handle, Status, StatusRoom};
use crate::call::Call;
use crate::requests::{self, Operation, Request};

const UNKNOWN_BYTES: &str = "MPI: receives that failed, or whose requests were freed before they \
    completed, are not among the messages";

/// A request that is followed, with its index in the call's array.
type Followed = (usize, Handle, Request);

thread_local! {
    /// Kept only to save allocations.
    static SCRATCH: Cell<(Vec<Followed>, Vec<StatusRoom>)> =
        const { Cell::new((Vec::new(), Vec::new())) };
}

fn request_count(call: &Call) -> usize {
    call.int(call.signature.incount).map_or(1, |count| count.max(0) as usize)
}

pub fn start(call: &mut Call) -> Option<()> {
    call.run().then_some(())?;
    let mut all = requests::lock();
    for index in 0..request_count(call) {
        match all.get(call.handle_at(call.signature.request, index)?) {
            Some(&mut Request { operation: Operation::Send { peer, bytes }, .. }) => {
                call.count(peer, Direction::Sent, bytes);
            }
            Some(request) => request.function = Some(call.function),
            None => {}
        }
    }
    Some(())
}

pub fn free(call: &mut Call) -> Option<()> {
    let request =
        call.handle_at(call.signature.request, 0).and_then(|it| requests::lock().remove(it));
    call.run();
    request?.function.map(|_| call.recorder.warn(UNKNOWN_BYTES))
}

pub fn complete(call: &mut Call) -> Option<()> {
    if !requests::any() {
        return call.run().then_some(());
    }
    let (mut followed, mut room) = SCRATCH.try_with(Cell::take).unwrap_or_default();
    // MPI clears the handles that it completes, so they are looked up before.
    let mut all = requests::lock();
    followed.extend((0..request_count(call)).filter_map(|index| {
        let handle = call.handle_at(call.signature.request, index)?;
        Some((index, handle, all.get(handle).filter(|it| it.function.is_some())?.clone()))
    }));
    drop(all);
    if !followed.is_empty() && call.ignores_status() {
        room.resize(room.len().max(request_count(call)), StatusRoom::default());
        call.catch_statuses(&mut room);
    }
    match call.run() {
        _ if followed.is_empty() => {}
        true => count_completed(call, &followed),
        false => forget_failed(call, &followed),
    }
    followed.clear();
    SCRATCH.try_with(|scratch| scratch.set((followed, room))).ok()
}

fn count_completed(call: &Call, followed: &[Followed]) {
    let signature = call.signature;
    if call.int_at(signature.flag, 0) == Some(0) {
        return;
    }
    // `MPI_UNDEFINED` is negative, as an index and as a count.
    let at = |index: i32| {
        let found = followed.binary_search_by_key(&usize::try_from(index).ok()?, |it| it.0);
        followed.get(found.ok()?)
    };
    if let Some(index) = call.int_at(signature.index, 0) {
        settle(call, at(index).map(|it| (it, 0)).into_iter());
    } else if let Some(count) = call.int_at(signature.outcount, 0) {
        let places = 0..count.max(0) as usize;
        settle(call, places.filter_map(|it| Some((at(call.int_at(signature.indices, it)?)?, it))));
    } else {
        settle(call, followed.iter().map(|it| (it, it.0)));
    }
}

/// Each request comes with the index of its status.
fn settle<'a>(call: &Call, completed: impl Iterator<Item = (&'a Followed, usize)> + Clone) {
    let mut all = None;
    for ((_, handle, request), _) in completed.clone() {
        all.get_or_insert_with(requests::lock).complete(*handle, request);
    }
    drop(all);
    for ((.., request), place) in completed {
        if let Some(message) = call.status(place).and_then(|status| message(request, &status)) {
            call.recorder.message(&message);
        }
    }
}

fn message(request: &Request, status: &Status) -> Option<Message> {
    let (peer, direction) = match &request.operation {
        Operation::Receive(_) if status.is_cancelled => return None,
        Operation::Receive(peers) => {
            (peers.world_rank(status.source.try_into().ok()?), Direction::Received)
        }
        Operation::File(direction) => (NO_PEER, *direction),
        Operation::Send { .. } => return None,
    };
    let (function, bytes) = (request.function?, status.bytes);
    Some(Message { function, peer, direction, bytes, is_new_call: true })
}

#[cold]
fn forget_failed(call: &Call, followed: &[Followed]) {
    for (index, handle, request) in followed {
        if call.handle_at(call.signature.request, *index) != Some(*handle) {
            requests::lock().complete(*handle, request);
            call.recorder.warn(UNKNOWN_BYTES);
        }
    }
}
