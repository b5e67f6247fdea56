//! Who sent how much to whom, in ranks of `MPI_COMM_WORLD`. It is sparse, as most jobs' are.

use ktau_core::model::mpi::Traffic;
use ktau_core::model::profile::Thread;

/// What these receive, no call of the peer's has counted as sent.
const ONE_SIDED_READS: [&str; 6] = [
    "MPI_Get",
    "MPI_Rget",
    "MPI_Get_accumulate",
    "MPI_Rget_accumulate",
    "MPI_Fetch_and_op",
    "MPI_Compare_and_swap",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub from: u32,
    pub to: u32,
    pub traffic: Traffic,
}

#[derive(Clone, Debug, Default)]
pub struct Matrix {
    /// A pair may come more than once.
    flows: Vec<Flow>,
    ranks: u64,
}

impl Matrix {
    pub fn add(&mut self, thread: &Thread) {
        let (Some(rank), Some(mpi)) = (thread.rank, &thread.mpi) else { return };
        self.ranks = self.ranks.max(mpi.world.map_or(0, |(_, size)| size.into()));
        for messages in &mpi.messages {
            let Some(peer) = messages.peer else { continue };
            self.ranks = self.ranks.max(u64::from(rank.max(peer)) + 1);
            if messages.sent.messages > 0 {
                self.flows.push(Flow { from: rank, to: peer, traffic: messages.sent });
            }
            if messages.received.messages > 0 && ONE_SIDED_READS.contains(&&*messages.function) {
                self.flows.push(Flow { from: peer, to: rank, traffic: messages.received });
            }
        }
    }

    /// The number of ranks, and each pair's flow, by sender and then by receiver.
    pub fn finish(mut self) -> (u64, Vec<Flow>) {
        self.flows.sort_unstable_by_key(|flow| (flow.from, flow.to));
        self.flows.dedup_by(|later, kept| {
            let is_same = (later.from, later.to) == (kept.from, kept.to);
            is_same.then(|| kept.traffic += later.traffic).is_some()
        });
        (self.ranks, self.flows)
    }
}
