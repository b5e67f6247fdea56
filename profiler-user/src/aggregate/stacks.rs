//! Names a thread's stacks, and makes them add up to its total.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use ktau_core::Key;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{EventId, EventTable};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Thread;
use ktau_core::model::stacks::{Stacks, UNKNOWN_FRAME, Unwinding};
use ktau_core::model::tree::{Function, Origin, TreeBuilder};
use ktau_unwind::{Debuginfod, Frame, Name, PerfMap};

use super::names::Names;
use crate::model::stacks::RawStacks;

/// Code that the process generated, and that no perf map names.
const GENERATED_FRAME: &str = "[generated code]";
const NOT_UNWOUND: &str = "some threads' stacks could not be unwound in time, and all their costs \
    hang under [unknown]. Check whether a file system that their programs lie on hangs";

/// Under `serve` too the servers are the daemon's: a user cannot make it fetch from others.
pub static DEBUGINFOD: LazyLock<Debuginfod> = LazyLock::new(Debuginfod::from_environment);

/// Gives `thread` its stacks, and returns warnings.
pub fn add_to(thread: &mut Thread, raw: Option<RawStacks>, names: &mut Names) -> Vec<String> {
    let mut raw = raw.unwrap_or_else(|| RawStacks {
        lost: spans_in(&thread.tree.total(), names.table()),
        warnings: vec![NOT_UNWOUND.to_owned()],
        ..RawStacks::default()
    });
    if raw.is_paused || thread.tree.functions.len() > 1 && !raw.beside_functions {
        return Vec::new();
    }
    let mut tree = NamedTree::default();
    let unknown = tree.plain_child(0, UNKNOWN_FRAME);
    // For each path its node, and which of the three beginnings it has.
    let mut nodes =
        vec![(0, RawStacks::WHOLE), (unknown, RawStacks::CUT), (unknown, RawStacks::EMPTY)];
    for (parent, frame) in &raw.paths {
        let (parent, beginning) = nodes[*parent as usize];
        nodes.push((tree.descend(parent, frame, raw.perf_map.as_deref()), beginning));
    }

    let mut unwinding = Unwinding::default();
    let mut count = |beginning: u32, events: u64| {
        unwinding.all += if beginning == RawStacks::EMPTY { 0 } else { events };
        unwinding.whole += if beginning == RawStacks::WHOLE { events } else { 0 };
    };
    let total = thread.tree.total();
    let mut left: HashMap<EventId, Amount> = total.events().iter().copied().collect();
    // The total lacks the client's own work, and a running thread's may be a few spans behind. The
    // stacks with the fewest calls give way.
    raw.spans.sort_unstable_by_key(|&(path, key, it)| (std::cmp::Reverse(it.calls), path, key));
    for &(path, key, reading) in &raw.spans {
        let Some((event, amount)) = take(&mut left, names, key, reading.into()) else { continue };
        let (node, beginning) = nodes[path as usize];
        let own = &mut tree.builder.node_mut(node).own;
        own.add_event(event, amount);
        if key.is_outermost() {
            let overhead_ns = amount.calls.saturating_mul(raw.entry_ps) / 1000;
            own.hook_ns += overhead_ns;
            thread.tree.nodes[0].own.hook_ns += overhead_ns;
        }
        count(beginning, amount.calls);
    }
    for &(path, samples, is_in_kernel) in &raw.samples {
        let (node, beginning) = nodes[path as usize];
        let own = &mut tree.builder.node_mut(node).own;
        own.samples += samples;
        own.kernel_samples += if is_in_kernel { samples } else { 0 };
        count(beginning, samples);
    }
    let mut rest = Cost::default();
    left.into_iter().for_each(|(event, amount)| rest.add_event(event, amount));
    count(RawStacks::CUT, spans_in(&rest, names.table()));
    tree.builder.node_mut(unknown).own += &rest;

    let mut stacks = Stacks { tree: tree.builder.finish(), unwinding };
    if raw.samples.is_empty() {
        stacks.tree.nodes[unknown as usize].own.user_ns = total.user_ns;
    } else {
        stacks.share_out_user_time(total.user_ns);
    }
    stacks.drop_what_cost_nothing();
    thread.stacks = Some(stacks);
    let losses = [
        (Loss::StackEventsLost, raw.lost),
        (Loss::StacksFolded, raw.folded),
        (Loss::PythonFramesUnread, raw.unread),
    ];
    thread.losses.extend(losses.into_iter().filter(|&(_, count)| count > 0));
    raw.warnings.extend(DEBUGINFOD.warnings());
    raw.warnings
}

/// As much of `wanted` as is left of its event.
fn take(
    left: &mut HashMap<EventId, Amount>,
    names: &mut Names,
    key: Key,
    wanted: Amount,
) -> Option<(EventId, Amount)> {
    let event = names.of_kernel(key)?;
    let left = left.get_mut(&event)?;
    let taken = wanted.saturating_sub(wanted.saturating_sub(*left));
    *left = left.saturating_sub(taken);
    Some((event, taken))
}

fn spans_in(cost: &Cost, table: &EventTable) -> u64 {
    let spans = cost.named(table).filter(|(event, _)| event.kind != ktau_core::Kind::Counter);
    spans.map(|(_, amount)| amount.calls).sum()
}

#[derive(Default)]
struct NamedTree {
    builder: TreeBuilder,
    /// By the address of a name, which is kept so that no other takes that address.
    functions: HashMap<*const Name, (u32, Arc<Name>)>,
}

impl NamedTree {
    /// The node of a frame's innermost function.
    fn descend(&mut self, parent: u32, frame: &Frame, perf_map: Option<&PerfMap>) -> u32 {
        match frame {
            Frame::Native { object, address } => {
                let names = object.names(*address, &DEBUGINFOD);
                let origins =
                    [Origin::Frame].into_iter().chain(std::iter::repeat(Origin::InlinedFrame));
                names
                    .iter()
                    .zip(origins)
                    .fold(parent, |node, (it, origin)| self.child(node, it, origin))
            }
            // Many of an interpreter's functions share a name, so file and line tell them apart.
            Frame::Named(name) => {
                let function = self.function(name, Origin::Frame, !name.file.is_empty());
                self.builder.child(parent, function)
            }
            Frame::Generated(address) => match perf_map.and_then(|map| map.name(*address)) {
                Some(name) => self.child(parent, name, Origin::Frame),
                None => self.plain_child(parent, GENERATED_FRAME),
            },
        }
    }

    fn child(&mut self, parent: u32, name: &Arc<Name>, origin: Origin) -> u32 {
        let function = self.function(name, origin, false);
        self.builder.child(parent, function)
    }

    fn function(&mut self, name: &Arc<Name>, origin: Origin, separate: bool) -> u32 {
        let (function, _) = self.functions.entry(Arc::as_ptr(name)).or_insert_with(|| {
            let frame = Function::frame(&name.name, &name.object);
            let function =
                Function { file: name.file.clone(), line: name.line, origin, separate, ..frame };
            (self.builder.function(&function), Arc::clone(name))
        });
        *function
    }

    fn plain_child(&mut self, parent: u32, name: &str) -> u32 {
        let function = self.builder.function(&Function::frame(name, ""));
        self.builder.child(parent, function)
    }
}
