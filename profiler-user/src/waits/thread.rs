//! One thread's waits, errors and I/O so far.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::chain;
use super::longest::Longest;
use crate::model::waits::{
    Interned, IoKey, RawChain, RawObject, RawReason, RawRow, RawSingle, RawWaits, Traffic,
};

/// With so many rows a wait needs this length to get one of its own, so that the many short ones
/// leave room for those that matter.
const ROW_LIMITS: [(usize, u64); 3] = [(1024, 1_000_000), (2048, 100_000_000), (3072, u64::MAX)];
/// With this many, a new row has only its routine.
const MOST_ROWS: usize = 4096;
const MOST_TRANSFERS: usize = 16_384;
/// How many single waits are kept for slow calls to claim.
const MOST_KEPT: usize = 4096;

#[derive(Clone, Default)]
pub struct Tally {
    rows: HashMap<RawReason, (Interned<RawReason>, RawRow)>,
    longest: Longest,
    pub longest_syscalls: Longest,
    kept: Vec<RawSingle>,
    /// A shorter wait is not among the kept ones.
    least_kept_ns: u64,
    errors: HashMap<(u32, u64), u64>,
    io: HashMap<IoKey, Traffic>,
    pub lost: u64,
    waits_folded: u64,
    io_folded: u64,
}

impl Tally {
    pub fn entries(&self) -> usize {
        self.rows.len() + self.kept.len() + self.errors.len() + self.io.len()
    }

    /// Adds waits, and returns their row.
    pub fn add(
        &mut self,
        mut reason: RawReason,
        [calls, time_ns, max_ns]: [u64; 3],
    ) -> &mut (Interned<RawReason>, RawRow) {
        let rows = self.rows.len();
        let is_full = ROW_LIMITS.iter().any(|&(most, least_ns)| rows >= most && time_ns < least_ns);
        if is_full && !self.rows.contains_key(&reason) {
            self.waits_folded += calls;
            reason = self.folded(reason);
        }
        let entry = self.rows.entry(reason);
        let entry = entry.or_insert_with_key(|it| (Interned::new(it.clone()), RawRow::default()));
        entry.1.calls += calls;
        entry.1.time_ns = entry.1.time_ns.saturating_add(time_ns);
        entry.1.max_ns = entry.1.max_ns.max(max_ns);
        entry
    }

    /// The object gives way to one that stands for all of its sort, which tells idle from slow.
    fn folded(&self, reason: RawReason) -> RawReason {
        let object = reason.object.map(|it| Arc::new(RawObject { name: String::new(), ..*it }));
        let folded = RawReason { object, waker: None, is_folded: true, ..reason };
        match self.rows.len() < MOST_ROWS || self.rows.contains_key(&folded) {
            true => folded,
            false => RawReason { place: None, site: None, ..folded },
        }
    }

    /// Adds a long wait, and returns its reason as that is kept. `keeps_many` is for a session with
    /// slow calls. `reported_ns` is the part of it that an earlier interval has counted.
    pub fn add_single(
        &mut self,
        reason: RawReason,
        (end_ns, time_ns): (u64, u64),
        reported_ns: Option<u64>,
        chain: RawChain,
        keeps_many: bool,
    ) -> Interned<RawReason> {
        let new_ns = time_ns.saturating_sub(reported_ns.unwrap_or(0));
        let (kept, row) = self.add(reason.clone(), [reported_ns.is_none().into(), new_ns, time_ns]);
        let reason = if kept.is_folded {
            Interned::new(reason)
        } else {
            chain::add(&mut row.chains, &chain);
            kept.clone()
        };
        let single = RawSingle { reason: reason.clone(), end_ns, time_ns, chain };
        self.longest.offer(&single);
        if keeps_many && time_ns >= self.least_kept_ns {
            self.keep(single);
        }
        reason
    }

    fn keep(&mut self, single: RawSingle) {
        self.kept.push(single);
        if self.kept.len() == 2 * MOST_KEPT {
            self.kept.select_nth_unstable_by_key(MOST_KEPT, |it| Reverse(it.time_ns));
            self.least_kept_ns = self.kept[MOST_KEPT].time_ns;
            self.kept.truncate(MOST_KEPT);
        }
    }

    pub fn add_errors(&mut self, routine: u32, errno: u64, calls: u64) {
        // A seccomp filter or a file system can return any of 4,095 numbers for any call.
        let has_room = self.errors.len() < MOST_ROWS || self.errors.contains_key(&(routine, errno));
        *self.errors.entry((routine, if has_room { errno } else { 0 })).or_default() += calls;
    }

    pub fn add_io(&mut self, routine: u32, object: Option<Arc<RawObject>>, traffic: Traffic) {
        let mut key = (routine, object);
        if self.io.len() >= MOST_TRANSFERS && !self.io.contains_key(&key) {
            self.io_folded += traffic[0];
            key.1 = None;
        }
        let sums = self.io.entry(key).or_default();
        sums.iter_mut().zip(traffic).for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }

    pub fn finish(self) -> RawWaits {
        RawWaits {
            rows: self.rows.into_values().collect(),
            longest: self.longest.0,
            longest_syscalls: self.longest_syscalls.0,
            kept: self.kept,
            errors: self.errors.into_iter().collect(),
            io: self.io.into_iter().collect(),
            perf_map: None,
            lost: self.lost,
            waits_folded: self.waits_folded,
            io_folded: self.io_folded,
        }
    }
}
