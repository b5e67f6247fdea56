//! Makes the records of a call tree, the first time that each is needed.

use std::mem::offset_of;

use super::arena::Claim;
use super::layout::{
    Entry, FunctionRecord, Header, NodeRecord, Offset, RowRecord, Tag, TallyRecord,
};
use super::site::{NAME_LIMIT, flag};
use super::{Backing, Engine, Loss, NO_TAIL, OWN_WORK, Site};
use crate::Key;
use crate::histogram::{ROW_LEN, ROWS};

impl<B: Backing> Engine<B> {
    pub(super) fn push_node(&mut self, site: &Site) -> Option<Offset> {
        let function = match self.arena.find(offset_of!(Header, functions) as u32, site.key) {
            Ok(function) => function,
            Err(link) => {
                // A function without its node would be a row without calls.
                let texts = site.name.len().min(NAME_LIMIT) + site.file.len().min(NAME_LIMIT);
                let records = size_of::<FunctionRecord>() + size_of::<NodeRecord>();
                self.arena.make_room(records + (texts + 1).next_multiple_of(8))?;
                let function = self.push_function(site)?;
                *self.arena.at(link) = function;
                function
            }
        };
        let entry = Entry { key: site.key, ..Entry::default() };
        let record = NodeRecord { entry, function, ..NodeRecord::default() };
        self.arena.push(Claim::Growing, (Tag::Node, self.at.current), record, NO_TAIL)
    }

    fn push_function(&mut self, site: &Site) -> Option<Offset> {
        let name = &site.name[..site.name.len().min(NAME_LIMIT)];
        let file = &site.file[..site.file.len().min(NAME_LIMIT)];
        let record = FunctionRecord {
            entry: Entry { key: site.key, ..Entry::default() },
            shortest_ns: u64::MAX,
            longest_ns: 0,
            notable_ns: if self.at.journal.is_on() { 0 } else { u64::MAX },
            last_bucket: u64::MAX,
            rows: [0; ROWS],
            slowest: 0,
            first_call_ns: self.at.charged_ns,
            unwound: 0,
            line: site.line,
            flags: site.flags | if name.len() < site.name.len() { flag::CUT } else { 0 },
            name_len: name.len() as u32,
            file_len: file.len() as u32,
        };
        if name.len() < site.name.len() {
            self.count(Loss::NameCut);
        }
        let tail: (&[&[u8]], _) = (&[name, b"\0", file], name.len() + 1 + file.len());
        self.arena.push(Claim::Growing, (Tag::Function, 0), record, tail)
    }

    /// With no room left, the events go to the overflow row, so that the thread's total is right.
    #[inline(never)]
    pub(super) fn push_tally(&mut self, key: Key) -> Option<Offset> {
        let own = if self.at.current == OWN_WORK { Claim::FromReserve } else { Claim::InPlace };
        let places = [(self.at.current, own), (self.at.overflow, Claim::FromReserve)];
        places.into_iter().find_map(|(node, claim)| {
            let link = match self
                .arena
                .find(node + offset_of!(NodeRecord, tallies) as u32, key.0.into())
            {
                Ok(tally) => return Some(tally),
                Err(link) => link,
            };
            let entry = Entry { key: key.0.into(), ..Entry::default() };
            let record = TallyRecord { entry, ..TallyRecord::default() };
            let tally = self.arena.push(claim, (Tag::Tally, node), record, NO_TAIL)?;
            *self.arena.at(link) = tally;
            Some(tally)
        })
    }

    /// Makes the row for the function's last finished call, if there is room.
    pub(super) fn push_missing_row(&mut self, function: Offset) {
        let record = self.arena.get::<FunctionRecord>(function);
        let index = record.last_bucket as usize / ROW_LEN;
        if record.rows.get(index) == Some(&0) {
            let record = RowRecord { row: index as u64, ..RowRecord::default() };
            match self.arena.push(Claim::Growing, (Tag::Row, function), record, NO_TAIL) {
                Some(row) => self.arena.at::<FunctionRecord>(function).rows[index] = row,
                None => self.count(Loss::Overflowed),
            }
        }
    }
}
