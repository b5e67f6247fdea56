//! Charges what the cells of a thread's slot have gained since they were last seen.

use std::hint::cold_path;

use ktau_common::slot::{CELLS, Cell, Reading};

use super::arena::Claim;
use super::layout::{Head, Offset, SeenCell, Tag};
use super::{Backing, Engine, NO_TAIL};

/// Where an engine keeps what it has seen of a slot. That memory is not copied on write after a
/// fork, so using it causes no fault.
#[derive(Clone, Copy)]
pub struct SeenCells(Offset);

impl SeenCells {
    #[inline(always)]
    fn place(self, index: usize) -> Option<Offset> {
        (index < CELLS).then(|| self.0 + (index * size_of::<SeenCell>()) as Offset)
    }
}

impl<B: Backing> Engine<B> {
    /// Room for following a slot that is still empty.
    pub fn reserve_cells(&mut self) -> Option<SeenCells> {
        let tail = (NO_TAIL.0, CELLS * size_of::<SeenCell>());
        let record = self.arena.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), tail)?;
        Some(SeenCells(record + size_of::<Head>() as Offset))
    }

    /// Goes on with another slot, which is empty.
    pub fn forget_cells(&mut self, cells: SeenCells) {
        self.arena.slice_mut(cells.0 as usize, CELLS).fill(SeenCell::default());
    }

    /// A cell as of its last charge.
    pub fn seen_cell(&self, cells: SeenCells, index: usize) -> Option<Reading> {
        Some(self.arena.get::<SeenCell>(cells.place(index)?).reading)
    }

    /// Charges the cell's gain, if any, to the innermost open call.
    #[inline(always)]
    pub fn charge_cell(&mut self, cells: SeenCells, index: usize, cell: &Cell) {
        let Some(place) = cells.place(index) else { return };
        let SeenCell { reading: before, tally, .. } = *self.arena.get(place);
        if cell.calls() == before.calls {
            return;
        }
        let (key, now) = (cell.key(), cell.read());
        let tally = if tally != 0 && self.arena.get::<Head>(tally).owner == self.at.current {
            Some(tally)
        } else {
            cold_path();
            self.tally_for(key)
        };
        *self.arena.at(place) = SeenCell { reading: now, tally: tally.unwrap_or(0), _padding: 0 };
        let gain = Reading {
            calls: now.calls.wrapping_sub(before.calls),
            time_ns: now.time_ns.wrapping_sub(before.time_ns),
            exclusive_ns: now.exclusive_ns.wrapping_sub(before.exclusive_ns),
        };
        self.charge_to(tally, key, gain);
    }
}
