//! Reads the frames of CPython from a process's memory, in the kernel or in the daemon.
//!
//! A Python stack differs while the native one stays the same, so it is read at every event. Each
//! frame becomes a *key*, a hash of what tells its code object from all others. The kernel sends
//! the names behind a key when it first meets it: by the time that the daemon could read them, the
//! object may be freed or the process gone.
//!
//! Each loop is a method that takes one step and tells whether to go on, since the kernel's loops
//! are callbacks.

pub use super::python_layout::{ABSENT, Memory, PythonLayout, PythonProcess, Text};
use super::python_layout::{Fields, field};
use super::record::{Header, INTERPRETER_WORDS};
use super::{Extent, mix};
use crate::arch::is_pthread_id;
use crate::shared::opaque;

/// The word that follows the frames of one call of `_PyEval_EvalFrameDefault`. Before 3.11 each
/// frame has a call of its own, and this is left out.
pub const ENTRY: u64 = 1;
/// The last word of a stack that goes on, past the limit or in memory that cannot be read.
pub const CUT: u64 = 2;
/// This bit keeps a key from being one of those.
const IS_KEY: u64 = 4;

/// The most thread states that a search looks at.
pub const MAX_THREADS: u32 = 4096;
/// Each step adds a word, so no walk takes more.
pub const MAX_STEPS: u32 = INTERPRETER_WORDS as u32;
/// A step may add two, and there must be room for [`CUT`].
const MAX_WORDS: u64 = INTERPRETER_WORDS as u64 - 3;

/// `FRAME_OWNED_BY_FRAME_OBJECT`, the last owner whose frames run code.
const LAST_OWNER_WITH_CODE: u8 = 2;
/// The low bits of a frame's reference to its code are tags.
const TAGS: u64 = 3;
/// Without a version, a freed code object's successor can have all the same addresses, as in a loop
/// around `exec`. So the names of this many innermost frames are told apart by their hashes.
const HASHED_NAMES: u64 = 4;
/// Since 3.11 most callers' frames lie just below, so one copy has several.
const WINDOW_WORDS: usize = 256;
const BYTES_BELOW: u64 = 1024;
const PAGE_BYTES: u64 = 4096;

/// Longer texts lose their beginnings.
pub const NAME_WORDS: usize = 32;
pub const FILE_WORDS: usize = 128;

/// What a key stands for. The file's name is sent only as far as it goes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct PythonCodeRecord {
    pub header: Header,
    pub key: u64,
    pub line: u64,
    pub name: Text,
    pub file: Text,
    pub name_words: [u64; NAME_WORDS],
    pub file_words: [u64; FILE_WORDS],
}

impl PythonCodeRecord {
    pub const KIND: u32 = 16;

    /// How much of it is in use.
    pub fn bytes(&self) -> u64 {
        core::mem::offset_of!(Self, file_words) as u64 + u64::from(self.file.bytes)
    }
}

#[repr(C)]
pub struct PythonWalk {
    pub layout: PythonLayout,
    /// The thread state that was last looked at.
    pub state: u64,
    /// Of all words.
    pub hash: u64,
    pub count: u64,
    salt: u64,
    thread_pointer: u64,
    next_interpreter: u64,
    next_state: u64,
    /// The next one to read, or 0.
    frame: u64,
    /// The latest code object that was read, which in a recursion comes again.
    latest_code: u64,
    latest_key: u64,
    object: Fields,
    /// What `window` holds.
    copied: Extent,
    window: [u64; WINDOW_WORDS],
    /// Innermost first.
    pub words: [u64; INTERPRETER_WORDS],
    /// The code object of each key.
    codes: [u64; INTERPRETER_WORDS],
}

impl Default for PythonWalk {
    fn default() -> Self {
        // SAFETY: all its fields are integers.
        unsafe { core::mem::zeroed() }
    }
}

impl PythonWalk {
    /// The layout must have been set.
    #[inline(always)]
    pub fn begin(&mut self, salt: u64, thread_pointer: u64) {
        (self.salt, self.thread_pointer) = (salt, thread_pointer);
        (self.hash, self.count, self.frame, self.latest_code, self.copied.bytes) = (0, 0, 0, 0, 0);
    }

    /// Whether a state has been found that is the thread's and has frames.
    #[inline(always)]
    pub fn has_frames(&self) -> bool {
        self.frame != 0
    }

    #[inline(always)]
    pub fn try_state(&mut self, memory: &impl Memory, state: u64) {
        let layout = &self.layout;
        (self.state, self.next_state) = (state, 0);
        if !self.object.read(memory, state, layout.thread_id.max(layout.thread_frame)) {
            return;
        }
        self.next_state = self.object.get(layout.thread_next);
        if is_pthread_id(self.object.get(layout.thread_id), self.thread_pointer) {
            self.frame = self.object.get(layout.thread_frame);
            if layout.cframe_frame != ABSENT {
                self.frame = self.follow(memory, self.frame, self.layout.cframe_frame);
            }
        }
    }

    /// The search goes through the interpreters' lists of threads. Unlike the thread-local
    /// variable that has the state too, those are the same with every C library.
    #[inline(always)]
    pub fn begin_search(&mut self, memory: &impl Memory, runtime: u64) {
        self.next_interpreter = self.follow(memory, runtime, self.layout.runtime_interpreters);
        self.next_state = 0;
    }

    #[inline(always)]
    pub fn search(&mut self, memory: &impl Memory) -> bool {
        if self.next_state != 0 {
            self.try_state(memory, self.next_state);
            return !self.has_frames();
        }
        let interpreter = self.next_interpreter;
        if interpreter != 0 {
            self.next_state = self.follow(memory, interpreter, self.layout.interpreter_threads);
            self.next_interpreter = self.follow(memory, interpreter, self.layout.interpreter_next);
        }
        interpreter != 0
    }

    /// Takes one frame.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory) -> bool {
        if self.count > MAX_WORDS || !self.copy_frame(memory) {
            return false;
        }
        let (owner, is_entry) = (self.layout.frame_owner, self.layout.frame_is_entry);
        let mut ends_call = owner != ABSENT && self.of_frame(owner) as u8 > LAST_OWNER_WITH_CODE;
        if !ends_call {
            let code = self.of_frame(self.layout.frame_code) & !TAGS;
            if code != self.latest_code && !self.read_key(memory, code) {
                return false;
            }
            self.codes[opaque(self.count as usize) % INTERPRETER_WORDS] = code;
            self.push(self.latest_key);
            ends_call = is_entry != ABSENT && self.of_frame(is_entry) as u8 != 0;
        }
        if ends_call {
            self.push(ENTRY);
        }
        self.frame = self.of_frame(self.layout.frame_previous);
        self.frame != 0
    }

    /// Call after the last step.
    #[inline(always)]
    pub fn finish(&mut self) {
        if self.frame != 0 {
            self.push(CUT);
        }
    }

    /// The word at `index`, if it is a key.
    #[inline(always)]
    pub fn key(&self, index: u32) -> Option<u64> {
        Some(self.words[opaque(index as usize) % INTERPRETER_WORDS]).filter(|it| it & IS_KEY != 0)
    }

    /// Fills in what the key at `index` stands for. False if its code cannot be read.
    #[inline(always)]
    pub fn describe(
        &mut self,
        memory: &impl Memory,
        index: u32,
        record: &mut PythonCodeRecord,
    ) -> bool {
        let index = opaque(index as usize) % INTERPRETER_WORDS;
        let (layout, object) = (&self.layout, &mut self.object);
        record.key = self.words[index];
        if !object.read(memory, self.codes[index], layout.code_name) {
            return false;
        }
        record.line = (object.get(layout.code_line) as u32).into();
        let (name, file) = (object.get(layout.code_name), object.get(layout.code_file));
        layout.read_text_with(object, memory, name, &mut record.name_words, &mut record.name);
        layout.read_text_with(object, memory, file, &mut record.file_words, &mut record.file);
        true
    }

    /// The name is the last of the fields that are read of a code object.
    #[inline(always)]
    fn read_key(&mut self, memory: &impl Memory, code: u64) -> bool {
        let (layout, object) = (&self.layout, &mut self.object);
        if !object.read(memory, code, layout.code_name) {
            return false;
        }
        let name = object.get(layout.code_name);
        let mut key = mix(mix(mix(self.salt, code), name), object.get(layout.code_file));
        key = mix(key, (object.get(layout.code_line) as u32).into());
        if layout.code_version != ABSENT {
            key = mix(key, (object.get(layout.code_version) as u32).into());
        } else if self.count < HASHED_NAMES {
            key = mix(key, self.follow(memory, name, self.layout.string_length.wrapping_add(8)));
        }
        (self.latest_code, self.latest_key) = (code, key | IS_KEY);
        true
    }

    #[inline(always)]
    fn copy_frame(&mut self, memory: &impl Memory) -> bool {
        // All versions have the fields that are needed within this much of a frame.
        const FRAME_BYTES: u64 = 80;
        let frame = self.frame;
        if self.copied.contains(frame) && self.copied.contains(frame.wrapping_add(FRAME_BYTES - 1))
        {
            return true;
        }
        let is_packed = self.layout.frame_owner != self.layout.frame_is_entry;
        let below = if is_packed { (frame % PAGE_BYTES).min(BYTES_BELOW) } else { 0 };
        self.copied = Extent { start: frame - below, bytes: below + FRAME_BYTES };
        memory.read(&mut self.window, self.copied.start, self.copied.bytes as u32)
    }

    #[inline(always)]
    fn of_frame(&self, offset: u16) -> u64 {
        field(&self.window, self.frame.wrapping_sub(self.copied.start).wrapping_add(offset.into()))
    }

    /// The pointer in a field of an object, or 0.
    #[inline(always)]
    fn follow(&mut self, memory: &impl Memory, object: u64, offset: u16) -> u64 {
        let is_read = self.object.read(memory, object.wrapping_add(offset.into()), 0);
        if is_read { self.object.get(0) } else { 0 }
    }

    #[inline(always)]
    fn push(&mut self, word: u64) {
        self.words[opaque(self.count as usize) % INTERPRETER_WORDS] = word;
        self.count += 1;
        self.hash = mix(self.hash, word);
    }
}
