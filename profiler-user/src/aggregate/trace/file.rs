//! Writes the trace file, up to its limit.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use ktau_core::format::trace::{Block, Chunk, OwnedSite};
use ktau_core::model::profile::Function;
use ktau_core::{Key, text, units};
use ktau_launch::trace_file::trace_failure;

use crate::aggregate::names::Names;
use crate::model::quota::{Charge, MemoryQuota};

/// Where the encoded blocks go: to the file, or to the `ktau run` that has it.
pub trait Outlet: Send {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()>;

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// How long records may wait for it. That much is lost if the daemon is killed.
    fn flush_interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}

impl Outlet for BufWriter<File> {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()> {
        self.write_all(&block)
    }

    fn flush(&mut self) -> io::Result<()> {
        Write::flush(self)
    }
}

pub struct TraceFile {
    out: Box<dyn Outlet>,
    pub quota: MemoryQuota,
    /// For `functions`.
    charge: Charge,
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
    pub fn new(out: Box<dyn Outlet>, limit: u64, quota: MemoryQuota) -> Self {
        Self {
            out,
            charge: quota.charge(0),
            quota,
            limit,
            written: 0,
            stopped: None,
            is_broken: false,
            dropped: 0,
            functions: HashMap::new(),
            events: HashMap::new(),
        }
    }

    /// True if the memory quota is spent, which ends the trace.
    pub fn lacks_memory(&mut self) -> bool {
        let is_spent = self.quota.is_spent();
        if is_spent && self.stopped.is_none() {
            self.stopped = Some(format!(
                "the trace ends early, since more than {} of it were waiting to be written: write \
                 to a faster place with -o, or trace fewer threads. Under `ktau run`, the \
                 administrator can raise --max-trace-memory",
                units::bytes(self.quota.limit)
            ));
        }
        is_spent
    }

    /// For what must follow even a full file: the descriptions of what it holds.
    pub fn append(&mut self, block: &Block) {
        self.write(block.encode());
    }

    /// False if the block is not in the file. Once that has happened, no other goes in this way.
    pub fn append_if_room(&mut self, block: &Block) -> bool {
        if self.stopped.is_none() && !self.lacks_memory() {
            let bytes = block.encode();
            if self.written + bytes.len() as u64 <= self.limit {
                self.write(bytes);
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
    pub fn append_records(&mut self, segment: u64, chunk: &mut Chunk) {
        let chunk = std::mem::take(chunk);
        if chunk.count() > 0 && !self.append_if_room(&Block::Records(segment, chunk.bytes())) {
            self.dropped += chunk.count();
        }
    }

    pub fn function(&mut self, site: OwnedSite) -> u32 {
        if let Some(&index) = self.functions.get(&site) {
            return index;
        }
        let index = self.functions.len() as u32;
        if self.append_if_room(&Block::Function(index, site.clone())) {
            self.charge.add(size_of_val(&site) + site.name.len() + site.file.len());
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
                let [Function { name, file, line, .. }] = function;
                let (name, file) = (name.into_bytes(), file.into_bytes());
                self.append(&Block::Function(number, OwnedSite { name, file, line, ..site }));
            }
        }
    }

    pub fn flush_interval(&self) -> Duration {
        self.out.flush_interval()
    }

    pub fn flush(&mut self) {
        let result = self.out.flush();
        self.check(result);
    }

    fn write(&mut self, bytes: Vec<u8>) {
        if !self.is_broken {
            self.written += bytes.len() as u64;
            let result = self.out.put(bytes);
            self.check(result);
        }
    }

    fn check(&mut self, result: io::Result<()>) {
        if let Err(error) = result {
            self.is_broken = true;
            self.stopped = Some(trace_failure(&error));
        }
    }
}

fn event_block(number: u32, key: Key, names: &mut Names) -> Option<Block<'static>> {
    let id = names.of_kernel(key)?;
    Some(Block::Event(number, names.table().get(id)?.clone()))
}
