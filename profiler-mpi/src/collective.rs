//! Collectives. Their bytes are those of this rank's buffers, whatever way they take on the network.

use std::ffi::c_int;

use ktau_core::engine::mpi::NO_PEER;
use ktau_core::os::tool_interface::Collective;
use ktau_preload::arch::call_with;

use crate::abi::ask;
use crate::call::Call;
use crate::peers::Peers;
use crate::signature::{Shape, Side, Signature};

/// `name` is the function's, and `caller` an address in the program's call of it.
pub fn run(call: &mut Call, shape: Shape, name: &'static str, caller: usize) -> Option<()> {
    let (peers, recorder) = (call.peers(), call.recorder);
    // The two groups of an intercommunicator would not know each other for members of one site.
    let members = peers.as_ref().filter(|it| call.signature.request.is_none() && !it.is_inter);
    let site = members.and_then(|peers| {
        use Shape::{Allgather, Allreduce, Alltoall, Barrier, ReduceScatter};
        Some(Collective {
            function: call.function,
            // SAFETY: that code is running.
            site: unsafe { recorder.region_at(name, caller, 0) }?,
            members: peers.members(),
            synchronizes: matches!(
                shape,
                Barrier | Allgather | Alltoall | Allreduce | ReduceScatter
            ),
        })
    });
    let has_succeeded = match &site {
        Some(site) => recorder.collective(site, || call.pass_on()),
        None => call.run(),
    };
    let (sent, received) = bytes(call, shape, &peers.filter(|_| has_succeeded)?)?;
    call.count_exchange(NO_PEER, sent, received);
    Some(())
}

/// What is sent and what is received. Arguments that MPI ignores on this rank may be anything.
#[inline]
fn bytes(call: &Call, shape: Shape, peers: &Peers) -> Option<(Option<u64>, Option<u64>)> {
    let Signature { send, receive, root, .. } = *call.signature;
    let root = call.int(root).unwrap_or(0);
    let (is_root, is_member) = match peers.is_inter {
        true => (root == call.abi.root, root >= 0),
        false => (root as usize == peers.rank, true),
    };
    // In place, a rank's own part is described by the other side.
    let described = |side: Side, other: Side| {
        if call.word(side.buffer) == Some(call.abi.in_place) { other } else { side }
    };
    let one = |side| call.bytes(side, peers.rank);
    let all = |side| call.all_bytes(side, peers.size);
    Some(match shape {
        Shape::Barrier => (None, None),
        Shape::Bcast => (is_root.then(|| one(send)), (is_member && !is_root).then(|| one(receive))),
        Shape::Reduce => (is_member.then(|| one(send)), is_root.then(|| one(receive))),
        Shape::Gather => {
            (is_member.then(|| one(described(send, receive))), is_root.then(|| all(receive)))
        }
        Shape::Scatter => {
            (is_root.then(|| all(send)), is_member.then(|| one(described(receive, send))))
        }
        Shape::Allgather => (Some(one(described(send, receive))), Some(all(receive))),
        Shape::Alltoall => (Some(all(described(send, receive))), Some(all(receive))),
        Shape::Allreduce | Shape::Scan => {
            let bytes = Some(one(send));
            (bytes, bytes)
        }
        Shape::ReduceScatter => {
            (Some(call.all_bytes(receive, peers.local_size)), Some(one(receive)))
        }
        Shape::NeighborAllgather | Shape::NeighborAlltoall => {
            let (sources, destinations) = neighbors(call, peers)?;
            let parts =
                if shape == Shape::NeighborAllgather { destinations.min(1) } else { destinations };
            (Some(call.all_bytes(send, parts)), Some(call.all_bytes(receive, sources)))
        }
    })
}

/// How many sources and destinations this rank has in the communicator's topology.
fn neighbors(call: &Call, peers: &Peers) -> Option<(usize, usize)> {
    let (comm, functions) = (call.handle(call.signature.comm)?, &call.abi.functions);
    let [cartesian, graph] = call.abi.topologies;
    let mut answers: [c_int; 3] = [0; 3];
    let [first, second, third] = answers.each_mut().map(|it| std::ptr::from_mut(it) as usize);
    // SAFETY: a neighborhood collective has succeeded on it, so it has one of the three topologies.
    let (sources, destinations) = unsafe {
        match ask::<c_int>(functions.topo_test, comm)? {
            topology if topology == cartesian => {
                let count = 2 * ask::<c_int>(functions.cartdim_get, comm)?;
                (count, count)
            }
            topology if topology == graph => {
                call_with(functions.graph_neighbors_count, [comm, peers.rank, first]);
                (answers[0], answers[0])
            }
            _ => {
                call_with(functions.dist_graph_neighbors_count, [comm, first, second, third]);
                (answers[0], answers[1])
            }
        }
    };
    Some((sources.try_into().ok()?, destinations.try_into().ok()?))
}
