//! Adds up threads, or the intervals of one thread.

use std::cmp::Reverse;

use crate::model::annotations::Annotations;
use crate::model::profile::Thread;
use crate::model::stacks::StacksBuilder;
use crate::model::tree::TreeBuilder;
use crate::model::waits::{LONGEST_SINGLES, Single};

/// All that is added must use one event table.
#[derive(Clone, Debug, Default)]
pub struct ThreadSum {
    /// All that the other fields do not hold.
    rest: Thread,
    tree: TreeBuilder,
    stacks: StacksBuilder,
    annotations: Annotations,
}

impl ThreadSum {
    /// Adds the figures of one more thread, and keeps at most `slowest` calls of each function.
    pub fn add_other(&mut self, mut thread: Thread, slowest: usize) {
        self.add_figures(&mut thread, slowest);
        self.rest.fold_waits_of_many();
    }

    /// Adds the next interval of one thread, which the sum then has the name and numbers of.
    pub fn add_later(&mut self, mut later: Thread, slowest: usize) {
        self.tree.close_calls();
        self.add_figures(&mut later, slowest);
        let set_aside_ns = &mut self.annotations.set_aside_ns;
        *set_aside_ns = set_aside_ns.saturating_add(later.set_aside_ns());
        if let Some(mpi) = &mut self.annotations.mpi {
            mpi.world = later.mpi_world().or(mpi.world);
        }
        let mut sum = std::mem::take(&mut self.rest);
        if let Some((waits, more)) = sum.waits.as_mut().zip(later.waits.take()) {
            keep_longest(&mut waits.longest, more.longest);
            keep_longest(&mut waits.longest_syscalls, more.longest_syscalls);
            waits.of_calls.extend(more.of_calls);
            let calls = || self.tree.tree().functions.iter().flat_map(|it| &it.slowest);
            waits
                .of_calls
                .retain(|it| calls().any(|call| call.started_unix_ns == it.started_unix_ns));
        }
        let plus = |sum: Option<u64>, more: Option<u64>| {
            more.map(|more| more.saturating_add(sum.unwrap_or(0))).or(sum)
        };
        self.rest = Thread {
            ktau_ns: sum.ktau_ns,
            losses: sum.losses,
            waits: sum.waits,
            errors: sum.errors,
            io: sum.io,
            lifetime_ns: plus(sum.lifetime_ns, later.lifetime_ns),
            cpu_ns: plus(sum.cpu_ns, later.cpu_ns),
            peak_rss_bytes: later.peak_rss_bytes.or(sum.peak_rss_bytes),
            cgroup: later.cgroup.or(sum.cgroup),
            tree: Default::default(),
            stacks: None,
            ..later
        };
        self.rest.fold_waits();
    }

    fn add_figures(&mut self, thread: &mut Thread, slowest: usize) {
        self.tree.add(&thread.tree, slowest);
        match &thread.stacks {
            Some(stacks) => self.stacks.add(stacks),
            None => self.stacks.add_at_root(&thread.tree.total()),
        }
        self.annotations.add_thread(thread);
        if let Some(mpi) = &thread.mpi {
            self.annotations.mpi.get_or_insert_default().add(mpi);
        }
        self.rest.ktau_ns = self.rest.ktau_ns.saturating_add(thread.ktau_ns);
        self.rest.losses += &thread.losses;
        self.rest.add_waits(thread);
    }

    /// How many call paths and other rows it has.
    pub fn rows(&self) -> usize {
        self.tree.tree().nodes.len()
            + self.stacks.nodes()
            + self.annotations.figures()
            + self.annotations.mpi.as_ref().map_or(0, |mpi| mpi.rows())
    }

    pub fn wall_ns(&self) -> u64 {
        self.tree.tree().total().wall_ns()
    }

    pub fn finish(self) -> Thread {
        let (tree, stacks) = (self.tree.finish(), self.stacks.stacks());
        self.annotations.given_to(Thread { tree, stacks, ..self.rest })
    }
}

/// A wait that spans intervals is in each of them, with its length so far.
fn keep_longest(kept: &mut Vec<Single>, more: Vec<Single>) {
    kept.extend(more);
    kept.sort_by_key(|single| (single.started_unix_ns, Reverse(single.wait.time_ns)));
    kept.dedup_by_key(|single| single.started_unix_ns);
    kept.sort_by_key(|single| Reverse(single.wait.time_ns));
    let mut room = LONGEST_SINGLES;
    kept.retain(|single| {
        let room = &mut room[usize::from(single.wait.reason.is_idle)];
        room.checked_sub(1).map(|left| *room = left).is_some()
    });
}
