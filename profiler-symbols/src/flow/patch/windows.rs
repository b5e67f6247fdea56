//! Chooses which of a function's instructions to move.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::lines::{Line, Lines, may_fault};
use super::refusal::PatchRefusal;

pub(super) const JUMP_BYTES: u64 = 5;
pub(super) const SHORT_JUMP_BYTES: u64 = 2;
/// How many windows are tried for one hook, with those for the short jumps into them.
const MOST_ATTEMPTS: u32 = 400;
const DEEPEST: u32 = 6;

#[derive(Clone, Debug)]
pub(super) struct Window {
    pub lines: Range<usize>,
    /// A window that is too small for a jump has a short one to this address, which is in the spare
    /// bytes of another window. The jump to the trampoline is there.
    pub relay: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct Windows {
    /// By first line.
    all: BTreeMap<usize, Window>,
    relays: BTreeSet<u64>,
}

impl Windows {
    pub fn choose(lines: &Lines) -> Result<Self, PatchRefusal> {
        let mut search = Search { lines: &lines.all, windows: Self::default(), attempts: 0 };
        let indices = || lines.all.iter().enumerate();
        let loops = lines.all[lines.entry].sources.iter().copied();
        let needed = [lines.entry]
            .into_iter()
            .chain(loops.filter(|&index| !lines.all[index].is_long_jump()))
            .chain(indices().filter(|(_, line)| line.exit.is_some()).map(|(index, _)| index));
        for index in needed {
            if !search.cover_anyhow(index) {
                return Err(PatchRefusal::NoRoom(lines.all[index].start()));
            }
        }
        // Without this hook, the calls that were left end at the next one.
        for (index, _) in indices().filter(|(_, line)| line.resumes) {
            let before = search.windows.clone();
            if !search.cover_anyhow(index) {
                search.windows = before;
            }
        }
        Ok(search.windows)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Window> {
        self.all.values()
    }

    pub fn holding(&self, line: usize) -> Option<&Window> {
        let (_, window) = self.all.range(..=line).next_back()?;
        window.lines.contains(&line).then_some(window)
    }

    /// `lines`, with all of each window that it overlaps.
    fn widened(&self, lines: Range<usize>) -> Range<usize> {
        let start = self.holding(lines.start).map_or(lines.start, |window| window.lines.start);
        start..self.holding(lines.end - 1).map_or(lines.end, |window| window.lines.end)
    }

    fn insert(&mut self, lines: Range<usize>) {
        self.all.extract_if(lines.clone(), |_, _| true).for_each(drop);
        self.all.insert(lines.start, Window { lines, relay: None });
    }
}

struct Search<'a> {
    lines: &'a [Line],
    windows: Windows,
    attempts: u32,
}

impl Search<'_> {
    fn cover_anyhow(&mut self, index: usize) -> bool {
        self.attempts = 0;
        self.cover(index, 0) || {
            self.attempts = 0;
            self.open(index, SHORT_JUMP_BYTES, 0) && self.find_relay(index)
        }
    }

    fn cover(&mut self, index: usize, depth: u32) -> bool {
        self.windows.holding(index).is_some() || self.open(index, JUMP_BYTES, depth)
    }

    /// Makes a window of at least `bytes` around a line. After false, nothing has changed.
    fn open(&mut self, index: usize, bytes: u64, depth: u32) -> bool {
        let mut candidates: Vec<_> = (index.saturating_sub(bytes as usize)..=index)
            .filter_map(|start| self.candidate(start, index, bytes))
            .map(|lines| (self.short_jumps_into(&lines), lines))
            .collect();
        candidates.sort_by_cached_key(|(jumps, lines)| 8 * jumps.len() + self.cost(lines));
        for (jumps, lines) in candidates {
            if jumps.is_empty() {
                self.windows.insert(lines);
                return true;
            }
            self.attempts += 1;
            if depth == DEEPEST || self.attempts > MOST_ATTEMPTS {
                continue;
            }
            let before = self.windows.clone();
            self.windows.insert(lines);
            if jumps.into_iter().all(|jump| self.cover(jump, depth + 1)) {
                return true;
            }
            self.windows = before;
        }
        false
    }

    /// The shortest window from `start` that holds `index` and has `bytes`, if it is allowed.
    fn candidate(&self, start: usize, index: usize, bytes: u64) -> Option<Range<usize>> {
        let mut lines = self.windows.widened(start..index + 1);
        while self.bytes(&lines) < bytes {
            self.lines.get(lines.end)?;
            lines = self.windows.widened(lines.start..lines.end + 1);
        }
        let moved = &self.lines[lines.clone()];
        let is_inner = |pair: &[Line]| pair[0].end() == pair[1].start() && !pair[1].is_pinned;
        (moved.iter().all(|line| line.is_movable) && moved.windows(2).all(is_inner))
            .then_some(lines)
    }

    fn bytes(&self, lines: &Range<usize>) -> u64 {
        self.lines[lines.end - 1].end() - self.lines[lines.start].start()
    }

    /// The jumps that must be moved too, since they would not reach the trampoline.
    fn short_jumps_into(&self, lines: &Range<usize>) -> Vec<usize> {
        let sources = self.lines[lines.start + 1..lines.end].iter().flat_map(|line| &line.sources);
        let stays = |source: &usize| {
            !lines.contains(source)
                && !self.lines[*source].is_long_jump()
                && self.windows.holding(*source).is_none()
        };
        sources.copied().filter(stays).collect()
    }

    /// A moved call has its return mispredicted. A fault in a moved instruction has no unwind table.
    fn cost(&self, lines: &Range<usize>) -> usize {
        let cost = |index: usize| match &self.lines[index] {
            _ if self.windows.holding(index).is_some() => 0,
            line if line.is_call() => 20,
            line if may_fault(&line.instruction) => 3,
            _ => 1,
        };
        lines.clone().map(cost).sum()
    }

    /// For the small window around a line.
    fn find_relay(&mut self, index: usize) -> bool {
        let Some(small) = self.windows.holding(index).map(|it| it.lines.clone()) else {
            return false;
        };
        if self.bytes(&small) >= JUMP_BYTES {
            return true;
        }
        let from = self.lines[small.start].start() + SHORT_JUMP_BYTES;
        let reach = from.saturating_sub(128)..from + 128;
        let first = self.lines.partition_point(|line| line.start() < reach.start);
        let last = self.lines.partition_point(|line| line.start() < reach.end);
        // Later code is mostly the colder.
        for host in (first..last).rev() {
            let before = self.windows.clone();
            if self.open(host, 2 * JUMP_BYTES, 1)
                && let Some(host) = self.windows.holding(host).map(|it| it.lines.clone())
            {
                if self.windows.holding(index).is_some_and(|it| it.lines != small) {
                    return true;
                }
                let spare = self.lines[host.start].start() + JUMP_BYTES
                    ..=self.lines[host.end - 1].end() - JUMP_BYTES;
                let is_free = |&place: &u64| {
                    let overlapping = place - (JUMP_BYTES - 1)..place + JUMP_BYTES;
                    reach.contains(&place) && self.windows.relays.range(overlapping).count() == 0
                };
                if let Some(place) = spare.into_iter().find(is_free) {
                    self.windows.relays.insert(place);
                    self.windows
                        .all
                        .insert(small.start, Window { lines: small, relay: Some(place) });
                    return true;
                }
            }
            self.windows = before;
        }
        false
    }
}
