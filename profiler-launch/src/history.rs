//! Takes the snapshots of a run with `--history`, each of which holds what happened since the last.

use std::time::{Duration, Instant};

use ktau_core::model::profile::Profile;
use ktau_history::{Limits, Store, Sum};

/// A viewer that has not asked for this long has gone.
const VIEWER_TIMEOUT: Duration = Duration::from_secs(120);

pub struct History {
    pub(crate) store: Store,
    /// `ktau top` wants growing totals. These begin when it comes, and say when it last asked.
    viewed: Option<(Instant, Sum)>,
}

impl History {
    pub fn new(store: Store) -> Self {
        Self { store, viewed: None }
    }

    /// Returns what to show, if a viewer has asked for the snapshot.
    pub(crate) fn add(&mut self, part: Profile, is_for_viewer: bool) -> Option<Profile> {
        if is_for_viewer {
            let new = || (Instant::now(), Sum::new(Limits::STORED));
            self.viewed.get_or_insert_with(new).0 = Instant::now();
        }
        self.viewed.take_if(|(asked, _)| asked.elapsed() > VIEWER_TIMEOUT);
        if let Some((_, sum)) = &mut self.viewed {
            sum.add(part.clone());
        }
        self.store.add(part);
        self.viewed.as_ref().filter(|_| is_for_viewer).map(|(_, sum)| sum.clone().finish())
    }
}
