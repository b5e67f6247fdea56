//! Reads an engine's memory, trusting none of it: the profiled program can write all of it.
//!
//! Records are read once, in order, and may refer only to earlier ones. So no bytes can make a
//! cycle, and time and memory are linear in the input.

use std::collections::HashMap;

use ktau_common::slot::Reading;

use super::arena::LIMIT_BYTES;
use super::layout::{
    AnnotationRecord, Charge, EngineLoss, EventSumRecord, FunctionRecord, Head, Header, MAGIC,
    NodeRecord, OWN_WORK, Offset, Plain, ROOT, RowRecord, SkipRecord, SlowCallRecord, Tag,
    TextRecord,
};
use super::site::{NAME_LIMIT, flag};
use super::snapshot_annotations::RecordedAnnotations;
use super::warnings::MAX_WARNINGS;
use crate::model::annotations::Annotations;
use crate::model::cost::{Amount, Cost};
use crate::model::event::EventId;
use crate::model::histogram::{Histogram, ROW_LEN, ROWS};
use crate::model::losses::{self, Losses};
use crate::model::tree::{
    CallTree, Function, FunctionKind, IN_CHILD_SUFFIX, Node, OpenMp, SlowCall, TreeBuilder,
};
use crate::{Key, text};

/// What an engine had recorded.
#[derive(Clone, Debug, Default)]
pub struct ArenaSnapshot {
    /// As recorded: sites of one name are still apart. [`ArenaSnapshot::add_to`] joins them.
    tree: CallTree,
    /// The innermost open node.
    current: usize,
    annotations: RecordedAnnotations,
    /// ktau's own work.
    pub own_work: Cost,
    /// It began as a copy of a parent process's records.
    pub continues_parent: bool,
    pub warnings: Vec<String>,
    /// Without zeros.
    pub losses: Losses,
}

/// How many bytes are worth reading, given the first few. 0 if they are not an engine's.
pub fn used_bytes(start: &[u8]) -> usize {
    match read::<Header>(start, 0) {
        Some(header) if header.magic == MAGIC => (header.used as usize).min(LIMIT_BYTES),
        _ => 0,
    }
}

pub(super) fn read<T: Plain>(bytes: &[u8], offset: usize) -> Option<T> {
    let bytes = bytes.get(offset..)?.get(..size_of::<T>())?;
    // SAFETY: the bytes are in bounds, and any bytes are a valid `T`.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

impl From<Reading> for Amount {
    fn from(Reading { calls, time_ns, exclusive_ns }: Reading) -> Self {
        Self { calls, time_ns, exclusive_ns }
    }
}

impl From<Amount> for Reading {
    fn from(Amount { calls, time_ns, exclusive_ns }: Amount) -> Self {
        Self { calls, time_ns, exclusive_ns }
    }
}

impl ArenaSnapshot {
    /// `event` names a key, or refuses one that the thread cannot have met. The engine's memory
    /// was taken into use `since_ns` into the run, at the Unix time `since_unix_ns`.
    pub fn read(
        bytes: &[u8],
        (since_ns, since_unix_ns): (u64, u64),
        event: impl FnMut(Key) -> Option<EventId>,
    ) -> Self {
        let mut reader = Reader {
            snapshot: Self::default(),
            functions: Vec::new(),
            nodes: Vec::new(),
            buckets: Vec::new(),
            skips: HashMap::new(),
            discarded: 0,
            origin_ns: 0,
            since_ns,
            since_unix_ns,
            event,
        };
        let mut damaged = 0;
        match read::<Header>(bytes, 0).filter(|header| header.magic == MAGIC) {
            Some(header) => damaged = reader.read_all(&header, bytes),
            None => damaged += u64::from(bytes.iter().any(|&byte| byte != 0)),
        }
        if damaged > 0 {
            reader.snapshot.losses.add(losses::Loss::ClientRecordsDamaged, damaged);
        }
        reader.snapshot
    }

    /// Everything that the engine charged, ktau's own work included.
    pub fn charged(&self) -> Cost {
        let mut charged = self.tree.total();
        charged += &self.own_work;
        self.annotations.discarded.iter().for_each(|cost| charged += cost);
        charged
    }

    /// How often the engine was reset.
    pub fn resets(&self) -> u64 {
        self.annotations.resets
    }

    /// Drops all of it if any figure is more than fits in `limit_ns`. A program can still lie about
    /// itself, but not so that its rows overflow or swamp those of others.
    pub fn discard_if_past(&mut self, limit_ns: u64) {
        let charged = self.charged();
        // A counter has no time, and may count many times a nanosecond.
        let timed = charged.events().iter().filter(|(_, amount)| amount.time_ns > 0);
        let events = timed.flat_map(|(_, amount)| [amount.calls, amount.time_ns]);
        let skipped = self.tree.functions.iter().map(|function| function.skipped_calls);
        let totals =
            [charged.wall_ns(), charged.boundaries, charged.traps, skipped.max().unwrap_or(0)];
        if events
            .chain(totals)
            .chain(self.losses.iter().map(|(_, times)| times))
            .any(|figure| figure > limit_ns)
        {
            *self = Self {
                losses: [(losses::Loss::ClientRecordsDamaged, 1)].into(),
                ..Self::default()
            };
        }
    }

    /// Gives the innermost open call whatever of `whole` happened after the last boundary.
    pub fn close(&mut self, whole: &Cost) {
        let rest = whole.without(&self.charged());
        match &mut self.annotations.discarded {
            Some(discarded) if self.annotations.is_paused => *discarded += &rest,
            _ => self.tree.nodes[self.current].own += &rest,
        }
    }

    /// Joins sites of one name, and keeps at most `slowest` calls of each function.
    pub fn add_to(&self, builder: &mut TreeBuilder, slowest: usize) {
        if self.annotations.change_the_tree() {
            builder.add(&self.annotations.applied_to(&self.tree), slowest);
        } else {
            builder.add(&self.tree, slowest);
        }
    }

    /// Adds all that is not in the tree.
    pub fn annotate(&self, annotations: &mut Annotations) {
        self.annotations.annotate(&self.tree, annotations);
    }

    /// For naming the functions that are known by their address.
    pub fn functions_mut(&mut self) -> &mut [Function] {
        &mut self.tree.functions
    }
}

struct Reader<F> {
    snapshot: ArenaSnapshot,
    /// The offsets of the tree's functions and nodes after the root's, ascending.
    functions: Vec<Offset>,
    nodes: Vec<Offset>,
    buckets: Vec<Vec<(u16, u64)>>,
    skips: HashMap<u64, SkipRecord>,
    discarded: Offset,
    origin_ns: u64,
    since_ns: u64,
    since_unix_ns: u64,
    event: F,
}

impl<F: FnMut(Key) -> Option<EventId>> Reader<F> {
    /// Returns how many records were damaged.
    fn read_all(&mut self, header: &Header, bytes: &[u8]) -> u64 {
        self.origin_ns = header.origin_ns;
        self.snapshot.continues_parent = header.origin_ns != 0;
        for (loss, reported) in EngineLoss::ALL {
            if let count @ 1.. = header.losses[loss as usize] {
                self.snapshot.losses.add(reported, count);
            }
        }
        let bytes = &bytes[..bytes.len().min(header.used as usize)];
        let (mut offset, mut damaged) = (size_of::<Header>(), 0);
        while let Some(head) = read::<Head>(bytes, offset) {
            // A running engine may have appended since its memory was copied.
            let Some(record) = bytes.get(offset..offset + head.size()) else { break };
            if record.is_empty() {
                damaged += 1;
                break;
            }
            damaged += u64::from(self.read_record(offset as Offset, head, record).is_none());
            offset += record.len();
        }
        self.finish(header.current);
        // The engine keeps this many about regions, and its driver a few about settings.
        let allowed = self.snapshot.warnings.len().min(2 * MAX_WARNINGS as usize);
        damaged += self.snapshot.warnings.drain(allowed..).count() as u64;
        damaged
    }

    fn read_record(&mut self, offset: Offset, head: Head, record: &[u8]) -> Option<()> {
        if head.is(Tag::Node) {
            self.read_node(offset, read(record, 0)?)
        } else if head.is(Tag::EventSum) {
            let sum: EventSumRecord = read(record, 0)?;
            let event = (self.event)(Key(sum.entry.key.try_into().ok()?))?;
            let cost = match head.owner {
                OWN_WORK => &mut self.snapshot.own_work,
                owner @ 1.. if owner == self.discarded => {
                    self.snapshot.annotations.discarded.as_mut()?
                }
                owner => {
                    let node = self.node(owner)?;
                    &mut self.snapshot.tree.nodes[node].own
                }
            };
            cost.add_event(event, sum.reading.into());
            Some(())
        } else if head.is(Tag::Function) {
            self.read_function(offset, record)
        } else if head.is(Tag::Row) {
            let row: RowRecord = read(record, 0)?;
            let first = (row.row < ROWS as u64).then(|| row.row as usize * ROW_LEN)?;
            let function = self.function(head.owner)?;
            let counts = (first as u16..).zip(row.counts).filter(|&(_, count)| count > 0);
            self.buckets[function - 1].extend(counts);
            Some(())
        } else if head.is(Tag::SlowCall) {
            self.read_slow_call(head, record)
        } else if head.is(Tag::Annotation) {
            let ArenaSnapshot { annotations, warnings, .. } = &mut self.snapshot;
            annotations.read(
                read(record, 0)?,
                record.get(size_of::<AnnotationRecord>()..)?,
                warnings,
                &mut self.event,
            )
        } else if head.is(Tag::Discarded) {
            let discarded: NodeRecord = read(record, 0)?;
            self.discarded = offset;
            self.snapshot.annotations.discarded = Some(Cost::of_user_ns(discarded.user_ns));
            self.snapshot.annotations.is_paused = discarded.calls != 0;
            self.snapshot.annotations.resets = discarded.entered_ns;
            Some(())
        } else if head.is(Tag::Warning) {
            let len = read::<TextRecord>(record, 0)?.len.min(NAME_LIMIT as u64) as usize;
            let warning = record.get(size_of::<TextRecord>()..)?.get(..len)?;
            self.snapshot.warnings.push(text::from_bytes(warning));
            Some(())
        } else if head.is(Tag::Scratch) && head.owner == SkipRecord::OWNER {
            let record: SkipRecord = read(record, 0)?;
            self.skips.insert(record.entry.key, record);
            Some(())
        } else {
            head.is(Tag::Scratch).then_some(())
        }
    }

    fn read_function(&mut self, offset: Offset, record: &[u8]) -> Option<()> {
        let function: FunctionRecord = read(record, 0)?;
        let (name_len, file_len) = (function.name_len as usize, function.file_len as usize);
        if name_len.max(file_len) > NAME_LIMIT {
            return None;
        }
        let tail = record.get(size_of::<FunctionRecord>()..)?;
        let mut name = text::from_bytes(tail.get(..name_len)?);
        if function.flags & flag::CUT != 0 {
            name = format!("{name}...{:016x}", function.entry.key);
        }
        if function.flags & flag::IN_CHILD != 0 {
            name += IN_CHILD_SUFFIX;
        }
        let finished = function.shortest_ns <= function.longest_ns;
        let range_ns = finished.then_some((function.shortest_ns, function.longest_ns));
        self.snapshot.tree.functions.push(Function {
            name,
            file: text::from_bytes(tail.get(name_len + 1..)?.get(..file_len)?),
            line: function.line,
            separate: function.flags & flag::SEPARATE != 0,
            kind: match function.flags & flag::GENERAL {
                flag::MARKER => FunctionKind::Marker,
                flag::WRAPPER => FunctionKind::Wrapper,
                flag::GENERAL => FunctionKind::General,
                _ => FunctionKind::Function,
            },
            openmp: match function.flags & (flag::OPENMP | flag::OPENMP_WAIT) {
                0 => None,
                flag::OPENMP => Some(OpenMp::Construct),
                _ => Some(OpenMp::Wait),
            },
            probed: function.flags & flag::PROBED != 0,
            throttled: function.flags & flag::THROTTLED != 0,
            unwound: function.unwound,
            first_call_ns: self.shifted(function.first_call_ns, self.since_ns),
            durations: Histogram::new([], range_ns),
            ..Function::default()
        });
        self.snapshot.annotations.sites.push((function.entry.key, function.flags));
        self.functions.push(offset);
        let is_bucket = function.last_bucket < (ROWS * ROW_LEN) as u64;
        self.buckets.push(Vec::from_iter(is_bucket.then_some((function.last_bucket as u16, 1))));
        Some(())
    }

    fn read_node(&mut self, offset: Offset, node: NodeRecord) -> Option<()> {
        match offset {
            ROOT => self.snapshot.tree.nodes[0].own.user_ns = node.user_ns,
            OWN_WORK => self.snapshot.own_work.user_ns = node.user_ns,
            _ => {
                let (parent, index) =
                    (self.node(node.entry.head.owner)?, self.function(node.function)?);
                let tree = &mut self.snapshot.tree;
                let function = &mut tree.functions[index];
                function.longest_gap_ns = function.longest_gap_ns.max(node.longest_gap_ns);
                tree.nodes.push(Node {
                    parent: parent as u32,
                    function: index as u32,
                    calls: node.calls,
                    open: false,
                    own: Cost::of_user_ns(node.user_ns),
                });
                // Half of a call's two boundaries lies inside it, and half in its caller.
                for holder in [parent, tree.nodes.len() - 1] {
                    count_boundaries(&mut tree.nodes[holder].own, function.probed, node.calls);
                }
                self.nodes.push(offset);
            }
        }
        Some(())
    }

    fn read_slow_call(&mut self, head: Head, record: &[u8]) -> Option<()> {
        let call: SlowCallRecord = read(record, 0)?;
        if call.node == 0 {
            return Some(());
        }
        let function = self.function(head.owner)?;
        let mut cost = Cost::default();
        for index in 0..call.len as usize {
            let charge: Charge =
                read(record, size_of::<SlowCallRecord>() + index * size_of::<Charge>())?;
            cost.add_event((self.event)(Key(charge.key.try_into().ok()?))?, charge.reading.into());
        }
        cost.set_wall_ns(call.duration_ns);
        let started_unix_ns = self.shifted(call.started_ns, self.since_unix_ns);
        let function = &mut self.snapshot.tree.functions[function];
        count_boundaries(&mut cost, function.probed, 1);
        // A reused record may be older than its node, so the offset is resolved at the end.
        function.slowest.push(SlowCall { started_unix_ns, node: call.node, cost });
        Some(())
    }

    fn finish(&mut self, current: Offset) {
        let mut tree = std::mem::take(&mut self.snapshot.tree);
        for (function, buckets) in tree.functions.iter_mut().skip(1).zip(self.buckets.drain(..)) {
            function.durations = Histogram::new(buckets, function.durations.range_ns);
        }
        for function in &mut tree.functions {
            function.slowest.retain_mut(|call| {
                self.node(call.node).map(|node| call.node = node as u32).is_some()
            });
        }
        self.count_skipped_calls(&mut tree.functions);
        self.snapshot.current = self.node(current).unwrap_or(0);
        for node in tree.path_up(self.snapshot.current).collect::<Vec<_>>() {
            tree.nodes[node].open = true;
        }
        self.snapshot.tree = tree;
        self.drop_unused_overflow_row();
    }

    /// An excluded function has no row, so its calls are counted for the root.
    fn count_skipped_calls(&mut self, functions: &mut [Function]) {
        let Some((root, others)) = functions.split_first_mut() else { return };
        for (function, (key, _)) in others.iter_mut().zip(&self.snapshot.annotations.sites) {
            if let Some(SkipRecord { calls, throttled_at_ns, .. }) = self.skips.remove(key) {
                function.skipped_calls = calls;
                function.throttled_at_ns =
                    (throttled_at_ns != 0).then(|| self.shifted(throttled_at_ns, self.since_ns));
            }
        }
        root.skipped_calls = self.skips.values().fold(0, |sum, it| sum.saturating_add(it.calls));
    }

    /// The engine makes the overflow row's function and node first, while there is room.
    fn drop_unused_overflow_row(&mut self) {
        let ArenaSnapshot { tree, current, annotations, .. } = &mut self.snapshot;
        let unused =
            |node: &Node| node.function == 1 && node.calls == 0 && node.own == Cost::default();
        let refers = |node: &Node| node.parent == 1 || node.function == 1;
        if !tree.nodes.get(1).is_some_and(unused) || tree.nodes[2..].iter().any(refers) {
            return;
        }
        tree.nodes.remove(1);
        tree.functions.remove(1);
        annotations.sites.remove(0);
        *current = current.saturating_sub(1);
        for node in &mut tree.nodes {
            (node.parent, node.function) =
                (node.parent.saturating_sub(1), node.function.saturating_sub(1));
        }
        for call in tree.functions.iter_mut().flat_map(|function| &mut function.slowest) {
            call.node = call.node.saturating_sub(1);
        }
    }

    fn node(&self, offset: Offset) -> Option<usize> {
        if offset == ROOT { Some(0) } else { Some(self.nodes.binary_search(&offset).ok()? + 1) }
    }

    fn function(&self, offset: Offset) -> Option<usize> {
        Some(self.functions.binary_search(&offset).ok()? + 1)
    }

    /// An engine's time on a scale where its memory was taken into use at `since_ns`.
    fn shifted(&self, time_ns: u64, since_ns: u64) -> u64 {
        since_ns.saturating_add(time_ns).saturating_sub(self.origin_ns)
    }
}

fn count_boundaries(cost: &mut Cost, probed: bool, count: u64) {
    let counter = if probed { &mut cost.traps } else { &mut cost.boundaries };
    *counter = counter.saturating_add(count);
}
