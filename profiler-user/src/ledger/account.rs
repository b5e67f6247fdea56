//! Joins one thread's stretches into its call tree.
//!
//! The kernel's counters say what a stretch cost in all. A client's tree says where most of that
//! went, and the rest happened after its last boundary, in the innermost open call.

use std::collections::{BTreeMap, HashSet};

use ktau_common::slot::CELLS;
use ktau_core::annotations::Annotations;
use ktau_core::cost::Cost;
use ktau_core::engine::Harvest;
use ktau_core::profile::Thread;
use ktau_core::roster;
use ktau_core::tree::TreeBuilder;

use super::names::Names;
use super::{Stretch, arena};

/// More distinct keys than this in one tree, even with those inherited, can only be invented.
const MAX_KEYS: usize = 4 * CELLS;
/// A living thread's tree is read after its counters, and so can be ahead of them. This is ample.
const LAG_NS: u64 = 600_000_000_000;

#[derive(Clone, Default)]
pub struct Account {
    tree: TreeBuilder,
    annotations: Annotations,
    /// The latest stretch without a tree. A child that continues its parent's tree accounts for it.
    unclaimed: Cost,
    /// All stretches so far as one, with ktau's own work left in. Kept only where there are probes.
    life: Option<Stretch>,
    ktau_ns: u64,
    /// About how much memory it takes: the size of all that was booked.
    pub bytes: usize,
    losses: BTreeMap<String, u64>,
}

impl Account {
    pub fn inherited(&self) -> Self {
        Self { losses: BTreeMap::new(), ..self.clone() }
    }

    pub fn remember(&mut self, stretch: &Stretch) {
        stretch.add_to_life(&mut self.life);
    }

    /// Forgets the costs that were booked, and returns the remembered stretches to be booked anew.
    pub fn start_over(&mut self) -> Stretch {
        (self.tree, self.unclaimed, self.ktau_ns) = Default::default();
        self.life.take().unwrap_or_default()
    }

    /// `probed` are the records of a thread that has made probed calls. Returns the client's
    /// warnings. See [`Harvest::read`] for `since`.
    pub fn book(
        &mut self,
        stretch: Stretch,
        probed: Option<&[u8]>,
        since: (u64, u64),
        names: &mut Names,
        slowest: usize,
    ) -> Vec<String> {
        self.bytes += size_of::<Thread>() + size_of_val(&stretch.events[..]);
        let mut whole = Cost::default();
        for (key, reading) in stretch.events {
            if let Some(event) = names.of_kernel(key) {
                whole.add_event(event, reading.into());
            }
        }
        whole.set_wall_ns(stretch.wall_ns);
        self.ktau_ns = self.ktau_ns.saturating_add(stretch.own_ns);
        let copied = stretch.arena.as_deref().map(arena::copy);
        let Some(records) = copied.as_deref().or(probed) else {
            self.give_unclaimed_to_root();
            self.unclaimed = whole;
            return Vec::new();
        };

        self.bytes += records.len();
        let mut keys = HashSet::new();
        let mut harvest = Harvest::read(records, since, |key| {
            (keys.contains(&key) || keys.len() < MAX_KEYS && keys.insert(key))
                .then(|| names.of_client(key))?
        });
        if harvest.continues_parent {
            whole += &std::mem::take(&mut self.unclaimed);
        }
        harvest.discard_if_past(whole.wall_ns().saturating_mul(2).saturating_add(LAG_NS));
        harvest.close(&whole);
        names.code.name_functions(harvest.functions_mut());
        harvest.add_to(&mut self.tree, slowest);
        harvest.annotate(&mut self.annotations);
        self.ktau_ns = self.ktau_ns.saturating_add(harvest.own_work.wall_ns());
        roster::add_counts(&mut self.losses, harvest.losses);
        harvest.warnings
    }

    pub fn settle(mut self, mut thread: Thread) -> Thread {
        self.give_unclaimed_to_root();
        roster::add_counts(&mut thread.losses, self.losses);
        let thread = Thread { tree: self.tree.finish(), ktau_ns: self.ktau_ns, ..thread };
        self.annotations.given_to(thread)
    }

    fn give_unclaimed_to_root(&mut self) {
        self.tree.node_mut(0).own += &std::mem::take(&mut self.unclaimed);
    }
}
