//! The calls and waits that were too slow, until their capture is written.

use std::cmp::Reverse;
use std::ops::Range;

use ktau_common::id::Handle;

use crate::model::trigger::Trigger;

/// A capture lists the slowest so many, and counts the rest.
const MOST_LISTED: usize = 50;

pub struct Fired {
    /// An index into [`Firings::triggers`].
    pub trigger: usize,
    pub handle: Handle,
    pub name: String,
    /// On the kernel's clock.
    pub times: Range<u64>,
}

pub struct Firings {
    pub triggers: Vec<Trigger>,
    /// For each trigger, whether it has ever fired.
    pub have_fired: Vec<bool>,
    /// No trigger fires on anything this short.
    pub least_ns: u64,
    waiting: Vec<Fired>,
    left_out: u64,
    /// When the first of those that wait ended.
    pub first_end_ns: Option<u64>,
}

impl Firings {
    pub fn new(triggers: Vec<Trigger>) -> Self {
        Self {
            have_fired: vec![false; triggers.len()],
            least_ns: triggers.iter().map(|it| it.limit_ns).min().unwrap_or(u64::MAX),
            triggers,
            waiting: Vec::new(),
            left_out: 0,
            first_end_ns: None,
        }
    }

    /// A wait for the CPU comes again with each further share of it.
    pub fn check(&mut self, handle: Handle, name: &str, times: Range<u64>) {
        let fires = |it: &Trigger| times.end - times.start > it.limit_ns && it.names(name);
        let Some(trigger) = self.triggers.iter().position(fires) else { return };
        self.have_fired[trigger] = true;
        self.first_end_ns = Some(self.first_end_ns.map_or(times.end, |it| it.min(times.end)));
        self.waiting
            .retain(|it| (it.handle, it.times.start, it.trigger) != (handle, times.start, trigger));
        self.waiting.push(Fired { trigger, handle, name: name.to_owned(), times });
        if self.waiting.len() > 2 * MOST_LISTED {
            self.left_out += keep_slowest(&mut self.waiting);
        }
    }

    /// Those that had ended by then, the slowest first, and how many more there were.
    pub fn take(&mut self, until_ns: u64) -> (Vec<Fired>, u64) {
        let mut taken = Vec::from_iter(self.waiting.extract_if(.., |it| it.times.end <= until_ns));
        self.first_end_ns = self.waiting.iter().map(|it| it.times.end).min();
        let left_out = keep_slowest(&mut taken) + std::mem::take(&mut self.left_out);
        (taken, left_out)
    }
}

/// Returns how many it has dropped.
fn keep_slowest(fired: &mut Vec<Fired>) -> u64 {
    fired.sort_by_key(|it| Reverse(it.times.end - it.times.start));
    fired.drain(fired.len().min(MOST_LISTED)..).count() as u64
}
