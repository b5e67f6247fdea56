//! How functions, threads and culprits are named to a reader.

use ktau_core::profile::{CallTree, Function, FunctionKind, Role, Thread};
use ktau_core::text::printable;
use ktau_core::units::count;

pub fn kind_name(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Function => "function",
        FunctionKind::Marker => "marker",
        FunctionKind::Wrapper => "wrapper",
        FunctionKind::General => "general",
    }
}

/// The name, with the call site if that is what sets the function apart. Safe on a terminal.
pub fn function_label(function: &Function) -> String {
    match function {
        Function { separate: true, name, file, line, .. } => {
            printable(&format!("{name} ({file}:{line})"))
        }
        Function { name, .. } => printable(name),
    }
}

/// The name of a function's row. The root's own cost is whatever lay in no function.
pub fn row_label(tree: &CallTree, function: usize) -> String {
    match function {
        0 => "(outside functions)".to_owned(),
        _ => function_label(&tree.functions[function]),
    }
}

/// Such as `0.0.1 worker (pid 7, tid 9)`. Safe on a terminal.
pub fn thread_label(thread: &Thread) -> String {
    let Thread { node, context, thread: index, pid, tid, .. } = thread;
    let mut details = match thread.role {
        Role::Overflow(threads) => format!("the sum of {} threads", count(threads)),
        _ if pid == tid => format!("pid {pid}"),
        _ => format!("pid {pid}, tid {tid}"),
    };
    match thread.inner_ids {
        Some((pid, tid)) if pid == tid => details += &format!("; inner pid {pid}"),
        Some((pid, tid)) => details += &format!("; inner pid {pid}, tid {tid}"),
        None => {}
    }
    if thread.role == Role::KernelWorker {
        details += "; kernel worker";
    }
    if thread.partial {
        details += "; partial";
    }
    let named = format!("{node}.{context}.{index} {}", printable(&thread.name));
    format!("{} ({details})", named.trim_end())
}
