//! Turns the places where an engine stood into entries and exits.

use std::collections::HashMap;

use ktau_core::engine::{Cursor, describe_node};
use ktau_core::format::trace::{Chunk, Record};

use super::file::TraceFile;

/// More than fit in an engine's memory.
const MAX_NODES: usize = 8 << 20;

/// Gives the bytes at an offset of the engine's memory.
type Fetch<'a> = &'a dyn Fn(usize, usize) -> Option<Vec<u8>>;

#[derive(Default)]
pub struct Calls {
    /// Each node's caller and function.
    nodes: HashMap<u32, (u32, u32)>,
    /// The open calls' nodes, which ascend, and their functions.
    stack: Vec<(u32, u32)>,
    entered: Vec<(u32, u32)>,
    unwound: u32,
}

impl Calls {
    pub fn held_bytes(&self) -> usize {
        let open = self.stack.capacity() + self.entered.capacity();
        self.nodes.capacity() * size_of::<(u32, (u32, u32))>() + open * size_of::<(u32, u32)>()
    }

    /// Records the way to `cursor`. The first record has the time `at_ns`.
    pub fn move_to(
        &mut self,
        cursor: Cursor,
        mut at_ns: Option<u64>,
        fetch: Fetch,
        file: &mut TraceFile,
        chunk: &mut Chunk,
    ) {
        let mut emit = |record| chunk.push(record);
        let unwound = cursor.unwound.wrapping_sub(self.unwound) as usize;
        let intact = self.stack.len().saturating_sub(unwound);
        self.entered.clear();
        let mut node = cursor.node;
        let kept = loop {
            match self.stack[..intact].binary_search_by_key(&node, |&(open, _)| open) {
                Ok(index) => break index + 1,
                Err(_) if node == 0 => break 0,
                Err(_) => {
                    let Some((caller, function)) = self.describe(node, fetch, file) else {
                        file.dropped += 1;
                        return;
                    };
                    self.entered.push((node, function));
                    node = caller;
                }
            }
        };
        self.unwound = cursor.unwound;
        for (depth, &(_, function)) in self.stack.iter().enumerate().skip(kept).rev() {
            let end = if depth < intact { Record::Leave } else { Record::Unwind };
            emit(end(function, at_ns.take()));
        }
        self.stack.truncate(kept);
        for &(node, function) in self.entered.iter().rev() {
            emit(Record::Enter(function, at_ns.take()));
            self.stack.push((node, function));
        }
        at_ns.map(Record::Tick).into_iter().for_each(emit);
    }

    fn describe(&mut self, node: u32, fetch: Fetch, file: &mut TraceFile) -> Option<(u32, u32)> {
        if let Some(&known) = self.nodes.get(&node) {
            return Some(known);
        }
        let (caller, site) = describe_node(node, fetch).filter(|_| self.nodes.len() < MAX_NODES)?;
        Some(*self.nodes.entry(node).or_insert((caller, file.function(site))))
    }
}
