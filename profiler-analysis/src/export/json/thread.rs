//! A thread, with its call paths and its stacks.

use ktau_core::model::profile::{CallTree, Profile, Role, Thread};
use ktau_core::model::stacks::Stacks;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::cost::CostJson;
use super::function::{FrameJson, FunctionJson, kernel_samples};
use super::mpi;
use super::value::{Lazy, entries, losses_json};
use super::waits;
use crate::load;

#[derive(Clone, Copy)]
pub(super) struct ThreadJson<'a> {
    pub part: &'a Profile,
    pub thread: &'a Thread,
    pub with_paths: bool,
}

impl Serialize for ThreadJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { part, thread, with_paths } = *self;
        let tree = &thread.tree;
        let waited = thread.waits.as_ref();
        let (flat, depths) = (tree.flat(), tree.depths());
        let stacks = thread.stacks.as_ref().map(|stacks| StacksJson { part, stacks, with_paths });
        let (skipped, listed): (Vec<usize>, Vec<usize>) =
            (1..flat.len()).partition(|&index| flat[index].is_only_skipped(&tree.functions[index]));
        let skipped_functions = || {
            let functions = skipped.iter().map(|&index| &tree.functions[index]);
            functions.map(|it| json!({ "name": it.name, "skipped_calls": it.skipped_calls }))
        };
        let functions = || {
            let rows = listed.iter().map(|&index| (&tree.functions[index], &flat[index]));
            rows.map(|(function, row)| FunctionJson {
                part,
                tree,
                depths: &depths,
                function,
                row,
                waited,
            })
        };
        let (role, threads) = match thread.role {
            Role::Program => ("program", 1),
            Role::KernelWorker => ("kernel_worker", 1),
            Role::Overflow(threads) => ("overflow", threads),
        };
        let user_events = || {
            thread.user_events.iter().map(|event| {
                json!({ "name": event.name, "count": event.count, "min": event.min, "max": event.max,
                        "sum": event.sum, "mean": event.mean(), "deviation": event.deviation() })
            })
        };
        let labels = || {
            thread.labels.iter().map(|label| {
                json!({ "name": label.name, "calls": label.calls, "total": CostJson(part, &label.total) })
            })
        };
        let allocation_sites = || {
            thread.allocation_sites.iter().map(|site| {
                json!({ "file": site.file, "line": site.line, "count": site.count, "bytes": site.bytes })
            })
        };
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "node": thread.node,
            "context": thread.context,
            "thread": thread.thread,
            "rank": thread.rank,
            "host": load::host(thread),
            "pid": thread.pid,
            "tid": thread.tid,
            "inner_pid": thread.inner_ids.map(|ids| ids.0),
            "inner_tid": thread.inner_ids.map(|ids| ids.1),
            "parent_pid": thread.parent_pid,
            "name": thread.name,
            "command_line": thread.command_line,
            "cgroup": thread.cgroup,
            "affinity": thread.affinity,
            "role": role,
            "summed_threads": threads,
            "partial": thread.partial,
            "losses": losses_json(&thread.losses),
            "metadata": thread.metadata,
            "total": CostJson(part, &flat[0].total),
            "self": CostJson(part, &flat[0].own),
            "ktau_ns": thread.ktau_ns,
            "lifetime_ns": thread.lifetime_ns,
            "cpu_ns": thread.cpu_ns,
            "peak_rss_bytes": thread.peak_rss_bytes,
            "functions": Lazy(functions),
            "skipped_functions": Lazy(skipped_functions),
            "stacks": stacks,
            "waits": waited.map(|it| waits::waits(&it.rows)),
            "longest_waits": waited.map(|it| waits::singles(&it.longest)),
            "longest_syscalls": waited.map(|it| waits::singles(&it.longest_syscalls)),
            "errors": thread.errors.as_deref().map(waits::errors),
            "io": thread.io.as_deref().map(waits::io),
            "user_events": Lazy(user_events),
            "labels": Lazy(labels),
            "allocation_sites": Lazy(allocation_sites),
            "messages": thread.mpi.as_ref().map(mpi::messages),
            "message_sizes": thread.mpi.as_ref().map(mpi::sizes),
            "collectives": thread.mpi.as_ref().map(|it| mpi::collectives(part, it)),
        }
        if with_paths {
            entries! { map; "paths": PathsJson { part, tree, unlisted: &skipped } }
        }
        map.end()
    }
}

struct StacksJson<'a> {
    part: &'a Profile,
    stacks: &'a Stacks,
    with_paths: bool,
}

impl Serialize for StacksJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { part, stacks: Stacks { tree, unwinding }, with_paths } = *self;
        let flat = tree.flat();
        let functions = || {
            let rows = tree.functions.iter().zip(&flat).skip(1);
            rows.map(|(function, row)| FrameJson::new(part, function, row))
        };
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "whole": unwinding.whole_share(),
            "samples": flat[0].total.samples,
            "kernel_samples": kernel_samples(part, &flat[0].total),
            "self": CostJson(part, &flat[0].own),
            "functions": Lazy(functions),
        }
        if with_paths {
            entries! { map; "paths": PathsJson { part, tree, unlisted: &[] } }
        }
        map.end()
    }
}

struct PathsJson<'a> {
    part: &'a Profile,
    tree: &'a CallTree,
    /// The tree's functions that are not in the list beside the paths, ascending.
    unlisted: &'a [usize],
}

#[derive(serde::Serialize)]
struct PathJson<'a> {
    name: &'a str,
    /// Indices into the `functions` and `paths` beside it; the root is in neither.
    function: u32,
    parent: Option<u32>,
    #[serde(flatten)]
    counts: PathCounts,
    total: CostJson<'a>,
    #[serde(rename = "self")]
    own: CostJson<'a>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum PathCounts {
    Calls { calls: u64, open: bool },
    Samples { samples: u64 },
}

impl Serialize for PathsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { part, tree, unlisted } = *self;
        let totals = tree.node_totals();
        serializer.collect_seq(tree.nodes.iter().zip(&totals).skip(1).map(|(node, total)| {
            let function = &tree.functions[node.function as usize];
            let unlisted_before = unlisted.partition_point(|&index| index < node.function as usize);
            PathJson {
                name: &function.name,
                function: node.function.saturating_sub(1 + unlisted_before as u32),
                parent: node.parent.checked_sub(1),
                counts: match function.is_frame() {
                    true => PathCounts::Samples { samples: node.own.samples },
                    false => PathCounts::Calls { calls: node.calls, open: node.open },
                },
                total: CostJson(part, total),
                own: CostJson(part, &node.own),
            }
        }))
    }
}
