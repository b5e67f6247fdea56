//! The call tree as stacks that end in kernel frames, for flame graphs and pprof.

use ktau_core::model::cost::{Cost, Routine};
use ktau_core::model::profile::{CallTree, Profile};
use ktau_core::model::tree::Step;
use ktau_core::text::printable;

use crate::names::function_label;

/// A stack is written out whole, so output would grow with the square of a recursion's depth.
/// The cost of deeper frames goes to one frame of this name.
const DEEPEST_STACK: usize = 512;
const DEEPER: &str = "[deeper frames]";
/// The frame of the samples that were taken in the kernel.
const SAMPLED_KERNEL: &str = "[kernel, sampled]";
/// The flame graph tools' mark for a kernel frame.
const KERNEL_MARK: &str = "_[k]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub object: String,
}

/// What was spent with exactly one stack.
#[derive(Clone, Copy)]
pub(super) enum Spent<'a> {
    /// Calls, and the cost of which only user time and counters belong here.
    User(u64, &'a Cost),
    Kernel(&'a Routine),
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
        intern(Frame {
            name,
            file: printable(&function.file),
            line: function.line,
            object: printable(&function.object),
        })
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
        let mut in_kernel = Cost::of_user_ns(cost.sampled_kernel_ns());
        in_kernel.samples = cost.kernel_samples;
        visit(&stack, Spent::User(calls, &cost.without(&in_kernel)))?;
        if in_kernel.samples > 0 {
            stack.push(intern(bare(format!("{SAMPLED_KERNEL}{KERNEL_MARK}"))));
            visit(&stack, Spent::User(0, &in_kernel))?;
            stack.pop();
        }
        for routine in cost.routines(&profile.events) {
            let names = [routine.group.name(), &printable(&routine.name)];
            stack.extend(names.map(|name| intern(bare(format!("{name}{KERNEL_MARK}")))));
            visit(&stack, Spent::Kernel(&routine))?;
            stack.truncate(stack.len() - 2);
        }
        stack.truncate(depth);
    }
    Ok(())
}
