//! What the MPI wrappers saw of a thread, besides the time in each call.

use std::collections::BTreeMap;

use crate::model::cost::Cost;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mpi {
    /// The rank in `MPI_COMM_WORLD` and its size, in the thread that initialised MPI.
    pub world: Option<(u32, u32)>,
    pub messages: Vec<Messages>,
    pub sizes: Vec<Sizes>,
    pub collectives: Vec<CollectiveSite>,
}

/// What one function exchanged with one peer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Messages {
    pub function: String,
    /// A rank in `MPI_COMM_WORLD`. `None` for a collective, a file, or a process of another world.
    pub peer: Option<u32>,
    pub calls: u64,
    pub sent: Traffic,
    pub received: Traffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

/// How many of a function's messages had a size in one [bucket](bucket_of).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub function: String,
    pub bucket: u8,
    pub sent: u64,
    pub received: u64,
}

/// Tells communicators apart on all of their members alike, with no communication.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Members {
    /// The ranks in `MPI_COMM_WORLD` of the first and the last member.
    pub first: u32,
    pub last: u32,
    pub size: u32,
}

/// The calls of a blocking collective from one place, on one communicator.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CollectiveSite {
    /// Such as `MPI_Allreduce in solve`. At first it is a [place](super::code_address::parse_place).
    pub name: String,
    pub file: String,
    pub line: u32,
    pub members: Members,
    /// No member can leave before all have come.
    pub synchronizes: bool,
    pub calls: u64,
    pub inside_ns: u64,
    /// From the end of the thread's previous blocking collective to each of these calls. Of kernel
    /// events it has only the exclusive time.
    pub before: Cost,
}

/// Bucket 0 is the empty message, and bucket N holds 2^(N-1) to 2^N - 1 bytes.
pub fn bucket_of(bytes: u64) -> u8 {
    (u64::BITS - bytes.leading_zeros()) as u8
}

/// The least and the most bytes of a bucket.
pub fn bucket_bounds(bucket: u8) -> (u64, u64) {
    let most = u64::MAX.checked_shr(u64::BITS.saturating_sub(bucket.into())).unwrap_or(0);
    (most - most / 2, most)
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.messages = self.messages.saturating_add(other.messages);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl CollectiveSite {
    /// Adds the figures of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.inside_ns = self.inside_ns.saturating_add(other.inside_ns);
        self.before += &other.before;
    }

    /// Equal for the same site on every member.
    pub fn identity(&self) -> (String, String, u32, Members) {
        (self.name.clone(), self.file.clone(), self.line, self.members)
    }
}

/// Sums what several engines or threads saw.
#[derive(Clone, Debug, Default)]
pub struct MpiBuilder {
    pub world: Option<(u32, u32)>,
    messages: BTreeMap<(String, Option<u32>), Messages>,
    sizes: BTreeMap<(String, u8), Sizes>,
    collectives: BTreeMap<(String, String, u32, Members), CollectiveSite>,
}

impl MpiBuilder {
    pub fn add_messages(&mut self, more: &Messages) {
        let sum = self.messages.entry((more.function.clone(), more.peer));
        sum.and_modify(|sum| {
            sum.calls = sum.calls.saturating_add(more.calls);
            sum.sent += more.sent;
            sum.received += more.received;
        })
        .or_insert_with(|| more.clone());
    }

    pub fn add_sizes(&mut self, more: &Sizes) {
        let sum = self.sizes.entry((more.function.clone(), more.bucket));
        sum.and_modify(|sum| {
            sum.sent = sum.sent.saturating_add(more.sent);
            sum.received = sum.received.saturating_add(more.received);
        })
        .or_insert_with(|| more.clone());
    }

    pub fn add_collective(&mut self, more: &CollectiveSite) {
        let sum = self.collectives.entry(more.identity());
        sum.and_modify(|sum| sum.merge(more)).or_insert_with(|| more.clone());
    }

    /// Adds its figures, without its rank.
    pub fn add(&mut self, mpi: &Mpi) {
        mpi.messages.iter().for_each(|more| self.add_messages(more));
        mpi.sizes.iter().for_each(|more| self.add_sizes(more));
        mpi.collectives.iter().for_each(|more| self.add_collective(more));
    }

    pub(crate) fn rows(&self) -> usize {
        self.messages.len() + self.sizes.len() + self.collectives.len()
    }

    pub fn finish(self) -> Mpi {
        Mpi {
            world: self.world,
            messages: self.messages.into_values().collect(),
            sizes: self.sizes.into_values().collect(),
            collectives: self.collectives.into_values().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_lies_within_the_bounds_of_its_bucket() {
        let bounds = [0, 1, 2, 3, 4, 1023, 1024, u64::MAX].map(|it| bucket_bounds(bucket_of(it)));
        let large = [(512, 1023), (1024, 2047), (1 << 63, u64::MAX)];
        assert_eq!(bounds[..5], [(0, 0), (1, 1), (2, 3), (2, 3), (4, 7)]);
        assert_eq!(bounds[5..], large);
    }
}
