//! Finds the control page of a linked program, through which it is woken and made dormant.
//!
//! A process controls what is found here, so it can choose where the word is written: but only in
//! its own memory, which is opened before anything is looked up, so that an exec cannot put
//! another program in its place.
//!
//! All of this waits for the process's memory and files, for ever if their file system hangs.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ktau_common::protocol::{
    AttachState, DAEMON_PID_OFFSET, FUTEX_MARKS_NOTE_TYPE, NOTE_OWNER, NOTE_TYPE,
};
use ktau_common::task::Ids;
use ktau_core::os::discovery;
use ktau_symbols::{FileId, MappedFile, find_note, mapped_files};

/// Bounds the memory of a daemon that meets ever new programs.
const MAX_KNOWN_FILES: usize = 1 << 14;

pub struct ControlPage {
    memory: File,
    address: u64,
    /// What it held when it was found.
    pub state: AttachState,
    /// Its library can be heard only where system calls are traced.
    pub needs_syscall_hooks: bool,
}

impl ControlPage {
    pub fn at(memory: File, address: u64) -> Option<Self> {
        let state = AttachState(read_word(&memory, address)?);
        Some(Self { memory, address, state, needs_syscall_hooks: false })
    }

    /// Like [`ControlPage::replace`], and first tells the process how to see whether this daemon is
    /// still running.
    pub fn wake(&self, state: AttachState, ids: Ids) -> io::Result<bool> {
        if may_look_at_daemon(ids) {
            let word = u64::from(state.token()) << 32 | u64::from(std::process::id());
            self.memory
                .write_all_at(&word.to_ne_bytes(), self.address + DAEMON_PID_OFFSET as u64)?;
        }
        self.replace(state)
    }

    /// False if it has changed since it was found, and is left so.
    pub fn replace(&self, state: AttachState) -> io::Result<bool> {
        let is_unchanged = read_word(&self.memory, self.address) == Some(self.state.0);
        // Nothing is written once the process has ended or executed another program.
        Ok(is_unchanged && self.memory.write_at(&state.0.to_ne_bytes(), self.address)? > 0)
    }
}

#[derive(Default)]
pub struct Finder {
    /// Whether each file has the note. Most have not, and are not opened again.
    linked: Mutex<HashMap<FileId, bool>>,
}

impl Finder {
    /// The control page of the first copy of the library in a thread's process. It fails only if
    /// ktaud may not look.
    pub fn find(&self, ids: Ids) -> io::Result<Option<ControlPage>> {
        let path = format!("/proc/{}/task/{}/mem", ids.pid, ids.tid);
        match File::options().read(true).write(true).open(path) {
            Ok(memory) => Ok(self.find_in(memory, ids.tid)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn find_in(&self, memory: File, tid: u32) -> Option<ControlPage> {
        let (pointer, needs_syscall_hooks) =
            mapped_files(tid).ok()?.iter().find_map(|file| self.pointer_in(file))?;
        // Until the loader has relocated the pointer, it is zero or points to no page's start.
        let address = read_word(&memory, pointer).filter(|&address| address % 4096 == 0)?;
        Some(ControlPage { needs_syscall_hooks, ..ControlPage::at(memory, address)? })
    }

    /// Also tells whether the library lacks the note of futex marks.
    fn pointer_in(&self, mapped: &MappedFile) -> Option<(u64, bool)> {
        if self.linked().get(&mapped.id) == Some(&false) {
            return None;
        }
        let file = mapped.open().ok()?;
        let note = find_note(&file, NOTE_OWNER, NOTE_TYPE);
        self.remember(mapped.id, note.is_some());
        let (address, descriptor) = note?;
        let distance = i32::from_ne_bytes(*descriptor.first_chunk()?);
        let note = file.process_address(address, &mapped.mappings)?;
        let is_old = find_note(&file, NOTE_OWNER, FUTEX_MARKS_NOTE_TYPE).is_none();
        Some((note.wrapping_add_signed(distance.into()), is_old))
    }

    fn remember(&self, file: FileId, is_linked: bool) {
        let mut linked = self.linked();
        if linked.len() == MAX_KNOWN_FILES {
            linked.clear();
        }
        linked.insert(file, is_linked);
    }

    fn linked(&self) -> MutexGuard<'_, HashMap<FileId, bool>> {
        self.linked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the daemon has the same pid for a thread, and no filter could punish it for opening
/// files.
fn may_look_at_daemon(ids: Ids) -> bool {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    let status = std::fs::read(format!("/proc/{}/status", ids.tid));
    status.is_ok_and(|status| discovery::seccomp_filters(&status).unwrap_or(0) == 0)
        && namespace(&ids.tid.to_string()).is_some_and(|theirs| Some(theirs) == namespace("self"))
}

fn read_word(memory: &File, address: u64) -> Option<u64> {
    let mut word = [0; 8];
    memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_ne_bytes(word))
}
