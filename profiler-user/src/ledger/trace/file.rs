//! Writes the trace file, up to its limit.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use ktau_core::profile::Function;
use ktau_core::trace::{self, Block, Chunk, OwnedSite};
use ktau_core::{Key, text, units};

use crate::ledger::names::Names;

pub struct TraceFile {
    out: BufWriter<File>,
    limit: u64,
    written: u64,
    /// Why it takes no more records.
    pub stopped: Option<String>,
    is_broken: bool,
    pub dropped: u64,
    functions: HashMap<OwnedSite, u32>,
    events: HashMap<Key, u32>,
}

impl TraceFile {
    pub fn new(file: File, limit: u64) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        trace::write_header(&mut out)?;
        let (functions, events) = Default::default();
        let (stopped, is_broken) = (None, false);
        Ok(Self { out, limit, written: 0, stopped, is_broken, dropped: 0, functions, events })
    }

    /// For what must follow even a full file: the descriptions of what it holds.
    pub fn append(&mut self, block: &Block) {
        self.write(&block.encode());
    }

    /// False if the block is not in the file. Once that has happened, no other goes in this way.
    pub fn append_if_room(&mut self, block: &Block) -> bool {
        if self.stopped.is_none() {
            let bytes = block.encode();
            if self.written + bytes.len() as u64 <= self.limit {
                self.write(&bytes);
            } else {
                self.stopped = Some(format!(
                    "the trace reached its limit of {}, and ends there: raise --trace-limit",
                    units::bytes(self.limit)
                ));
            }
        }
        self.stopped.is_none()
    }

    /// Empties `chunk` into the file.
    pub fn append_records(&mut self, stretch: u64, chunk: &mut Chunk) {
        let chunk = std::mem::take(chunk);
        if chunk.count() > 0 && !self.append_if_room(&Block::Records(stretch, chunk.bytes())) {
            self.dropped += chunk.count();
        }
    }

    pub fn function(&mut self, site: OwnedSite) -> u32 {
        if let Some(&index) = self.functions.get(&site) {
            return index;
        }
        let index = self.functions.len() as u32;
        if self.append_if_room(&Block::Function(index, site.clone())) {
            self.functions.insert(site, index);
        }
        index
    }

    pub fn event(&mut self, key: Key, names: &mut Names) -> Option<u32> {
        if let Some(&number) = self.events.get(&key) {
            return Some(number);
        }
        let number = self.events.len() as u32;
        if self.append_if_room(&event_block(number, key, names)?) {
            self.events.insert(key, number);
        }
        Some(number)
    }

    /// For an event that was met before its culprit had a name.
    pub fn rename_event(&mut self, key: Key, names: &mut Names) {
        if let Some(block) = self.events.get(&key).and_then(|&it| event_block(it, key, names)) {
            self.append(&block);
        }
    }

    /// Names the functions that compiler hooks know by their addresses.
    pub fn rename_functions(&mut self, names: &mut Names) {
        for (site, number) in std::mem::take(&mut self.functions) {
            let (name, file) = (text::from_bytes(&site.name), text::from_bytes(&site.file));
            let mut function = [Function { name: name.clone(), file, ..Function::default() }];
            names.code.name_functions(&mut function);
            if function[0].name != name {
                let name = function[0].name.clone().into_bytes();
                self.append(&Block::Function(number, OwnedSite { name, ..site }));
            }
        }
    }

    pub fn flush(&mut self) {
        let result = self.out.flush();
        self.check(result);
    }

    fn write(&mut self, bytes: &[u8]) {
        if !self.is_broken {
            self.written += bytes.len() as u64;
            let result = self.out.write_all(bytes);
            self.check(result);
        }
    }

    fn check(&mut self, result: io::Result<()>) {
        if let Err(error) = result {
            self.is_broken = true;
            self.stopped = Some(format!(
                "the trace is cut short, since it could not be written: {error}. Choose a place \
                 with room with -o"
            ));
        }
    }
}

fn event_block(number: u32, key: Key, names: &mut Names) -> Option<Block<'static>> {
    let id = names.of_kernel(key)?;
    Some(Block::Event(number, names.table().get(id)?.clone()))
}
