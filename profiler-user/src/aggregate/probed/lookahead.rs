//! Holds a thread's events back until it is known whether its static regions end.
//!
//! A region can miss its end, as a query that fails does. That shows only when the region starts
//! again, and by then the time in between must not have been charged to it.

use std::collections::VecDeque;

use crate::model::catalog::RegionId;

#[derive(Clone)]
pub struct Lookahead<T> {
    waiting: VecDeque<Decided<T>>,
    /// How many events have left the queue.
    released: u64,
    /// Oldest first.
    undecided: Vec<Start>,
}

#[derive(Clone)]
pub struct Decided<T> {
    pub event: T,
    /// The regions that start at this event and never end.
    pub without_end: Vec<RegionId>,
}

#[derive(Clone, Copy)]
struct Start {
    region: RegionId,
    stack_pointer: u64,
    /// The number of its event.
    position: u64,
}

impl<T> Default for Lookahead<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), released: 0, undecided: Vec::new() }
    }
}

impl<T> Lookahead<T> {
    pub fn push(&mut self, event: T) {
        self.waiting.push_back(Decided { event, without_end: Vec::new() });
    }

    /// `region` starts at the next event that is pushed. A start deeper in the stack is a nested
    /// call; any other shows that the earlier one has no end.
    pub fn start(&mut self, region: RegionId, stack_pointer: u64) {
        self.give_up(|start| start.region == region && start.stack_pointer <= stack_pointer);
        let position = self.released + self.waiting.len() as u64;
        self.undecided.push(Start { region, stack_pointer, position });
    }

    pub fn end(&mut self, region: RegionId) {
        if let Some(innermost) = self.undecided.iter().rposition(|start| start.region == region) {
            self.undecided.remove(innermost);
        }
    }

    /// Takes the open regions for real calls, except those whose end `cannot_be_seen`.
    pub fn decide_all(&mut self, cannot_be_seen: impl Fn(RegionId) -> bool) {
        self.give_up(|start| cannot_be_seen(start.region));
        self.undecided.clear();
    }

    /// The next event that comes before every undecided start.
    pub fn pop(&mut self) -> Option<Decided<T>> {
        if self.undecided.first().is_some_and(|start| start.position <= self.released) {
            return None;
        }
        let next = self.waiting.pop_front()?;
        self.released += 1;
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
        }
        Some(next)
    }

    fn give_up(&mut self, has_no_end: impl Fn(&Start) -> bool) {
        for start in self.undecided.extract_if(.., |start| has_no_end(start)) {
            if let Some(event) = self.waiting.get_mut((start.position - self.released) as usize) {
                event.without_end.push(start.region);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn released(queue: &mut Lookahead<char>) -> Vec<(char, Vec<RegionId>)> {
        std::iter::from_fn(|| queue.pop()).map(|it| (it.event, it.without_end)).collect()
    }

    #[test]
    fn events_wait_for_the_oldest_open_region() {
        let mut queue = Lookahead::default();
        queue.push('a');
        queue.start(1, 100);
        queue.push('b');
        queue.start(2, 100);
        queue.push('c');
        assert_eq!(released(&mut queue), [('a', vec![])]);
        queue.end(1);
        queue.push('d');
        assert_eq!(released(&mut queue), [('b', vec![])]);
        queue.end(2);
        assert_eq!(released(&mut queue), [('c', vec![]), ('d', vec![])]);
    }

    #[test]
    fn only_a_start_that_is_no_deeper_shows_a_missing_end() {
        let mut queue = Lookahead::default();
        for (event, stack_pointer) in [('a', 100), ('b', 90), ('c', 90)] {
            queue.start(1, stack_pointer);
            queue.push(event);
        }
        queue.end(1);
        queue.end(1);
        assert_eq!(released(&mut queue), [('a', vec![]), ('b', vec![1]), ('c', vec![])]);
    }
}
