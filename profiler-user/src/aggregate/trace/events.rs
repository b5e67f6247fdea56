//! Writes call events as a trace's records.

use std::collections::HashMap;

use ktau_core::driver::CallEvent;
use ktau_core::engine::Exit;
use ktau_core::format::trace::{Chunk, Record};

use super::file::TraceFile;

#[derive(Default)]
pub struct EventWriter {
    /// The file's number for each site's key, and those of the open calls.
    functions: HashMap<u64, u32>,
    stack: Vec<u32>,
    /// A boundary that the next entry or exit will carry.
    unwritten_boundary_ns: Option<u64>,
}

impl EventWriter {
    /// `at_ns` counts from the start of the run. The caller writes a kernel event itself, after
    /// this.
    pub fn write(&mut self, event: CallEvent, at_ns: u64, file: &mut TraceFile, chunk: &mut Chunk) {
        let boundary_ns = self.unwritten_boundary_ns.take();
        let untimed = match event {
            CallEvent::Enter(site) => {
                let number = || file.function((*site).into());
                let function = *self.functions.entry(site.key).or_insert_with(number);
                self.stack.push(function);
                return chunk.push(Record::Enter(function, boundary_ns));
            }
            CallEvent::Leave { inner, exit } => {
                let Some(depth) = self.stack.len().checked_sub(inner as usize + 1) else { return };
                let function = self.stack.remove(depth);
                match (inner, exit) {
                    (0, Exit::Returned) => return chunk.push(Record::Leave(function, boundary_ns)),
                    (0, Exit::Unwound) => return chunk.push(Record::Unwind(function, boundary_ns)),
                    _ => Some(Record::LeaveOuter { inner, exit }),
                }
            }
            CallEvent::OwnWorkEnds => return chunk.push(Record::OwnWorkEnds(at_ns)),
            CallEvent::OwnWorkBegins => Some(Record::OwnWork),
            CallEvent::Control(control) => Some(Record::Control(control)),
            CallEvent::Boundary { .. } => {
                self.unwritten_boundary_ns = Some(at_ns);
                None
            }
            // Probes are paired before they get here, so no stop is left to look up.
            CallEvent::Kernel(..) | CallEvent::Stop(_) => None,
        };
        for record in boundary_ns.map(Record::Tick).into_iter().chain(untimed) {
            chunk.push(record);
        }
    }
}
