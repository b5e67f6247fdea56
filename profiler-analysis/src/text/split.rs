//! The columns that split a time into user time and the kernel's groups, and add up to it.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;

use super::table::{GAP, NAME_ROOM, Page};
use crate::figures::{marked_time, time};

/// The room that one column of durations takes.
const COLUMN: usize = "12.3 ms".len() + GAP;

pub(super) struct Split<'a> {
    profile: &'a Profile,
    groups: Vec<Group>,
    /// The groups for which there is no room, which share a column.
    others: Vec<Group>,
}

impl<'a> Split<'a> {
    /// As many of the groups with time in `whole` as fit on the page beside `other_columns`.
    pub fn new(profile: &'a Profile, whole: &Cost, page: &Page, other_columns: usize) -> Self {
        let amounts = whole.groups(&profile.events);
        let mut groups: Vec<_> =
            Group::PARTS.into_iter().filter(|&g| amounts[g].exclusive_ns > 0).collect();
        let marks = whole.sampled_mark().len() * (other_columns + 1);
        let room = (page.width().saturating_sub(NAME_ROOM - GAP + marks) / COLUMN)
            .saturating_sub(other_columns + 1);
        let mut others = Vec::new();
        if groups.len() > room.max(1) {
            groups.sort_by_key(|&group| Reverse(amounts[group].exclusive_ns));
            others = groups.split_off(room.saturating_sub(1));
            groups.sort();
        }
        Self { profile, groups, others }
    }

    fn is_measured(&self) -> bool {
        self.profile.run.measured.contains(Group::Kernel)
    }

    /// The headers of a table that has these columns between `before` and the names.
    pub fn headers<'h>(&self, before: &[&'h str], name: &'h str) -> Vec<&'h str> {
        let mut headers = before.to_vec();
        if self.is_measured() {
            headers.push(Remainder::of(self.profile.run.measured).name());
            headers.extend(self.groups.iter().map(|group| group.name()));
            let rest = if self.groups.is_empty() { Group::Kernel.name() } else { "other" };
            headers.extend((!self.others.is_empty()).then_some(rest));
        }
        headers.push(name);
        headers
    }

    /// The nanoseconds in each column.
    pub fn values(&self, cost: &Cost) -> Vec<u64> {
        if !self.is_measured() {
            return Vec::new();
        }
        let amounts = cost.groups(&self.profile.events);
        let exclusive_ns = |&group: &Group| amounts[group].exclusive_ns;
        let others = self.others.iter().map(exclusive_ns).reduce(u64::saturating_add);
        [cost.user_ns]
            .into_iter()
            .chain(self.groups.iter().map(exclusive_ns))
            .chain(others)
            .collect()
    }

    pub fn cells(&self, cost: &Cost, divisor: u64) -> Vec<String> {
        let cell = |(column, ns)| match column {
            0 => marked_time(ns, divisor, cost),
            _ => time(ns, divisor),
        };
        self.values(cost).into_iter().enumerate().map(cell).collect()
    }

    /// What the column "other" holds.
    pub fn explain(&self, page: &mut Page) {
        if self.is_measured() && !self.others.is_empty() && !self.groups.is_empty() {
            let names: Vec<_> = self.others.iter().map(|group| group.name()).collect();
            page.paragraph(&format!("other: {}", names.join(", ")));
        }
    }
}
