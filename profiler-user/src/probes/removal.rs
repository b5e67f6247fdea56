//! Removes probes, which takes the kernel long.

use std::os::fd::OwnedFd;
use std::time::Duration;

/// Each removal of a link waits for a grace period. Batches can wait for the same one.
const REMOVERS: usize = 32;
/// Removing more links than this takes long enough to need a word of explanation.
const MANY_LINKS: usize = 32;
/// How long no new code must have come before retired links are removed.
const IDLE: Duration = Duration::from_millis(500);
/// Retired links without batches are removed at once past this many, which take about a minute.
const MOST_RETIRED: usize = 512;

/// The placed probes. Dropping them takes a while.
pub struct Placed(pub(super) Vec<OwnedFd>);

impl Placed {
    pub fn remove(self) {
        if self.0.len() > MANY_LINKS {
            crate::log::say!(
                "the profile is complete. The kernel now removes the probes in {} steps, which can \
                 take a tenth of a second each",
                self.0.len()
            );
        }
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        let share = self.0.len().div_ceil(REMOVERS);
        std::thread::scope(|scope| {
            while !self.0.is_empty() {
                let links = self.0.split_off(self.0.len().saturating_sub(share));
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(links));
            }
        });
    }
}

pub fn remove_in_background(links: Vec<OwnedFd>) {
    if !links.is_empty() {
        let _ = std::thread::Builder::new().spawn(move || drop(Placed(links)));
    }
}

/// The links of processes that have ended.
///
/// Without batches, a removal holds a lock that placing needs too. So they wait for a quiet moment.
pub(super) struct Retired {
    links: Vec<OwnedFd>,
    are_batches: bool,
    is_being_emptied: bool,
}

impl Retired {
    pub fn new(are_batches: bool) -> Self {
        Self { links: Vec::new(), are_batches, is_being_emptied: false }
    }

    pub fn extend(&mut self, links: impl Iterator<Item = OwnedFd>) {
        self.links.extend(links);
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    /// Processes come faster than their probes can be removed.
    pub fn is_full(&self) -> bool {
        self.links.len() >= if self.are_batches { REMOVERS } else { MOST_RETIRED }
    }

    /// How long to wait for other work before [`remove_some`](Self::remove_some).
    pub fn delay(&mut self) -> Duration {
        match std::mem::take(&mut self.is_being_emptied) {
            _ if self.links.is_empty() => Duration::MAX,
            true => Duration::ZERO,
            false => IDLE,
        }
    }

    /// Takes no longer than the removal of one link.
    pub fn remove_some(&mut self) {
        if self.are_batches {
            remove_in_background(std::mem::take(&mut self.links));
        }
        self.is_being_emptied = self.links.pop().is_some();
    }

    pub fn into_placed(self) -> Placed {
        Placed(self.links)
    }
}
