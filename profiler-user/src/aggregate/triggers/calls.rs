//! Pairs the entries and exits in the blocks of a trace.

use std::collections::HashMap;

use ktau_common::id::Handle;
use ktau_core::format::trace::{Block, Record, Records};
use ktau_core::model::profile::{Function, Place};
use ktau_core::text;

use super::recent::{Event, What};
use crate::aggregate::names::Names;

struct Segment {
    handle: Handle,
    /// The function and the start of each open call. These times count from the start of the run.
    open: Vec<(u32, u64)>,
    boundary_ns: u64,
}

#[derive(Default)]
pub struct Calls {
    /// By the trace's numbers.
    pub functions: Vec<String>,
    /// Of the threads that may still begin a segment.
    pub handles: HashMap<Place, Handle>,
    segments: HashMap<u64, Segment>,
}

impl Calls {
    /// Hands over each call that ends. `started_ns` is the start of the run on the kernel's clock.
    pub fn take(
        &mut self,
        block: Block,
        started_ns: u64,
        names: &mut Names,
        mut ended: impl FnMut(Event, &str),
    ) {
        let mut end =
            |functions: &[String], handle, (function, start_ns): (u32, u64), end_ns: u64| {
                let [start_ns, end_ns] =
                    [start_ns, end_ns.max(start_ns)].map(|ns| ns.saturating_add(started_ns));
                if let Some(name) = functions.get(function as usize) {
                    ended(Event { handle, what: What::Call(function), start_ns, end_ns }, name);
                }
            };
        match block {
            Block::Function(number, site) if number as usize == self.functions.len() => {
                let (name, file) = (text::from_bytes(&site.name), text::from_bytes(&site.file));
                let mut function = [Function { name, file, ..Function::default() }];
                names.code.name_functions(&mut function);
                self.functions.extend(function.map(|function| function.name));
            }
            Block::Segment(id, place, None) => {
                let new = |&handle| (id, Segment { handle, open: Vec::new(), boundary_ns: 0 });
                self.segments.extend(self.handles.get(&place).map(new));
            }
            Block::Segment(id, _, Some(times)) => {
                let Some(Segment { handle, open, .. }) = self.segments.remove(&id) else { return };
                let end_ns = times.since_ns + times.wall_ns + times.own_ns;
                open.into_iter().rev().for_each(|call| end(&self.functions, handle, call, end_ns));
            }
            Block::Records(id, bytes) => {
                let Some(segment) = self.segments.get_mut(&id) else { return };
                for record in Records::new(bytes) {
                    if let Some(call) = segment.follow(record) {
                        end(&self.functions, segment.handle, call, segment.boundary_ns);
                    }
                }
            }
            _ => {}
        }
    }

    /// The calls that are open, as if they ended at `end_ns`.
    pub fn open(&self, started_ns: u64, end_ns: u64) -> impl Iterator<Item = Event> {
        self.segments.values().flat_map(move |&Segment { handle, ref open, .. }| {
            open.iter().map(move |&(function, start_ns)| Event {
                handle,
                what: What::Call(function),
                start_ns: start_ns.saturating_add(started_ns),
                end_ns,
            })
        })
    }
}

impl Segment {
    /// Returns the call that the record ends, if any.
    fn follow(&mut self, record: Record) -> Option<(u32, u64)> {
        match record {
            Record::Enter(function, at_ns) => {
                self.boundary_ns = at_ns.unwrap_or(self.boundary_ns);
                self.open.push((function, self.boundary_ns));
            }
            Record::Leave(_, at_ns) | Record::Unwind(_, at_ns) => {
                self.boundary_ns = at_ns.unwrap_or(self.boundary_ns);
                return self.open.pop();
            }
            Record::LeaveOuter { inner, .. } => {
                let depth = self.open.len().checked_sub(inner as usize + 1)?;
                return Some(self.open.remove(depth));
            }
            Record::Tick(at_ns) | Record::OwnWorkEnds(at_ns) => self.boundary_ns = at_ns,
            Record::OwnWork | Record::Control(_) | Record::KernelSpan(_) | Record::Sum(..) => {}
        }
        None
    }
}
