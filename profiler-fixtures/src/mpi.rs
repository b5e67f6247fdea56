//! The messages and collectives of an invented job.

use ktau_core::model::cost::Cost;
use ktau_core::model::mpi::{
    CollectiveSite, Members, Messages, Mpi, MpiBuilder, Sizes, Traffic, bucket_of,
};

const STEPS: u64 = 100;
const SITES: u32 = 5;
const MS: u64 = 1_000_000;

/// A rank that exchanges faces, edges and corners with its 26 neighbours in a periodic grid, and
/// reduces at five sites. It costs `before` to reach each, and if the rank `is_late`, 5 ms more.
pub fn halo_exchange((rank, ranks): (u32, u32), before: &Cost, is_late: bool) -> Mpi {
    let side = f64::from(ranks).cbrt().ceil() as i64;
    let mut mpi = MpiBuilder::default();
    mpi.world = Some((rank, ranks));
    for steps in
        (0..27).map(|it| [it % 3 - 1, it / 3 % 3 - 1, it / 9 - 1]).filter(|it| *it != [0; 3])
    {
        let distance = steps[0] + side * (steps[1] + side * steps[2]);
        let peer = Some((i64::from(rank) + distance).rem_euclid(ranks.into()) as u32);
        let bytes = 8 * 30_u64.pow(steps.iter().filter(|&&step| step == 0).count() as u32);
        let (some, none) = (Traffic { messages: STEPS, bytes: STEPS * bytes }, Traffic::default());
        for (function, sent, received) in [("MPI_Isend", some, none), ("MPI_Irecv", none, some)] {
            mpi.add_messages(&Messages {
                function: function.into(),
                peer,
                calls: STEPS,
                sent,
                received,
            });
            let (function, bucket) = (function.into(), bucket_of(bytes));
            mpi.add_sizes(&Sizes {
                function,
                bucket,
                sent: sent.messages,
                received: received.messages,
            });
        }
    }
    let late_ns = if is_late { 5 * MS } else { 0 };
    let mut before = before.clone();
    before.user_ns += late_ns;
    for line in 1..=SITES {
        mpi.add_collective(&CollectiveSite {
            name: "MPI_Allreduce in solve".into(),
            file: "solve.c".into(),
            line,
            members: Members { first: 0, last: ranks - 1, size: ranks },
            synchronizes: true,
            calls: STEPS,
            inside_ns: 6 * MS - late_ns,
            before: before.clone(),
        });
    }
    mpi.finish()
}
