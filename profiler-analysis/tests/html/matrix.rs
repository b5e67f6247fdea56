//! Who sent to whom, and the tables beside that.

use ktau_core::model::cost::Cost;
use ktau_fixtures::{Fixture, halo_exchange};
use serde_json::json;

use crate::{MS, assert_page};

#[test]
fn the_matrix_sums_blocks_of_ranks_and_zooms_to_single_ones() {
    let mut fixture = Fixture::new("run");
    for rank in 0..216 {
        let thread = fixture.calls(&["solve"], 1, MS, &[]).end_thread(rank);
        thread.rank = Some(rank);
        thread.mpi = Some(halo_exchange((rank, 216), &Cost::of_user_ns(MS), rank == 7));
    }
    // The first cell begins 48 pixels from the left, and 24 from the top.
    let at_first = |action: &str| format!("{action}'#matrix', 51 / 640, 0.85)");
    let (hover, click) = (at_first("hover("), at_first("mouse('click', "));
    assert_page(
        &fixture.finish(),
        &[
            // Each of two ranks sends the other a face of 7,200 bytes, 100 times.
            (&hover, json!(["From ranks 0 to 1, for ranks 0 to 1", "1.37 MiB in 200 messages"])),
            (&format!("{click}, {hover}"), json!(["From rank 0, for rank 0", "0 B in 0 messages"])),
            (
                "hover('#matrix', 80 / 640, 0.85)",
                json!(["From rank 0, for rank 1", "703.13 KiB in 100 messages"]),
            ),
            ("colourAt('#matrix', 80 / 640, 1.5) === variable('--accent')", json!(true)),
            ("colourAt('#matrix', 58 / 640, 1.5) === variable('--track')", json!(true)),
            (
                "rows('#listings')[0]",
                json!([
                    "MPI_Allreduce in solve (solve.c:1)",
                    "100",
                    "216",
                    "7",
                    "5.00 ms",
                    "1.07 s",
                    "user code (+5.00 ms)"
                ]),
            ),
        ],
    );
}
