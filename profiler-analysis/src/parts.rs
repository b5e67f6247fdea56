//! The parts that add up to wall time: user time, then the exclusive time of each kernel group.

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::event::EventTable;

pub const PART_COUNT: usize = 1 + Group::PARTS.len();
/// The place of user time.
pub const USER: usize = 0;

/// Nanoseconds in each part.
pub type Parts = [u64; PART_COUNT];

/// The place of one of [`Group::PARTS`].
pub fn part_of(group: Group) -> usize {
    1 + group as usize
}

pub fn parts_of(cost: &Cost, events: &EventTable) -> Parts {
    let (mut parts, groups) = ([cost.user_ns; PART_COUNT], cost.groups(events));
    Group::PARTS.into_iter().for_each(|group| parts[part_of(group)] = groups[group].exclusive_ns);
    parts
}
