//! Wakes a dormant linked program, by writing a ticket into its beacon.
//!
//! A process controls what is found here, so it can choose where the word is written: but only in
//! its own memory, which is opened before anything is looked up, so that an exec cannot put
//! another program in its place.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use ktau_common::protocol::{NOTE_OWNER, NOTE_TYPE, Ticket};
use ktau_symbols::{FileId, MappedFile, find_note, mapped_files};

/// Bounds the memory of a daemon that meets ever new programs.
const MAX_KNOWN_FILES: usize = 1 << 14;

/// A beacon in a running process.
pub struct Beacon<'a> {
    memory: &'a File,
    address: u64,
}

impl Beacon<'_> {
    pub fn read(&self) -> Option<Ticket> {
        read_word(self.memory, self.address).map(Ticket)
    }

    pub fn write(&self, ticket: Ticket) -> std::io::Result<()> {
        self.memory.write_all_at(&ticket.0.to_ne_bytes(), self.address)
    }
}

#[derive(Default)]
pub struct Finder {
    /// Whether each file has the note. Most have not, and are not opened again.
    linked: HashMap<FileId, bool>,
}

pub fn open_memory(pid: u32, tid: u32) -> std::io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/task/{tid}/mem"))
}

impl Finder {
    /// The beacon of the first copy of the library in the process of thread `tid`.
    pub fn find<'a>(&mut self, tid: u32, memory: &'a File) -> Option<Beacon<'a>> {
        let mut files = mapped_files(tid).ok()?;
        files.retain(|file| file.mappings.iter().any(|mapping| mapping.executable));
        let pointer = files.iter().find_map(|file| self.pointer_in(file))?;
        // Until the loader has relocated the pointer, it is zero or points to no page's start.
        let address = read_word(memory, pointer).filter(|&address| address % 4096 == 0)?;
        Some(Beacon { memory, address }).filter(|beacon| beacon.read().is_some())
    }

    fn pointer_in(&mut self, mapped: &MappedFile) -> Option<u64> {
        if self.linked.get(&mapped.id) == Some(&false) {
            return None;
        }
        if self.linked.len() == MAX_KNOWN_FILES {
            self.linked.clear();
        }
        let file = mapped.open().ok()?;
        let note = find_note(&file, NOTE_OWNER, NOTE_TYPE);
        self.linked.insert(mapped.id, note.is_some());
        let (address, descriptor) = note?;
        let distance = i32::from_ne_bytes(*descriptor.first_chunk()?);
        Some(file.process_address(address, &mapped.mappings)?.wrapping_add_signed(distance.into()))
    }
}

fn read_word(memory: &File, address: u64) -> Option<u64> {
    let mut word = [0; 8];
    memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_ne_bytes(word))
}
