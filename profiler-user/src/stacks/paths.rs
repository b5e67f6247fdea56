//! A process's stacks as a tree of frames, and its threads' costs on that tree.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use ktau_common::slot::Reading;
use ktau_common::stack::costs::kernel_sample_key;
use ktau_core::Key;
use ktau_core::model::cost::Amount;
use ktau_core::model::stacks::FOLDED_FRAME;
use ktau_unwind::{Frame, Name};

use crate::model::stacks::RawStacks;

/// The most paths and sums that a session keeps for its living processes.
const MAX_ENTRIES: usize = 400_000;

static FOLDED: LazyLock<Frame> = LazyLock::new(|| {
    Frame::Named(Arc::new(Name { name: FOLDED_FRAME.to_owned(), ..Name::default() }))
});

/// One of the beginnings that [`RawStacks`] names, or the frames from there to a node.
pub type PathId = u32;

/// How many entries a session has.
#[derive(Default)]
pub struct Room(usize);

impl Room {
    fn is_full(&self) -> bool {
        self.0 >= MAX_ENTRIES
    }

    pub fn is_half_full(&self) -> bool {
        self.0 >= MAX_ENTRIES / 2
    }

    /// With the ids that lead to them.
    pub fn bytes(&self) -> usize {
        128 * self.0
    }

    pub fn free(&mut self, entries: usize) {
        self.0 -= entries;
    }
}

#[derive(Default)]
pub struct Paths {
    /// Each node's parent and frame, from [`RawStacks::FIRST_FRAME`] on.
    nodes: Vec<(PathId, Frame)>,
    children: HashMap<(PathId, Frame), PathId>,
    /// The nodes of the latest stack, whose outer frames the next one mostly has too.
    latest: Vec<PathId>,
}

impl Paths {
    pub fn entries(&self) -> usize {
        self.nodes.len()
    }

    /// `frames` has the innermost first. With no room, the new frames fold into one.
    pub fn add(&mut self, room: &mut Room, frames: &[Frame], is_whole: bool) -> PathId {
        let mut path = if is_whole { RawStacks::WHOLE } else { RawStacks::CUT };
        for (depth, frame) in frames.iter().rev().enumerate() {
            let is_same = |&node: &PathId| {
                self.node(node).is_some_and(|(parent, known)| *parent == path && known == frame)
            };
            if let Some(node) = self.latest.get(depth).copied().filter(is_same) {
                path = node;
                continue;
            }
            if room.is_full() && !self.children.contains_key(&(path, frame.clone())) {
                return self.child(room, path, &FOLDED);
            }
            path = self.child(room, path, frame);
            self.latest.truncate(depth);
            self.latest.push(path);
        }
        path
    }

    fn child(&mut self, room: &mut Room, parent: PathId, frame: &Frame) -> PathId {
        *self.children.entry((parent, frame.clone())).or_insert_with(|| {
            room.0 += 1;
            self.nodes.push((parent, frame.clone()));
            self.nodes.len() as PathId - 1 + RawStacks::FIRST_FRAME
        })
    }

    fn node(&self, path: PathId) -> Option<&(PathId, Frame)> {
        self.nodes.get(path.checked_sub(RawStacks::FIRST_FRAME)? as usize)
    }

    /// The innermost first.
    pub fn frames(&self, path: PathId) -> Vec<Frame> {
        let nodes = std::iter::successors(self.node(path), |(parent, _)| self.node(*parent));
        nodes.map(|(_, frame)| frame.clone()).collect()
    }

    /// Copies a path to `other`, and returns its number there.
    pub fn copy_to(&self, other: &mut Self, room: &mut Room, path: PathId) -> PathId {
        let ancestors = std::iter::successors(Some(path), |&it| Some(self.node(it)?.0));
        let beginning = ancestors.last().unwrap_or(path);
        let frames = self.frames(path);
        frames.iter().rev().fold(beginning, |parent, frame| other.child(room, parent, frame))
    }

    /// A thread's costs with the paths that they lie on, numbered anew.
    pub fn extract(&self, costs: &Costs, sample_key: Key) -> RawStacks {
        let mut raw = RawStacks { lost: costs.lost, ..RawStacks::default() };
        let mut numbers: HashMap<PathId, u32> =
            (0..RawStacks::FIRST_FRAME).map(|it| (it, it)).collect();
        let mut sums: Vec<_> =
            costs.sums.iter().map(|(&(path, key), &sum)| (path, key, sum)).collect();
        sums.sort_unstable_by_key(|&(path, key, _)| (path, key));
        for (path, key, reading) in sums {
            let ancestors = std::iter::successors(Some(path), |&it| Some(self.node(it)?.0));
            let new: Vec<PathId> = ancestors.take_while(|it| !numbers.contains_key(it)).collect();
            for (id, (parent, frame)) in
                new.iter().rev().filter_map(|&it| Some((it, self.node(it)?)))
            {
                numbers.insert(id, raw.paths.len() as u32 + RawStacks::FIRST_FRAME);
                raw.paths.push((numbers[parent], frame.clone()));
            }
            if self.node(path).is_some_and(|(_, frame)| *frame == *FOLDED) {
                raw.folded += reading.calls;
            }
            if key == sample_key || key == kernel_sample_key(sample_key) {
                raw.samples.push((numbers[&path], reading.calls, key != sample_key));
            } else {
                raw.spans.push((numbers[&path], key, reading));
            }
        }
        raw
    }
}

/// What one thread's spans and samples add up to.
#[derive(Clone, Default)]
pub struct Costs {
    sums: HashMap<(PathId, Key), Reading>,
    pub lost: u64,
}

impl Costs {
    pub fn entries(&self) -> usize {
        self.sums.len()
    }

    /// What is left of these without `part`. It takes none of the session's room.
    pub fn without(&self, part: &Self) -> Self {
        let rest = |(&at, &sum): (&(PathId, Key), &Reading)| {
            let taken = part.sums.get(&at).copied().unwrap_or_default();
            let rest = Amount::from(sum).saturating_sub(taken.into());
            (rest != Amount::default()).then(|| (at, rest.into()))
        };
        let sums = self.sums.iter().filter_map(rest).collect();
        Self { sums, lost: self.lost.saturating_sub(part.lost) }
    }

    pub fn renumber(&mut self, mut new: impl FnMut(PathId) -> PathId) {
        self.sums = self.sums.drain().map(|((path, key), sum)| ((new(path), key), sum)).collect();
    }

    /// Threads that share paths each have sums of their own, so these may take as much room again.
    pub fn add(
        &mut self,
        room: &mut Room,
        paths: &mut Paths,
        mut path: PathId,
        key: Key,
        part: Reading,
    ) {
        if room.0 >= 2 * MAX_ENTRIES && !self.sums.contains_key(&(path, key)) {
            path = paths.child(room, RawStacks::WHOLE, &FOLDED);
        }
        let sum = self.sums.entry((path, key)).or_insert_with(|| {
            room.0 += 1;
            Reading::default()
        });
        sum.calls += part.calls;
        sum.time_ns = sum.time_ns.saturating_add(part.time_ns);
        sum.exclusive_ns = sum.exclusive_ns.saturating_add(part.exclusive_ns);
    }
}

#[cfg(test)]
mod tests {
    use ktau_core::Kind;

    use super::*;

    #[test]
    fn past_the_limit_new_frames_fold_under_the_known_ones_and_are_counted() {
        let (mut room, mut paths, mut costs) =
            (Room(MAX_ENTRIES - 3), Paths::default(), Costs::default());
        let stacks = [&[2, 1][..], &[3, 1], &[5, 4, 1], &[6, 1], &[2, 1]].map(|addresses| {
            let frames: Vec<Frame> = addresses.iter().copied().map(Frame::Generated).collect();
            paths.add(&mut room, &frames, true)
        });
        for path in stacks {
            let once = Reading { calls: 1, ..Reading::default() };
            costs.add(&mut room, &mut paths, path, Key::new(Kind::Syscall, 0), once);
        }
        let raw = paths.extract(&costs, Key::NONE);
        let [first, second, third] = [1, 2, 3].map(Frame::Generated);
        assert_eq!(raw.paths, [(0, first), (3, second), (3, third), (3, FOLDED.clone())]);
        let calls: Vec<_> = raw.spans.iter().map(|&(path, _, sum)| (path, sum.calls)).collect();
        assert_eq!((&calls[..], raw.folded), (&[(4, 2), (5, 1), (6, 2)][..], 2));
        room.free(paths.entries() + costs.entries());
        assert_eq!(room.0, MAX_ENTRIES - 3);
    }
}
