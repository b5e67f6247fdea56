//! Learns what a process's stack ids stand for, and adds up its threads' costs.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use ktau_common::id::Handle;
use ktau_common::slot::Reading;
use ktau_common::stack::costs::{StackCost, kernel_sample_key};
use ktau_common::stack::python::PythonCodeRecord;
use ktau_common::stack::record::{
    AdoptionRecord, MappingRecord, StackFlags, StackRecord, scanned_words,
};
use ktau_common::stack::trie::{self, Word};
use ktau_common::stack::{LARGE_FRAMES, LargeFrame, StackId};
use ktau_core::{Key, Kind};
use ktau_unwind::{Frame, PerfMap, Place, Registers, StackCopy, Unwinder, Unwound};

use super::code::Code;
use super::files::Files;
use super::interpreter::{self, Interpreter};
use super::paths::{Costs, PathId, Paths, Room};
use super::record::{StackWords, words};
use super::sleeper::Sleeper;
use crate::bpf::stacks::StackTables;
use crate::model::stacks::{RawStacks, StackOptions, StackQuery};
use crate::waits::Programs;

/// With this many ids a process begins anew, since most are never met again.
const MAX_IDS: usize = 50_000;
/// An interpreter's native stacks are kept whole, so that fewer of them are.
const MAX_NATIVE_STACKS: usize = 4096;
const RECENT_STACKS: usize = 4096;
/// A stack that has come in so many copies, with different data, is put into the trie.
const FREQUENT_COPIES: u32 = 3;
/// In a history, a process with this many paths drops those that it has not met for this long; or
/// for the shorter time, if the session is running out of room.
const MANY_PATHS: usize = 512;
const STALE_AFTER: [Duration; 2] = [Duration::from_secs(300), Duration::from_secs(5)];

/// What a session's processes share.
pub struct Tools {
    tables: Arc<StackTables>,
    pub files: Files,
    sample_key: Key,
    by_interval: bool,
    sees_mappings: bool,
    unwinder: Unwinder,
    room: Room,
    /// The ids that recent stacks would have in the trie, and how often each has come.
    recent: Vec<(StackId, u32)>,
}

impl Tools {
    pub fn new(
        tables: Arc<StackTables>,
        files: Files,
        sample_key: Key,
        options: &StackOptions,
    ) -> Self {
        let recent = vec![(StackId::default(), 0); RECENT_STACKS];
        Self {
            tables,
            files,
            sample_key,
            by_interval: options.by_interval,
            sees_mappings: options.sees_mappings,
            unwinder: Unwinder::default(),
            room: Room::default(),
            recent,
        }
    }

    /// About how much memory the session takes.
    pub fn bytes(&self) -> usize {
        self.room.bytes() + self.files.bytes
    }
}

/// What ids stand for.
#[derive(Default)]
struct Dictionary {
    paths: HashMap<StackId, PathId>,
    /// The native frames of the stacks in the trie, and whether they are whole.
    natives: HashMap<StackId, (Vec<Frame>, bool)>,
}

#[derive(Default)]
struct Thread {
    costs: Costs,
    /// In a history: what the last interval has had already, and the kernel has yet to send.
    reported: Costs,
    /// How many large frames the kernel has been told of.
    large_frames: usize,
}

pub struct Process {
    pid: u32,
    code: Code,
    paths: Paths,
    ids: Dictionary,
    /// Records that were on their way when the process began anew still use these.
    older_ids: Dictionary,
    threads: HashMap<Handle, Thread>,
    paths_checked: Instant,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            code: Code::new(pid),
            paths: Paths::default(),
            ids: Dictionary::default(),
            older_ids: Dictionary::default(),
            threads: HashMap::default(),
            paths_checked: Instant::now(),
        }
    }

    pub fn forked(&self, pid: u32) -> Self {
        Self { code: self.code.forked(pid), ..Self::new(pid) }
    }

    pub fn end(self, tools: &mut Tools) {
        let sums: usize = self.threads.values().map(|thread| thread.costs.entries()).sum();
        tools.room.free(self.paths.entries() + sums);
    }

    pub fn map(&mut self, tools: &mut Tools, record: &MappingRecord, path: &Path) {
        self.code.map(&mut tools.files, record, path);
        self.tell_of_go(tools);
        self.tell_of_interpreter(tools);
    }

    pub fn adopt(&mut self, tools: &mut Tools, handle: Handle, record: &AdoptionRecord) {
        let tid = record.tid as u32;
        self.code.scan(&mut tools.files, tid);
        self.tell_of_go(tools);
        self.tell_of_interpreter(tools);
        self.threads.entry(handle).or_default();
        let registers = Registers::from_pt_regs(&record.registers);
        let unwound = Sleeper::open(tid).and_then(|sleeper| {
            let stack = sleeper.stack(&registers, record.top);
            let callers = self.code.go.map(|_| sleeper.callers(&registers));
            let words = self.code.interpreter.as_mut().map(|interpreter| {
                let entry = &tools.tables.process(self.pid).python;
                interpreter.read(entry, &sleeper.memory, record.thread_pointer)
            });
            let has_not_run = sleeper.is_still_at(&registers)
                && tools.tables.thread(handle).current.get() == record.id;
            has_not_run.then(|| (self.unwind(tools, &registers, &stack, callers.as_deref()), words))
        });
        let (Unwound { frames, is_whole, .. }, words) = unwound.unwrap_or_default();
        self.define(tools, record.id, (frames, is_whole), &words.unwrap_or_default());
    }

    /// Makes `id` stand for native frames, which may be whole, and an interpreter's words.
    fn define(
        &mut self,
        tools: &mut Tools,
        id: StackId,
        native: (Vec<Frame>, bool),
        words: &[u64],
    ) {
        let (mut frames, mut is_whole) = native;
        if let Some(interpreter) = &self.code.interpreter {
            is_whole = interpreter.weave(words, &mut frames, is_whole);
        }
        self.ids.paths.insert(id, self.paths.add(&mut tools.room, &frames, is_whole));
    }

    pub fn learn_python(&mut self, tools: &Tools, record: &PythonCodeRecord) {
        if let Some(interpreter) = &mut self.code.interpreter {
            interpreter.learn(&tools.tables.process(self.pid).python, record);
        }
    }

    pub fn learn(
        &mut self,
        tools: &mut Tools,
        handle: Handle,
        record: &StackRecord,
        lists: &StackWords,
    ) {
        let flags = StackFlags::from_bits_retain(record.flags);
        self.threads.entry(handle).or_default();
        let native = if flags.contains(StackFlags::RECOGNISED) {
            let known = self.ids.natives.get(&record.native);
            known.or_else(|| self.older_ids.natives.get(&record.native)).cloned()
        } else {
            Some(self.learn_native(tools, handle, record, lists))
        };
        // The trie had it before the interpreter was found.
        let Some(native) = native else { return tools.tables.forget_stacks(self.pid) };
        self.define(tools, record.id, native, &Vec::from_iter(words(lists.interpreted)));
        self.tell_of_interpreter(tools);
        if self.ids.paths.len() >= MAX_IDS || self.ids.natives.len() >= MAX_NATIVE_STACKS {
            self.begin_anew(tools);
        }
    }

    fn learn_native(
        &mut self,
        tools: &mut Tools,
        handle: Handle,
        record: &StackRecord,
        lists: &StackWords,
    ) -> (Vec<Frame>, bool) {
        let flags = StackFlags::from_bits_retain(record.flags);
        let registers = Registers::from_pt_regs(&record.registers);
        let mut stack =
            StackCopy { words: Vec::with_capacity(lists.scanned.len()), top: record.top };
        stack.words.extend(scanned_words(words(lists.scanned)));
        stack.words.sort_unstable_by_key(|&(address, _)| address);
        let callers = flags.contains(StackFlags::GO).then(|| Vec::from_iter(words(lists.linked)));
        if flags.contains(StackFlags::MAPPINGS_LOST) {
            self.code.clear();
        } else if !tools.sees_mappings && self.code.check(&mut tools.files) {
            tools.tables.forget_stacks(self.pid);
        }
        let mut unwound = self.unwind(tools, &registers, &stack, callers.as_deref());
        if unwound.frames.iter().any(|frame| matches!(frame, Frame::Generated(_)))
            && self.code.scan(&mut tools.files, self.pid)
        {
            tools.tables.forget_stacks(self.pid);
            unwound = self.unwind(tools, &registers, &stack, callers.as_deref());
        }
        self.tell_of_go(tools);
        if unwound.is_whole || !flags.contains(StackFlags::SHORTENED) {
            self.add_to_trie(tools, record, &unwound);
        } else {
            // A return address that was left behind in a frame may have confirmed an old hint.
            for hint in &tools.tables.thread(handle).large_frames {
                hint.set(LargeFrame::default());
            }
        }
        self.tell_of_large_frames(tools, handle, &unwound);
        (unwound.frames, unwound.is_whole)
    }

    fn unwind(
        &self,
        tools: &mut Tools,
        registers: &Registers,
        stack: &StackCopy,
        callers: Option<&[u64]>,
    ) -> Unwound {
        let mut unwound = tools.unwinder.unwind(&self.code.space, registers, stack);
        if let Some(callers) = callers {
            unwound.continue_by_frame_pointers(&self.code.space, registers, stack, callers);
        }
        unwound
    }

    /// Most stacks are met once, and would only push the others out.
    fn add_to_trie(&mut self, tools: &mut Tools, record: &StackRecord, unwound: &Unwound) {
        let Some(evidence) = &unwound.evidence else { return };
        let words = evidence.iter().map(|&(place, value)| match place {
            Place::Stack(address) => Word { address: Some(address), value },
            Place::FramePointer => Word { address: None, value },
        });
        let words: Vec<Word> = words.collect();
        let id = trie::id_of(record.seed, &words);
        let recent = &mut tools.recent[id.0 as usize % RECENT_STACKS];
        *recent = (id, if recent.0 == id { recent.1.saturating_add(1) } else { 1 });
        if recent.1 < FREQUENT_COPIES && record.flags & StackFlags::FREQUENT.bits() == 0 {
            return;
        }
        self.define(tools, id, (unwound.frames.clone(), unwound.is_whole), &[]);
        if self.code.interpreter.is_some() {
            self.ids.natives.insert(id, (unwound.frames.clone(), unwound.is_whole));
        }
        trie::insert(&tools.tables.trie, record.seed, &words);
    }

    fn tell_of_large_frames(&mut self, tools: &Tools, handle: Handle, unwound: &Unwound) {
        let hints = &tools.tables.thread(handle).large_frames;
        for frame in unwound.large_frames.iter().take(LARGE_FRAMES).cloned() {
            let hint = LargeFrame { unread: frame.unread.into(), function: frame.function.into() };
            if hints.iter().all(|known| known.get() != hint) {
                let count = &mut self.threads.entry(handle).or_default().large_frames;
                hints[*count % LARGE_FRAMES].set(hint);
                *count += 1;
            }
        }
    }

    /// The process may have run another program since it was last told, or lost its entry.
    fn tell_of_go(&self, tools: &Tools) {
        let entry = tools.tables.process(self.pid);
        let told = (entry.go_pid.get() == self.pid).then(|| entry.go.get());
        if told != self.code.go || told.is_some() && entry.is_guess.get() != 0 {
            entry.go.set(self.code.go.unwrap_or_default());
            entry.go_pid.set(self.code.go.map_or(0, |_| self.pid));
            entry.is_guess.set(0);
        }
    }

    /// The ids so far lack the interpreter's frames, so they are forgotten.
    fn tell_of_interpreter(&self, tools: &Tools) {
        let entry = &tools.tables.process(self.pid).python;
        if self.code.interpreter.as_ref().is_some_and(|it| it.tell_kernel(entry, self.pid)) {
            tools.tables.forget_stacks(self.pid);
        }
    }

    /// Drops the older ids, except for those that the kernel still holds costs for.
    fn begin_anew(&mut self, tools: &Tools) {
        tools.tables.forget_stacks(self.pid);
        let mut held = HashSet::default();
        for &handle in self.threads.keys() {
            held.insert(tools.tables.thread(handle).current.get());
            let cache = tools.tables.cost_cache(handle);
            held.extend(cache.iter().flat_map(|cache| cache.costs()).map(|cost| cost.stack));
        }
        let oldest = std::mem::replace(&mut self.older_ids, std::mem::take(&mut self.ids));
        self.older_ids.paths.extend(oldest.paths.into_iter().filter(|(id, _)| held.contains(id)));
    }

    /// For a history, whose processes would gather paths for ever. True if the rest have new numbers.
    pub fn drop_stale_paths(&mut self, tools: &mut Tools) -> bool {
        let stale_after = STALE_AFTER[usize::from(tools.room.is_half_full())];
        if self.paths.entries() < MANY_PATHS || self.paths_checked.elapsed() < stale_after {
            return false;
        }
        self.paths_checked = Instant::now();
        self.begin_anew(tools);
        let old = std::mem::take(&mut self.paths);
        tools.room.free(old.entries());
        let mut numbers = HashMap::default();
        let mut new = |path| {
            *numbers
                .entry(path)
                .or_insert_with(|| old.copy_to(&mut self.paths, &mut tools.room, path))
        };
        self.older_ids.paths.values_mut().for_each(|path| *path = new(*path));
        for thread in self.threads.values_mut() {
            thread.costs.renumber(&mut new);
            thread.reported.renumber(&mut new);
        }
        true
    }

    pub fn add_cost(&mut self, tools: &mut Tools, handle: Handle, cost: StackCost) {
        let mut costs = std::mem::take(&mut self.threads.entry(handle).or_default().costs);
        self.add_to(&mut costs, tools, cost.stack, Key(cost.key), cost.reading());
        self.threads.entry(handle).or_default().costs = costs;
    }

    fn add_to(
        &mut self,
        costs: &mut Costs,
        tools: &mut Tools,
        id: StackId,
        key: Key,
        part: Reading,
    ) {
        // Another session's samples.
        if key.is(Kind::Counter) && kernel_sample_key(key) != kernel_sample_key(tools.sample_key) {
            return;
        }
        let path = match id {
            StackId::EMPTY => Some(RawStacks::EMPTY),
            _ => self.path_of(id),
        };
        costs.lost += if path.is_none() { part.calls } else { 0 };
        costs.add(&mut tools.room, &mut self.paths, path.unwrap_or(RawStacks::CUT), key, part);
    }

    fn path_of(&self, id: StackId) -> Option<PathId> {
        self.ids.paths.get(&id).or_else(|| self.older_ids.paths.get(&id)).copied()
    }

    /// For a process that was running already, in a session without stacks.
    pub fn scan(&mut self, tools: &mut Tools) {
        self.code.scan(&mut tools.files, self.pid);
    }

    pub fn stacks(&mut self, tools: &mut Tools, query: StackQuery) -> RawStacks {
        let thread = self.threads.entry(query.handle).or_default();
        thread.costs.lost += query.cached.events_dropped;
        let (mut costs, entries_before) = (thread.costs.clone(), thread.costs.entries());
        for cost in &query.cached.costs {
            self.add_to(&mut costs, tools, cost.stack, Key(cost.key), cost.reading());
        }
        for (key, reading) in query.open {
            self.add_to(&mut costs, tools, query.cached.current, key, reading);
        }
        costs.lost += query.cached.events_lost;
        tools.room.free(costs.entries() - entries_before);
        if tools.by_interval {
            let thread = self.threads.entry(query.handle).or_default();
            let unsent = costs.without(&std::mem::take(&mut thread.costs));
            costs = costs.without(&std::mem::replace(&mut thread.reported, unsent));
        }
        if query.has_ended || tools.by_interval {
            tools.room.free(entries_before);
        }
        if query.has_ended {
            self.threads.remove(&query.handle);
        }

        let mut stacks = self.paths.extract(&costs, tools.sample_key);
        stacks.unread = interpreter::unread_events(&stacks);
        stacks.warnings.extend(self.code.interpreter.as_ref().and_then(Interpreter::warning));
        let mut has_generated_code = false;
        for (_, frame) in &stacks.paths {
            match frame {
                Frame::Native { object, .. } => stacks.warnings.extend(tools.files.warning(object)),
                Frame::Generated(_) => has_generated_code = true,
                Frame::Named(_) => {}
            }
        }
        if has_generated_code {
            stacks
                .warnings
                .extend(self.code.unreadable.as_ref().and_then(|it| tools.files.warning(it)));
            match self.code.perf_map() {
                Ok(map) => stacks.perf_map = Some(map),
                Err(advice) => stacks.warnings.extend(advice.map(str::to_owned)),
            }
        }
        stacks
    }
}

impl Programs for HashMap<u32, Process> {
    fn path(&self, pid: u32, id: StackId) -> Option<u32> {
        self.get(&pid)?.path_of(id)
    }

    fn frames(&self, pid: u32, path: u32) -> Vec<Frame> {
        self.get(&pid).map(|process| process.paths.frames(path)).unwrap_or_default()
    }

    fn variable(&self, pid: u32, address: u64) -> Option<(String, Range<u64>)> {
        self.get(&pid)?.code.space.variable(address)
    }

    fn perf_map(&mut self, pid: u32) -> Option<Arc<PerfMap>> {
        self.get_mut(&pid)?.code.perf_map().ok()
    }
}
