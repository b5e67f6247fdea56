//! Collectives and messages, by rank.

use ktau_fixtures::{Fixture, KernelSpan, halo_exchange};

use crate::{MS, Written};

#[test]
fn noise_that_every_rank_has_does_not_hide_what_delayed_the_last() {
    let mut fixture = Fixture::new("run");
    for rank in 0..27 {
        let mut spans = vec![
            KernelSpan::preempted_by("agent", 100 + rank, MS),
            KernelSpan::blocked_in("read", 50 * MS),
        ];
        spans.extend((rank == 11).then(|| KernelSpan::preempted_by("backup", 77, 9 * MS)));
        let thread = fixture.calls(&["solve"], 1, MS, &spans).end_thread(rank);
        let mut mpi = halo_exchange((rank, 27), &thread.tree.nodes[1].own, rank == 11);
        // This rank has made one of its calls from elsewhere, so its time says nothing.
        if rank == 3 {
            (mpi.collectives[4].calls, mpi.collectives[4].inside_ns) = (99, 0);
        }
        (thread.rank, thread.mpi) = (Some(rank), Some(mpi));
    }
    let cause = "waiting for a CPU behind backup (pid 77) (+9.00 ms) and user code (+5.00 ms)";
    Written::new(&fixture.finish()).says(
        "report . --by rank",
        0,
        &[
            "The last to reach MPI_Allreduce in solve (solve.c:1) was rank 11 on ",
            &format!("the other ranks waited 130 ms there in all. It was delayed by {cause}."),
            &format!("100 26 of 27 11 5.00 ms 125 ms {cause} MPI_Allreduce in solve (solve.c:5)"),
            "4,096 8,191 16,200 16,200 MPI_Irecv, MPI_Isend",
            "703 KiB 100 0 1\n",
        ],
    );
}
