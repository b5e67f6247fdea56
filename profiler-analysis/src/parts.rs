//! The parts that add up to wall time: user time, then the exclusive time of each kernel group.

use std::borrow::Cow;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::event::{Event, EventTable};
use ktau_core::model::profile::CallTree;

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
    for group in Group::PARTS {
        parts[part_of(group)] = groups[group].exclusive_ns;
    }
    parts
}

/// Does what [`parts_of`] does for millions of costs, by looking at each event once.
#[derive(Default)]
pub(crate) struct Splitter {
    part_of_event: Vec<Option<usize>>,
}

impl Splitter {
    /// Takes in the events that the table has gained since the last call.
    pub fn learn(&mut self, events: &EventTable) {
        let part =
            |event: &Event| Some(part_of(event.shares().find(|share| share.exclusive)?.group));
        let new_events = events.events().iter().skip(self.part_of_event.len());
        self.part_of_event.extend(new_events.map(part));
    }

    /// In `f32`, since the results are kept.
    pub fn parts(&self, cost: &Cost) -> [f32; PART_COUNT] {
        let mut parts: Parts = [0; PART_COUNT];
        parts[USER] = cost.user_ns;
        for &(event, amount) in cost.events() {
            if let Some(&Some(part)) = self.part_of_event.get(event as usize) {
                parts[part] = parts[part].saturating_add(amount.exclusive_ns);
            }
        }
        parts.map(|ns| ns as f32)
    }
}

/// Each function's own cost. That of a function on one call path is not copied.
pub(crate) fn own_costs(tree: &CallTree) -> Vec<Cow<'_, Cost>> {
    let mut own: Vec<Option<Cow<Cost>>> = vec![None; tree.functions.len()];
    for node in &tree.nodes {
        match &mut own[node.function as usize] {
            Some(sum) => *sum.to_mut() += &node.own,
            first => *first = Some(Cow::Borrowed(&node.own)),
        }
    }
    own.into_iter().map(Option::unwrap_or_default).collect()
}
