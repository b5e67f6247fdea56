//! Keeps the waits, errors and I/O of threads in bounded memory, by folding the shortest.

use crate::model::io::{fold_transfers, merged_failures, merged_transfers};
use crate::model::losses::Loss;
use crate::model::profile::Thread;
use crate::model::waits::{fold, merged};

/// The most rows of waits, and of I/O, that a thread keeps apart.
const THREAD_WAITS: usize = 256;
const THREAD_TRANSFERS: usize = 4096;
/// Once the finished threads of a run have so many rows, each further one keeps only a few.
const RUN_ROWS: usize = 100_000;
const FEW_ROWS: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct WaitFolding {
    rows: usize,
}

impl WaitFolding {
    /// For a finished thread that is kept.
    pub fn add(&mut self, thread: &mut Thread) {
        if self.rows >= RUN_ROWS {
            thread.fold_rows(FEW_ROWS, FEW_ROWS);
            if let Some(waits) = &mut thread.waits {
                waits.longest.truncate(1);
                waits.longest_syscalls.truncate(1);
            }
        }
        self.rows += thread.wait_rows();
    }
}

impl Thread {
    /// Folds the waits and the I/O that are past a thread's limits.
    pub fn fold_waits(&mut self) {
        self.fold_rows(THREAD_WAITS, THREAD_TRANSFERS);
    }

    /// How many rows its waits and its I/O take.
    pub fn wait_rows(&self) -> usize {
        let waits = self.waits.as_ref().map_or(0, |waits| {
            let of_calls: usize = waits.of_calls.iter().map(|call| call.rows.len()).sum();
            waits.rows.len() + waits.longest.len() + waits.longest_syscalls.len() + of_calls
        });
        waits + self.io.as_ref().map_or(0, Vec::len)
    }

    /// Takes the sums of another thread's waits, errors and I/O.
    pub(super) fn add_waits(&mut self, other: &mut Self) {
        if let Some(more) = &mut other.waits {
            let rows = &mut self.waits.get_or_insert_default().rows;
            *rows = merged(rows.drain(..).chain(more.rows.drain(..)));
        }
        if let Some(more) = other.errors.take() {
            let rows = self.errors.get_or_insert_default();
            *rows = merged_failures(rows.drain(..).chain(more));
        }
        if let Some(more) = other.io.take() {
            let rows = self.io.get_or_insert_default();
            *rows = merged_transfers(rows.drain(..).chain(more));
        }
    }

    /// For a row that every further thread is merged with, and so keeps less than a thread does.
    pub(super) fn fold_waits_of_many(&mut self) {
        self.fold_rows(8 * FEW_ROWS, 8 * FEW_ROWS);
    }

    fn fold_rows(&mut self, waits: usize, transfers: usize) {
        let folded = [
            (Loss::WaitsFolded, self.waits.as_mut().map_or(0, |it| fold(&mut it.rows, waits))),
            (Loss::IoFolded, self.io.as_mut().map_or(0, |rows| fold_transfers(rows, transfers))),
        ];
        self.losses.extend(folded.into_iter().filter(|&(_, count)| count > 0));
    }
}
