//! The waits, errors and I/O of a set of threads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ktau_core::model::io::{Failure, Transfer, fold_transfers, merged_failures, merged_transfers};
use ktau_core::model::profile::{SlowCall, Thread};
use ktau_core::model::waits::{
    Reason, Single, Step, Wait, Waker, fold, heaviest, main_chain, merged,
};

/// The rows that are kept apart over all threads. Sums are merged at twice as many.
const MOST_ROWS: usize = 20_000;
const MOST_SINGLES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct WaitTotals {
    /// These three are `None` if no thread has them measured.
    pub rows: Option<Vec<Wait>>,
    pub errors: Option<Vec<Failure>>,
    pub io: Option<Vec<Transfer>>,
    /// Longest first, each with its thread's label.
    pub longest: Vec<(Single, Arc<str>)>,
    pub longest_syscalls: Vec<(Single, Arc<str>)>,
    /// By the start and the length of a slow call.
    of_calls: HashMap<(u64, u64), Vec<Wait>>,
}

/// The waits for one thing at one place, whoever ended them.
#[derive(Clone, Debug)]
pub struct Holdup {
    /// Its waker is the one who ended most of them.
    pub wait: Wait,
    /// The time that this waker, or another thread of its pool, has ended.
    pub waker_ns: u64,
    /// Whether those were all in one process.
    pub is_one_process: bool,
}

impl WaitTotals {
    pub(crate) fn add(&mut self, thread: &Thread, label: &Arc<str>) {
        if let Some(errors) = &thread.errors {
            self.errors.get_or_insert_default().extend_from_slice(errors);
        }
        if let Some(io) = &thread.io {
            self.io.get_or_insert_default().extend_from_slice(io);
        }
        if let Some(waits) = &thread.waits {
            let placed = |mut wait: Wait| {
                if wait.reason.stack.is_empty() {
                    wait.reason.stack.push(format!("thread {}", thread.name));
                }
                wait
            };
            self.rows.get_or_insert_default().extend(waits.rows.iter().cloned().map(placed));
            let labelled = |single: &Single| {
                (Single { wait: placed(single.wait.clone()), ..*single }, Arc::clone(label))
            };
            self.longest.extend(waits.longest.iter().map(labelled));
            self.longest_syscalls.extend(waits.longest_syscalls.iter().map(labelled));
            let calls = waits.of_calls.iter();
            self.of_calls
                .extend(calls.map(|it| ((it.started_unix_ns, it.wall_ns), it.rows.clone())));
        }
        let lengths = [
            self.rows.as_ref().map_or(0, Vec::len),
            self.errors.as_ref().map_or(0, Vec::len),
            self.io.as_ref().map_or(0, Vec::len),
            self.longest.len() + self.longest_syscalls.len(),
        ];
        if lengths.iter().any(|&length| length > 2 * MOST_ROWS) {
            self.merge();
        }
    }

    /// Joins equal rows, puts the longest first, and folds what is past the limits.
    pub(crate) fn merge(&mut self) {
        self.errors = self.errors.take().map(merged_failures);
        self.io = self.io.take().map(merged_transfers);
        self.io.iter_mut().for_each(|rows| _ = fold_transfers(rows, MOST_ROWS));
        self.rows = self.rows.take().map(merged);
        self.rows.iter_mut().for_each(|rows| _ = fold(rows, MOST_ROWS));
        for singles in [&mut self.longest, &mut self.longest_syscalls] {
            singles.sort_by_key(|(single, _)| Reverse(single.wait.time_ns));
            let mut room = [MOST_SINGLES; 2];
            singles.retain(|(single, _)| {
                let room = &mut room[usize::from(single.wait.reason.is_idle)];
                room.checked_sub(1).map(|left| *room = left).is_some()
            });
        }
    }

    /// Forgets the waits of other calls than these `count`, once they are many.
    pub(crate) fn keep_calls<'a>(
        &mut self,
        count: usize,
        calls: impl Iterator<Item = &'a SlowCall>,
    ) {
        if self.of_calls.len() > 2 * count {
            let kept: HashSet<_> =
                calls.map(|it| (it.started_unix_ns, it.cost.wall_ns())).collect();
            self.of_calls.retain(|call, _| kept.contains(call));
        }
    }

    /// `None` if the waits were not recorded.
    pub fn idle_ns(&self) -> Option<u64> {
        self.rows.as_deref().map(idle_ns)
    }

    pub fn of_call(&self, call: &SlowCall) -> &[Wait] {
        self.of_calls.get(&(call.started_unix_ns, call.cost.wall_ns())).map_or(&[], Vec::as_slice)
    }
}

pub fn total_ns<'a>(rows: impl IntoIterator<Item = &'a Wait>) -> u64 {
    rows.into_iter().map(|row| row.time_ns).fold(0, u64::saturating_add)
}

pub fn idle_ns(rows: &[Wait]) -> u64 {
    total_ns(rows.iter().filter(|row| row.reason.is_idle))
}

/// Longest first.
pub fn holdups<'a>(rows: impl IntoIterator<Item = &'a Wait>) -> Vec<Holdup> {
    let mut groups: BTreeMap<_, Vec<&Wait>> = BTreeMap::new();
    for row in rows {
        groups.entry(row.reason.subject()).or_default().push(row);
    }
    let mut holdups = Vec::from_iter(groups.into_values().filter_map(holdup));
    holdups.sort_by_key(|holdup| Reverse(holdup.wait.time_ns));
    holdups
}

/// The few that explain most of `rows`, such as the waits of one call.
pub fn main_holdups<'a>(rows: impl IntoIterator<Item = &'a Wait>) -> Vec<Holdup> {
    let mut holdups = holdups(rows);
    let least_ns = holdups.first().map_or(0, |longest| longest.wait.time_ns / 20);
    holdups.retain(|holdup| holdup.wait.time_ns >= least_ns);
    holdups.truncate(3);
    holdups
}

fn holdup(rows: Vec<&Wait>) -> Option<Holdup> {
    let sum =
        |figure: fn(&Wait) -> u64| rows.iter().map(|it| figure(it)).fold(0, u64::saturating_add);
    let (calls, time_ns) = (sum(|it| it.calls), sum(|it| it.time_ns));
    let max_ns = rows.iter().map(|it| it.max_ns).max()?;
    let (waker_ns, main) = heaviest(rows, |&it| it.reason.waker_role(), |it| it.time_ns);
    let chain: Vec<Step> = main_chain(main.iter().map(|it| &it.chain[..]));
    let reason: Reason = main.iter().max_by_key(|it| it.time_ns)?.reason.clone();
    let pid = |reason: &Reason| reason.woken_by.as_ref().map(|it: &Waker| it.pid);
    let is_one_process = main.iter().all(|it| pid(&it.reason) == pid(&reason));
    Some(Holdup { wait: Wait { reason, calls, time_ns, max_ns, chain }, waker_ns, is_one_process })
}
