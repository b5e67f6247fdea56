//! What `--mpi` and `--openmp` add to a profile, summed over threads.

pub mod collectives;
mod listing;
pub mod matrix;
pub mod openmp;
pub mod traffic;

use ktau_core::model::profile::{Profile, Thread};

use self::collectives::Collectives;
pub use self::listing::Listing;
use self::matrix::Matrix;
use self::openmp::Constructs;
use self::traffic::Traffic;

/// What any set of threads has.
#[derive(Clone, Debug, Default)]
pub struct Parallel {
    pub constructs: Constructs,
    pub traffic: Traffic,
}

/// Also what sets ranks against each other.
#[derive(Clone, Debug, Default)]
pub struct BetweenRanks {
    pub sums: Parallel,
    pub collectives: Collectives,
    pub matrix: Matrix,
}

impl Parallel {
    pub fn add(&mut self, thread: &Thread) {
        self.constructs.add(thread);
        self.traffic.add(thread);
    }

    pub fn listings(&self) -> [Listing; 3] {
        [self.constructs.listing(), self.traffic.by_function(), self.traffic.by_size()]
    }
}

impl BetweenRanks {
    /// All threads must use one event table.
    pub fn add(&mut self, thread: &Thread) {
        self.sums.add(thread);
        self.collectives.add(thread);
        self.matrix.add(thread);
    }

    /// The finding about the costliest collective, if there is one, and all tables but the matrix.
    pub fn findings(&self, profile: &Profile) -> (Option<String>, Vec<Listing>) {
        let latecomers = self.collectives.latecomers(profile);
        let listings = [collectives::listing(&latecomers)].into_iter().chain(self.sums.listings());
        (latecomers.first().map(collectives::Latecomer::explanation), listings.collect())
    }
}
