//! The call tree as stacks that end in kernel frames, for flame graphs and pprof.

use ktau_core::cost::Cost;
use ktau_core::profile::{CallTree, Profile};
use ktau_core::text::printable;
use ktau_core::tree::Step;

use crate::names::function_label;

/// A stack is written out whole, so output would grow with the square of a recursion's depth.
/// The cost of deeper frames goes to one frame of this name.
const DEEPEST_STACK: usize = 512;
const DEEPER: &str = "[deeper frames]";
/// The flame graph tools' mark for a kernel frame.
const KERNEL_MARK: &str = "_[k]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// What was spent with exactly one stack.
#[derive(Clone, Copy)]
pub(super) enum Spent<'a> {
    /// Calls, and the cost of which only user time and counters belong here.
    User(u64, &'a Cost),
    /// Calls and exclusive time.
    Kernel(u64, u64),
}

/// Hands over each stack, outermost frame first. `intern` turns a frame into what stacks hold.
pub(super) fn for_each<F: Clone, E>(
    profile: &Profile,
    tree: &CallTree,
    mut intern: impl FnMut(Frame) -> F,
    mut visit: impl FnMut(&[F], Spent<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let bare = |name: String| Frame { name, ..Frame::default() };
    let functions = tree.functions.iter().enumerate().map(|(index, function)| {
        let label = if index == 0 { "all".to_owned() } else { function_label(function) };
        let name = match label.strip_suffix(KERNEL_MARK) {
            Some(start) => format!("{start}\\x5f[k]"),
            None if label.is_empty() => "\\x".to_owned(),
            None => label,
        };
        intern(Frame { name, file: printable(&function.file), line: function.line })
    });
    let functions: Vec<F> = functions.collect();

    let (mut stack, mut depth, mut deeper) = (Vec::new(), 0, (0_u64, Cost::default()));
    for step in tree.walk() {
        let (calls, cost) = match step {
            Step::Enter(index) => {
                let node = &tree.nodes[index];
                depth += 1;
                if depth > DEEPEST_STACK {
                    deeper.0 = deeper.0.saturating_add(node.calls);
                    deeper.1 += &node.own;
                    continue;
                }
                stack.push(functions[node.function as usize].clone());
                (if index == 0 { 0 } else { node.calls }, node.own.clone())
            }
            Step::Leave(_) => {
                depth -= 1;
                if depth != DEEPEST_STACK {
                    stack.truncate(depth);
                    continue;
                }
                stack.push(intern(bare(DEEPER.to_owned())));
                std::mem::take(&mut deeper)
            }
        };
        visit(&stack, Spent::User(calls, &cost))?;
        for routine in cost.routines(&profile.events) {
            let names = [routine.group.name(), &printable(&routine.name)];
            stack.extend(names.map(|name| intern(bare(format!("{name}{KERNEL_MARK}")))));
            visit(&stack, Spent::Kernel(routine.amount.calls, routine.amount.exclusive_ns))?;
            stack.truncate(stack.len() - 2);
        }
        stack.truncate(depth);
    }
    Ok(())
}
