//! Names Python's frames, and puts them in place of the evaluator's.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, LazyLock};

use bytemuck::Zeroable;
use ktau_common::stack::python::{
    ABSENT, CUT, ENTRY, MAX_STEPS, MAX_THREADS, PythonCodeRecord, PythonWalk, Text,
};
use ktau_core::text;

use crate::python::{FileMemory, ProcessMemory, Python};
use crate::{Frame, Name, Object};

/// Stands for Python functions that could not be read.
pub const UNREAD_PYTHON_FRAME: &str = "[unread Python]";

static UNREAD: LazyLock<Frame> = LazyLock::new(|| {
    Frame::Named(Arc::new(Name { name: UNREAD_PYTHON_FRAME.to_owned(), ..Name::default() }))
});

impl Python {
    /// Reads the stack of a thread that is not running from its open `/proc/PID/mem`. Returns its
    /// words, and what its keys stand for.
    pub fn read_stack(
        &self,
        memory: &File,
        bias: u64,
        thread_pointer: u64,
    ) -> (Vec<u64>, Vec<PythonCodeRecord>) {
        let (memory, mut walk) = (ProcessMemory(memory), PythonWalk::default());
        walk.layout = self.layout;
        walk.begin(0, thread_pointer);
        walk.begin_search(&memory, self.runtime.wrapping_add(bias));
        (0..MAX_THREADS).all(|_| walk.search(&memory));
        if walk.has_frames() {
            (0..MAX_STEPS).all(|_| walk.step(&memory));
            walk.finish();
        }
        let records = (0..walk.count as u32).filter_map(|index| {
            let mut record = PythonCodeRecord::zeroed();
            (walk.key(index).is_some() && walk.describe(&memory, index, &mut record))
                .then_some(record)
        });
        let records = records.collect();
        (walk.words[..walk.count as usize].to_vec(), records)
    }

    /// The name in a record. `object` is the interpreter's file.
    pub fn name(&self, record: &PythonCodeRecord, object: &Object, bias: u64) -> Option<Name> {
        let memory = FileMemory { file: object.file()?, bias };
        Some(Name {
            name: self.text(record.name, record.name_words, &memory)?,
            file: self.text(record.file, record.file_words, &memory).unwrap_or_default(),
            line: record.line as u32,
            object: text::from_bytes(object.path().as_os_str().as_bytes()),
        })
    }

    /// The kernel cannot read a page that the process has never touched. The names in the modules
    /// that are built into the interpreter may lie in one, and so are still as the file has them.
    fn text<const N: usize>(
        &self,
        mut text: Text,
        mut words: [u64; N],
        file: &FileMemory,
    ) -> Option<String> {
        if text.width == 0 {
            text = self.layout.read_text(file, text.address, &mut words);
        }
        let bytes = bytemuck::cast_slice::<u64, u8>(&words).get(..text.bytes as usize)?;
        let width = Some(usize::from(text.width)).filter(|width| [1, 2, 4].contains(width))?;
        let characters = bytes.chunks_exact(width).map(|character| {
            let number = character.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        });
        Some(if text.is_cut == 0 { "" } else { "..." }.chars().chain(characters).collect())
    }

    /// Replaces each frame of the evaluator in `object` by the Python frames that it runs. `frames`
    /// and `words` have the innermost first. Returns whether the stack now reaches its root.
    pub fn weave(
        &self,
        object: &Object,
        words: &[u64],
        name_of: impl Fn(u64) -> Option<Arc<Name>>,
        frames: &mut Vec<Frame>,
        mut is_whole: bool,
    ) -> bool {
        let is_evaluator = |frame: &Frame| {
            matches!(frame, Frame::Native { object: own, address }
                if **own == *object && self.evaluator.iter().any(|part| part.contains(address)))
        };
        let (words, is_cut) = words.strip_suffix(&[CUT]).map_or((words, false), |it| (it, true));
        let has_entries = (self.layout.frame_is_entry, self.layout.frame_owner) != (ABSENT, ABSENT);
        let calls: Vec<_> = words.split_inclusive(|&word| word == ENTRY || !has_entries).collect();
        let named = |call: &[u64]| -> Vec<Frame> {
            let names = call.iter().filter(|&&word| word != ENTRY).map(|&key| name_of(key));
            let names = names.filter(|name| !name.as_deref().is_some_and(is_trampoline));
            names.map(|name| name.map_or_else(|| UNREAD.clone(), Frame::Named)).collect()
        };

        // Beyond a greenlet's first frame lies what is left of other greenlets' stacks.
        let mut evaluators = 0;
        let greenlet_start = frames.iter().position(|frame| {
            evaluators += usize::from(is_evaluator(frame));
            evaluators >= calls.len() && is_in_greenlet_module(frame)
        });
        if let Some(start) = greenlet_start {
            frames.truncate(start + 1);
            is_whole = true;
        }
        // An evaluator that has yet to link its frame, or has unlinked it, has none. That can only
        // be the innermost.
        let is_running = frames.iter().take(2).any(is_evaluator);
        let mut has_no_frame = is_running && !is_cut && evaluators == calls.len() + 1;
        let (is_unread, mut calls) = (calls.is_empty(), calls.into_iter());
        for frame in std::mem::take(frames) {
            if !is_evaluator(&frame) || std::mem::take(&mut has_no_frame) {
                frames.push(frame);
            } else if let Some(call) = calls.next() {
                frames.extend(named(call));
                if is_cut && calls.len() == 0 {
                    return false;
                }
            } else {
                frames.push(if is_unread { UNREAD.clone() } else { frame });
            }
        }
        // The native stack may be the one that is cut.
        frames.extend(calls.flat_map(named));
        is_whole && !is_cut
    }
}

fn is_in_greenlet_module(frame: &Frame) -> bool {
    let Frame::Native { object, .. } = frame else { return false };
    object.path().file_name().is_some_and(|name| name.as_bytes().starts_with(b"_greenlet."))
}

/// From 3.13, a frame of this code lies between a constructor's caller and `__init__`.
fn is_trampoline(name: &Name) -> bool {
    (&*name.name, &*name.file) == ("__init__", "__init__")
}
