//! A thread's failed system calls, and its I/O by file and peer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::waits::FOLDED_OBJECT;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure {
    pub routine: String,
    /// Such as `ENOENT`.
    pub errno: String,
    pub calls: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    pub object: String,
    pub routine: String,
    pub calls: u64,
    pub bytes: u64,
    pub time_ns: u64,
}

/// Joins the rows of one routine and errno, and puts the most frequent first.
pub fn merged_failures(rows: impl IntoIterator<Item = Failure>) -> Vec<Failure> {
    let mut sums: BTreeMap<(String, String), u64> = BTreeMap::new();
    for Failure { routine, errno, calls } in rows {
        let sum = sums.entry((routine, errno)).or_default();
        *sum = sum.saturating_add(calls);
    }
    let rows = sums.into_iter().map(|((routine, errno), calls)| Failure { routine, errno, calls });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(row.calls));
    rows
}

/// Joins the rows of one object and routine, and puts the longest first.
pub fn merged_transfers(rows: impl IntoIterator<Item = Transfer>) -> Vec<Transfer> {
    let mut sums: BTreeMap<(String, String), Transfer> = BTreeMap::new();
    for Transfer { object, routine, calls, bytes, time_ns } in rows {
        let sum = sums.entry((object, routine)).or_default();
        sum.calls = sum.calls.saturating_add(calls);
        sum.bytes = sum.bytes.saturating_add(bytes);
        sum.time_ns = sum.time_ns.saturating_add(time_ns);
    }
    let rows = sums.into_iter().map(|((object, routine), sum)| Transfer { object, routine, ..sum });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(row.time_ns));
    rows
}

/// Keeps the objects of the `most` longest of [merged](merged_transfers) rows. Returns how many
/// calls have lost theirs.
pub fn fold_transfers(rows: &mut Vec<Transfer>, most: usize) -> u64 {
    if rows.len() <= most {
        return 0;
    }
    let mut count = 0_u64;
    for row in rows[most..].iter_mut().filter(|row| row.object != FOLDED_OBJECT) {
        count = count.saturating_add(row.calls);
        FOLDED_OBJECT.clone_into(&mut row.object);
    }
    *rows = merged_transfers(std::mem::take(rows));
    count
}
