//! The ring through which a traced thread tells the daemon of its boundaries.
//!
//! It lies in the thread's memfd, after the engine's memory. Each [`Mark`] says where the engine
//! stands, not how it got there, so that a mark that is dropped costs nothing but itself.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::driver::Control;
use crate::engine::{Cursor, LIMIT_BYTES};

/// Where the ring begins in the memfd.
pub const OFFSET: usize = LIMIT_BYTES;
pub const CAPACITY: u64 = 1 << 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sense {
    #[default]
    Boundary,
    /// All since the last mark was ktau's own work.
    OwnWorkEnds,
    /// The mark has the size of an allocation in place of a time.
    Allocation,
    Control(Control),
}

impl Sense {
    const BITS: u32 = 3;
    const ALL: [Self; 6] = [
        Self::Boundary,
        Self::OwnWorkEnds,
        Self::Allocation,
        Self::Control(Control::Pause),
        Self::Control(Control::Resume),
        Self::Control(Control::Reset),
    ];
}

/// Where an engine stands, and why that is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub cursor: Cursor,
    /// The slot's generation up to which kernel spans have been charged.
    pub generation: u64,
    pub sense: Sense,
}

/// All zeros is an empty ring. Either side may find any bytes in it.
#[repr(C, align(4096))]
pub struct Ring {
    /// The thread's `CLOCK_MONOTONIC` when its engine's time was 0.
    pub origin_ns: AtomicU64,
    pub dropped: AtomicU64,
    written: AtomicU64,
    marks: [[AtomicU64; 3]; CAPACITY as usize],
    /// The daemon's only word, far from those that the thread writes.
    read: AtomicU64,
}

impl Ring {
    pub fn room(&self) -> u64 {
        let written = self.written.load(Ordering::Relaxed);
        CAPACITY.saturating_sub(written.wrapping_sub(self.read.load(Ordering::Acquire)))
    }

    #[inline]
    pub fn push(&self, Mark { cursor, generation, sense }: Mark) {
        if self.room() == 0 {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let written = self.written.load(Ordering::Relaxed);
        let words = [
            cursor.now_ns,
            generation << Sense::BITS
                | Sense::ALL.iter().position(|&it| it == sense).unwrap_or(0) as u64,
            u64::from(cursor.unwound) << 32 | u64::from(cursor.node),
        ];
        for (place, word) in self.marks[(written % CAPACITY) as usize].iter().zip(words) {
            place.store(word, Ordering::Relaxed);
        }
        self.written.store(written.wrapping_add(1), Ordering::Release);
    }

    /// Takes the waiting marks, which are at most [`CAPACITY`].
    pub fn drain(&self, mut take: impl FnMut(Mark)) {
        let read = self.read.load(Ordering::Relaxed);
        let waiting = self.written.load(Ordering::Acquire).wrapping_sub(read).min(CAPACITY);
        if waiting == 0 {
            return;
        }
        for index in (0..waiting).map(|nth| read.wrapping_add(nth) % CAPACITY) {
            let [now_ns, generation, place] =
                self.marks[index as usize].each_ref().map(|word| word.load(Ordering::Relaxed));
            take(Mark {
                cursor: Cursor { now_ns, node: place as u32, unwound: (place >> 32) as u32 },
                generation: generation >> Sense::BITS,
                sense: Sense::ALL
                    .get(generation as usize % (1 << Sense::BITS))
                    .copied()
                    .unwrap_or_default(),
            });
        }
        self.read.store(read.wrapping_add(waiting), Ordering::Release);
    }
}
