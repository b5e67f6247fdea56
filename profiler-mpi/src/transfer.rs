//! Point-to-point, one-sided and file calls. Each gives `None` where it has nothing to count.

use ktau_core::engine::mpi::NO_PEER;
use ktau_core::os::tool_interface::Direction;

use crate::abi::StatusRoom;
use crate::call::Call;
use crate::peers::Peers;
use crate::requests::{self, Operation};
use crate::signature::Action;

/// The world rank of `dest`, unless that is `MPI_PROC_NULL`.
#[inline]
fn destination(call: &Call, peers: &Peers) -> Option<u32> {
    Some(peers.world_rank(call.int(call.signature.dest)?.try_into().ok()?))
}

/// Receives from `MPI_PROC_NULL` all share one request, and are no messages.
#[inline]
fn receives(call: &Call) -> bool {
    let source = call.int(call.signature.source);
    source.is_some_and(|it| it != call.abi.proc_null) || call.signature.message.is_some()
}

pub fn point_to_point(call: &mut Call) -> Option<()> {
    let signature = call.signature;
    let message = call.handle_at(signature.message, 0);
    let matched = message.and_then(|message| requests::lock().messages.remove(&message));
    let mut room = [StatusRoom::default()];
    call.catch_statuses(&mut room);
    call.run().then_some(())?;

    let peers = matched.or_else(|| call.peers())?;
    let sent = destination(call, &peers).map(|peer| (peer, call.bytes(signature.send, 0)));
    let status = call.status(0).filter(|_| receives(call));
    let received =
        status.and_then(|it| Some((peers.world_rank(it.source.try_into().ok()?), it.bytes)));
    match (sent, received) {
        (Some((to, sent)), Some((from, received))) if to == from => {
            call.count_exchange(to, Some(sent), Some(received));
        }
        _ => {
            sent.inspect(|&(peer, bytes)| call.count(peer, Direction::Sent, bytes));
            received.inspect(|&(peer, bytes)| call.count(peer, Direction::Received, bytes));
        }
    }
    let request = call.handle_at(signature.request, 0).filter(|_| receives(call))?;
    requests::add(request, Operation::Receive(peers), Some(call.function));
    Some(())
}

pub fn persist(call: &mut Call) -> Option<()> {
    call.run().then_some(())?;
    let peers = call.peers()?;
    let operation = match destination(call, &peers) {
        Some(peer) => Operation::Send { peer, bytes: call.bytes(call.signature.send, 0) },
        None => receives(call).then_some(Operation::Receive(peers))?,
    };
    requests::add(call.handle_at(call.signature.request, 0)?, operation, None);
    Some(())
}

pub fn matched_probe(call: &mut Call) -> Option<()> {
    let signature = call.signature;
    let is_matched = call.run()
        && call.int_at(signature.flag, 0) != Some(0)
        && call.int(signature.source) != Some(call.abi.proc_null);
    let (peers, message) =
        (is_matched.then(|| call.peers())??, call.handle_at(signature.message, 0)?);
    let replaced = requests::lock().messages.insert(message, peers);
    drop(replaced);
    Some(())
}

/// All is counted at the origin, and `dest` is the target.
pub fn one_sided(call: &mut Call) -> Option<()> {
    let signature = call.signature;
    call.run().then_some(())?;
    let target = destination(call, &call.peers()?)?;
    // With `MPI_NO_OP`, what describes the origin's buffer is ignored, and may be anything.
    let sends =
        signature.send.buffer.is_some() && call.handle(signature.op) != Some(call.abi.no_op);
    let values = if signature.action == Action::CompareAndSwap { 2 } else { 1 };
    let sent = sends.then(|| call.bytes(signature.send, 0).saturating_mul(values));
    let received = signature.receive.buffer.map(|_| call.bytes(signature.receive, 0));
    call.count_exchange(target, sent, received);
    Some(())
}

/// A read can end early, so its status says how much it has moved.
pub fn file(call: &mut Call, direction: Direction) -> Option<()> {
    let mut room = [StatusRoom::default()];
    call.catch_statuses(&mut room);
    call.run().then_some(())?;
    match call.handle_at(call.signature.request, 0) {
        Some(request) => requests::add(request, Operation::File(direction), Some(call.function)),
        None => call.count(NO_PEER, direction, call.status(0)?.bytes),
    }
    Some(())
}
