//! Makes the records of a call tree, the first time that each is needed.

use std::mem::offset_of;

use super::arena::{Arena, Backing, Claim, NO_TAIL};
use super::charge_log::ChargeLog;
use super::layout::{
    EngineLoss, Entry, EventSumRecord, FunctionPrefix, FunctionRecord, Header, NO_KEY, NodeRecord,
    OWN_WORK, Offset, ROOT, RowRecord, Tag,
};
use super::site::{NAME_LIMIT, Site, flag};
use super::state::{Engine, Position};
use crate::Key;
use crate::model::histogram::{ROW_LEN, ROWS};
use crate::model::tree::OVERFLOW_NAME;

impl<B: Backing> Engine<B> {
    /// An engine that keeps the `slowest` slowest calls of each function. `None` if `backing` is
    /// too small.
    pub fn new(backing: B, slowest: u32) -> Option<Self> {
        let mut engine = Self { arena: Arena::new(backing)?, at: Position::default() };
        for _root_and_own_work in 0..2 {
            engine.arena.push(Claim::InPlace, (Tag::Node, 0), NodeRecord::default(), NO_TAIL)?;
        }
        engine.move_into(ROOT);
        engine.at.first_review = FunctionPrefix::NEVER;
        let overflow = Site { key: NO_KEY, ..Site::named(OVERFLOW_NAME.as_bytes()) };
        engine.at.overflow = engine.push_node(&overflow)?;
        // No call of this function ever finishes, so every quick stop declines at these two nodes.
        let function = engine.arena.get::<NodeRecord>(engine.at.overflow).function;
        engine.arena.at::<NodeRecord>(ROOT).function = function;
        engine.at.charge_log = ChargeLog::new(&mut engine.arena, slowest)?;
        engine.maintain();
        Some(engine)
    }

    pub(super) fn push_node(&mut self, site: &Site) -> Option<Offset> {
        let function = match self.arena.find(offset_of!(Header, functions) as u32, site.key) {
            Ok(function) => function,
            Err(link) => {
                // A function without its node would be a row without calls.
                let texts = site.name.len().min(NAME_LIMIT) + site.file.len().min(NAME_LIMIT);
                let records = size_of::<FunctionPrefix>()
                    + size_of::<FunctionRecord>()
                    + size_of::<NodeRecord>();
                self.arena.make_room(records + (texts + 1).next_multiple_of(8))?;
                let function = self.push_function(site)?;
                *self.arena.at(link) = function;
                function
            }
        };
        let entry = Entry { key: site.key, ..Entry::default() };
        let prefix = FunctionPrefix::of(function);
        let same_function = self.arena.get::<FunctionPrefix>(prefix).nodes;
        let record = NodeRecord { entry, function, same_function, ..NodeRecord::default() };
        let node =
            self.arena.push(Claim::Growing, (Tag::Node, self.at.current), record, NO_TAIL)?;
        self.arena.at::<FunctionPrefix>(prefix).nodes = node;
        Some(node)
    }

    fn push_function(&mut self, site: &Site) -> Option<Offset> {
        let name = &site.name[..site.name.len().min(NAME_LIMIT)];
        let file = &site.file[..site.file.len().min(NAME_LIMIT)];
        let record = FunctionRecord {
            entry: Entry { key: site.key, ..Entry::default() },
            shortest_ns: u64::MAX,
            longest_ns: 0,
            notable_ns: if self.at.charge_log.is_on() { 0 } else { u64::MAX },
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
            self.count(EngineLoss::NameCut);
        }
        let review_at = if site.flags & flag::LABEL == 0 {
            self.at.first_review
        } else {
            FunctionPrefix::NEVER
        };
        let prefix = FunctionPrefix { review_at, calls_left: review_at, ..Default::default() };
        self.arena.push(Claim::Growing, (Tag::Scratch, 0), prefix, NO_TAIL)?;
        let tail: (&[&[u8]], _) = (&[name, b"\0", file], name.len() + 1 + file.len());
        self.arena.push(Claim::Growing, (Tag::Function, 0), record, tail)
    }

    /// With no room left, the events go to the overflow row, so that the thread's total is right.
    #[inline(never)]
    pub(super) fn push_event_sum(&mut self, node: Offset, key: Key) -> Option<Offset> {
        let own = if node == OWN_WORK { Claim::FromReserve } else { Claim::InPlace };
        let places = [(node, own), (self.at.overflow, Claim::FromReserve)];
        places.into_iter().find_map(|(node, claim)| {
            let link = match self
                .arena
                .find(node + offset_of!(NodeRecord, event_sums) as u32, key.0.into())
            {
                Ok(sum) => return Some(sum),
                Err(link) => link,
            };
            let entry = Entry { key: key.0.into(), ..Entry::default() };
            let record = EventSumRecord { entry, ..EventSumRecord::default() };
            let sum = self.arena.push(claim, (Tag::EventSum, node), record, NO_TAIL)?;
            *self.arena.at(link) = sum;
            Some(sum)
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
                None => self.count(EngineLoss::Overflowed),
            }
        }
    }
}
