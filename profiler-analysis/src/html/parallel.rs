//! The matrix of who sent to whom, and the tables for MPI and OpenMP.

use ktau_core::model::profile::Profile;
use serde::Serialize;

use crate::parallel::{BetweenRanks, Listing};

#[derive(Serialize)]
pub(super) struct Parallel {
    finding: Option<String>,
    listings: Vec<Listing>,
    ranks: u64,
    /// Four numbers for each: from, to, bytes and messages.
    flows: Vec<u64>,
}

impl Parallel {
    pub fn new(profile: &Profile, between: BetweenRanks) -> Self {
        let (finding, mut listings) = between.findings(profile);
        listings.retain(|listing| !listing.rows.is_empty());
        let (ranks, flows) = between.matrix.finish();
        let flows = flows.iter().flat_map(|flow| {
            [flow.from.into(), flow.to.into(), flow.traffic.bytes, flow.traffic.messages]
        });
        Self { finding, listings, ranks, flows: flows.collect() }
    }
}
