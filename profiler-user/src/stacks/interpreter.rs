//! Puts an interpreter's frames among the native ones. The only one so far is CPython.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use foldhash::HashMap;
use ktau_common::stack::python::{PythonCodeRecord, PythonProcess};
use ktau_unwind::{Frame, Name, Object, Python, UNREAD_PYTHON_FRAME, UnknownPython};

use crate::model::stacks::RawStacks;

/// With this many names a process begins anew, since code that is made at run time has no end.
const MAX_NAMES: usize = 50_000;

/// The interpreter that a process runs. A forked child has a copy.
pub struct Interpreter {
    object: Arc<Object>,
    bias: u64,
    names: HashMap<u64, Arc<Name>>,
    /// Records that were on their way when the process began anew still use these.
    older_names: HashMap<u64, Arc<Name>>,
}

/// A child's keys are its own, so its copy has no names.
impl Clone for Interpreter {
    fn clone(&self) -> Self {
        Self::new(&self.object, self.bias)
    }
}

impl Interpreter {
    /// Is asked about each file of code that a process without an interpreter maps.
    pub fn detect(object: &Arc<Object>, bias: u64) -> Option<Self> {
        object.python().map(|_| Self::new(object, bias))
    }

    fn new(object: &Arc<Object>, bias: u64) -> Self {
        let (names, older_names) = Default::default();
        Self { object: Arc::clone(object), bias, names, older_names }
    }

    fn python(&self) -> Option<&Python> {
        self.object.python()?.as_ref().ok()
    }

    pub fn warning(&self) -> Option<String> {
        let UnknownPython(version) = self.object.python()?.as_ref().err()?;
        Some(format!(
            "the stacks of {:?} lack Python's functions: ktau reads those of CPython 3.9 to 3.14, \
             and this is {version}. `python -m ktau` needs 3.10 or later",
            self.object.path()
        ))
    }

    /// Has the kernel read the frames of process `pid`. False if it does so already, or cannot.
    pub fn tell_kernel(&self, entry: &PythonProcess, pid: u32) -> bool {
        let Some(python) = self.python() else { return false };
        let runtime = python.runtime.wrapping_add(self.bias);
        if (entry.pid.get(), entry.runtime.get()) == (pid.into(), runtime) {
            return false;
        }
        entry.pid.set(0);
        entry.layout.set(python.layout);
        entry.runtime.set(runtime);
        entry.salt.set(new_salt());
        entry.pid.set(pid.into());
        true
    }

    pub fn learn(&mut self, entry: &PythonProcess, record: &PythonCodeRecord) {
        if let Some(name) = self.python().and_then(|it| it.name(record, &self.object, self.bias)) {
            self.names.insert(record.key, Arc::new(name));
        }
        if self.names.len() >= MAX_NAMES {
            self.older_names = std::mem::take(&mut self.names);
            entry.salt.set(new_salt());
        }
    }

    /// The words of a thread that is asleep, as the kernel would have sent them.
    pub fn read(&mut self, entry: &PythonProcess, memory: &File, thread_pointer: u64) -> Vec<u64> {
        let read = |python: &Python| python.read_stack(memory, self.bias, thread_pointer);
        let (words, records) = self.python().map(read).unwrap_or_default();
        for record in &records {
            self.learn(entry, record);
        }
        words
    }

    /// See [`Python::weave`].
    pub fn weave(&self, words: &[u64], frames: &mut Vec<Frame>, is_whole: bool) -> bool {
        let name_of = |key| self.names.get(&key).or_else(|| self.older_names.get(&key)).cloned();
        let weave = |python: &Python| python.weave(&self.object, words, name_of, frames, is_whole);
        self.python().map_or(is_whole, weave)
    }
}

/// How many spans and samples lie under a frame that stands for functions that were not read.
pub fn unread_events(stacks: &RawStacks) -> u64 {
    let mut is_unread = vec![false; RawStacks::FIRST_FRAME as usize];
    for (parent, frame) in &stacks.paths {
        let stands_in = matches!(frame, Frame::Named(name) if name.name == UNREAD_PYTHON_FRAME);
        is_unread.push(stands_in || is_unread[*parent as usize]);
    }
    let spans = stacks.spans.iter().map(|(path, _, reading)| (*path, reading.calls));
    let events = spans.chain(stacks.samples.iter().map(|&(path, samples, _)| (path, samples)));
    events.filter(|&(path, _)| is_unread[path as usize]).map(|(_, count)| count).sum()
}

fn new_salt() -> u64 {
    RandomState::new().hash_one(())
}
