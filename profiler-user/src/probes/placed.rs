//! Removes probes, which takes the kernel long.

use std::os::fd::OwnedFd;

/// Each removal of a link waits for a grace period. Several can wait for the same one.
const REMOVERS: usize = 8;
/// Removing more links than this takes long enough to need a word of explanation.
const MANY_LINKS: usize = 32;

/// The placed probes. Dropping them takes a while.
pub struct Placed(pub(super) Vec<OwnedFd>);

impl Placed {
    pub fn remove(self) {
        if self.0.len() > MANY_LINKS {
            crate::say!(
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
        let _ = std::thread::Builder::new().spawn(move || drop(links));
    }
}
