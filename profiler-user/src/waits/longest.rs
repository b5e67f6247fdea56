//! Keeps a thread's longest single waits or system calls.

use crate::model::waits::RawSingle;

const MOST: usize = 48;
/// Idle waits are long and many, and would leave no room for the others.
const MOST_AT_ONE_PLACE: usize = 3;

#[derive(Clone, Default)]
pub struct Longest(pub Vec<RawSingle>);

impl Longest {
    pub fn offer(&mut self, new: &RawSingle) {
        // One call of `epoll_wait` waits both for work and for what the work needs.
        let sort = |it: &RawSingle| {
            let reason = &it.reason;
            let role = reason.object.as_ref().map(|object| object.role);
            let place = reason.place.as_ref().map(|it| it.address());
            (place, reason.routine, reason.flags, role, reason.is_busy_call)
        };
        let is_alike = |old: &RawSingle| sort(old) == sort(new);
        let is_crowded = self.0.iter().filter(|old| is_alike(old)).count() >= MOST_AT_ONE_PLACE;
        if !is_crowded && self.0.len() < MOST {
            return self.0.push(new.clone());
        }
        let rivals = self.0.iter_mut().filter(|old| !is_crowded || is_alike(old));
        if let Some(old) =
            rivals.min_by_key(|old| old.time_ns).filter(|it| it.time_ns < new.time_ns)
        {
            old.clone_from(new);
        }
    }
}
