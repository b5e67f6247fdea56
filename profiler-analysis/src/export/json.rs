//! JSON, format 1. It is written a thread at a time, so that any job fits in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::cost::{Amount, Cost};
use ktau_core::event::{Cause, Event};
use ktau_core::histogram::{Histogram, bounds_of};
use ktau_core::profile::{Function, Profile, Role, SlowCall, Thread};
use ktau_core::tree::FlatRow;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::load;
use crate::names::kind_name;

pub(crate) const FORMAT: u32 = 1;

/// Writes the opening, then parts, then the end.
pub struct JsonWriter<W> {
    out: W,
    with_paths: bool,
    separator: &'static str,
}

impl<W: Write> JsonWriter<W> {
    /// Writes all of `overview` but its threads.
    pub fn begin(mut out: W, overview: &Profile, with_paths: bool) -> io::Result<Self> {
        let run = &overview.run;
        let measured = Group::ALL.into_iter().filter(|&group| run.measured.contains(group));
        let description = json!({
            "id": run.id,
            "host": run.host,
            "kernel_release": run.kernel_release,
            "command": run.command,
            "started_unix_ns": run.started_unix_ns,
            "duration_ns": run.duration_ns,
            "finished": run.finished,
            "measured": measured.map(Group::name).collect::<Vec<_>>(),
            "counters": run.counters,
            "slowest": run.slowest,
            "steal_ns": run.steal_ns,
            "calibration": run.calibration.map(|calibration| json!({
                "boundary_ps": calibration.boundary_ps,
                "trap_ps": calibration.trap_ps,
                "syscall_probes_ps": calibration.syscall_probes_ps,
                "fault_probes_ps": calibration.fault_probes_ps,
                "syscall_unseen_ps": calibration.syscall_unseen_ps,
                "fault_unseen_ps": calibration.fault_unseen_ps,
            })),
        });
        write!(out, "{{\"format\":{FORMAT}")?;
        let fields = [
            ("run", description),
            ("losses", json!(overview.losses)),
            ("warnings", json!(overview.warnings)),
        ];
        for (key, value) in fields {
            write!(out, ",\n\"{key}\":")?;
            write_value(&mut out, &value)?;
        }
        write!(out, ",\n\"threads\":[")?;
        Ok(Self { out, with_paths, separator: "\n" })
    }

    /// Writes the threads of `part`, with what that part measured.
    pub fn part(&mut self, part: &Profile) -> io::Result<()> {
        for thread in &part.threads {
            self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
            write_value(&mut self.out, &ThreadJson { part, thread, with_paths: self.with_paths })?;
        }
        Ok(())
    }

    pub fn end(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")
    }
}

/// Compact JSON in which no character can act on a terminal.
pub(crate) fn write_value(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    struct Inert;
    impl serde_json::ser::Formatter for Inert {
        fn write_string_fragment<W: Write + ?Sized>(
            &mut self,
            out: &mut W,
            text: &str,
        ) -> io::Result<()> {
            if text.bytes().all(|byte| byte < 0x7f) {
                return out.write_all(text.as_bytes());
            }
            text.chars().try_for_each(|character| match character.is_control() {
                true => write!(out, "\\u{:04x}", character as u32),
                false => write!(out, "{character}"),
            })
        }
    }
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))?)
}

/// Adds keys and values to a map that is being serialized.
macro_rules! entries {
    ($map:ident; $($key:literal: $value:expr),* $(,)?) => {
        $($map.serialize_entry($key, &$value)?;)*
    };
}

/// A list whose items are made as they are written.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(serde::Serialize)]
struct AmountJson {
    calls: u64,
    time_ns: u64,
    exclusive_ns: u64,
}

impl From<Amount> for AmountJson {
    fn from(Amount { calls, time_ns, exclusive_ns }: Amount) -> Self {
        Self { calls, time_ns, exclusive_ns }
    }
}

#[derive(serde::Serialize)]
struct RoutineJson<'a> {
    group: &'static str,
    name: &'a str,
    #[serde(flatten)]
    cause: Option<Value>,
    #[serde(flatten)]
    amount: AmountJson,
}

struct GroupsJson<'a>(CostJson<'a>);

impl Serialize for GroupsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let CostJson(part, cost) = self.0;
        let groups = cost.groups(&part.events);
        serializer.collect_map(Group::ALL.map(|group| {
            (
                group.name(),
                part.run.measured.contains(group).then(|| AmountJson::from(groups[group])),
            )
        }))
    }
}

/// A cost, and the profile that says what its events are and what was measured.
#[derive(Clone, Copy)]
pub(crate) struct CostJson<'a>(pub &'a Profile, pub &'a Cost);

impl Serialize for CostJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Profile { run, events, .. }, cost) = *self;
        let kernel_measured = run.measured.contains(Group::Kernel);
        let estimates = run.calibration.map(|calibration| calibration.estimate(cost, events));
        let routines = cost.routines(events);
        let routines = || {
            routines.iter().map(|routine| RoutineJson {
                group: routine.group.name(),
                name: &routine.name,
                cause: None,
                amount: routine.amount.into(),
            })
        };
        let causes = || cost.named(events).filter_map(|(event, amount)| cause(event, amount));
        let counters = run.counters.iter().map(String::as_str);
        let counters = counters.chain(cost.counters(events).map(|(name, _)| name));
        let counters: BTreeMap<_, _> =
            counters.map(|name| (name, cost.counter(events, name))).collect();
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "wall_ns": cost.wall_ns(),
            "user_ns": kernel_measured.then_some(cost.user_ns),
            "groups": GroupsJson(*self),
            "routines": Lazy(routines),
            "causes": Lazy(causes),
            "counters": counters,
            "estimated_overhead_ns": estimates.map(|estimates| estimates.overhead_ns),
            "estimated_unseen_kernel_ns":
                estimates.filter(|_| kernel_measured).map(|estimates| estimates.unseen_kernel_ns),
        }
        map.end()
    }
}

/// The part of a SCHED routine that has a known cause.
fn cause(event: &Event, amount: Amount) -> Option<RoutineJson<'_>> {
    let cause = match &event.cause {
        Cause::Unnamed => return None,
        Cause::Routine(routine) => json!({ "cause": "routine", "routine": routine }),
        Cause::Task { name, pid } => json!({
            "cause": "task",
            "task": (!name.is_empty()).then_some(name),
            "pid": (*pid != 0).then_some(pid),
        }),
        Cause::Idle => json!({ "cause": "idle" }),
        Cause::Throttled => json!({ "cause": "throttled" }),
    };
    let (group, name) = (Group::Sched.name(), &event.name);
    Some(RoutineJson { group, name, cause: Some(cause), amount: amount.into() })
}

#[derive(Clone, Copy)]
struct ThreadJson<'a> {
    part: &'a Profile,
    thread: &'a Thread,
    with_paths: bool,
}

#[derive(serde::Serialize)]
struct PathJson<'a> {
    name: &'a str,
    /// Indices into the thread's `functions` and `paths`; the root is in neither.
    function: u32,
    parent: Option<u32>,
    calls: u64,
    open: bool,
    total: CostJson<'a>,
    #[serde(rename = "self")]
    own: CostJson<'a>,
}

impl Serialize for ThreadJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { part, thread, with_paths } = *self;
        let tree = &thread.tree;
        let flat = tree.flat();
        let functions = || {
            let rows = tree.functions.iter().zip(&flat).skip(1);
            rows.map(|(function, row)| FunctionJson { owner: *self, function, row })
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
            "affinity": thread.affinity,
            "role": role,
            "summed_threads": threads,
            "partial": thread.partial,
            "losses": thread.losses,
            "metadata": thread.metadata,
            "total": CostJson(part, &flat[0].total),
            "self": CostJson(part, &flat[0].own),
            "ktau_ns": thread.ktau_ns,
            "functions": Lazy(functions),
            "user_events": Lazy(user_events),
            "labels": Lazy(labels),
            "allocation_sites": Lazy(allocation_sites),
        }
        if with_paths {
            let totals = tree.node_totals();
            let paths = || {
                tree.nodes.iter().zip(&totals).skip(1).map(|(node, total)| PathJson {
                    name: &tree.functions[node.function as usize].name,
                    function: node.function.saturating_sub(1),
                    parent: node.parent.checked_sub(1),
                    calls: node.calls,
                    open: node.open,
                    total: CostJson(part, total),
                    own: CostJson(part, &node.own),
                })
            };
            entries! { map; "paths": Lazy(paths) }
        }
        map.end()
    }
}

struct FunctionJson<'a> {
    owner: ThreadJson<'a>,
    function: &'a Function,
    row: &'a FlatRow,
}

#[derive(serde::Serialize)]
struct SlowCallJson<'a> {
    #[serde(flatten)]
    cost: CostJson<'a>,
    started_unix_ns: u64,
    path: Vec<&'a str>,
}

impl Serialize for FunctionJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { owner: ThreadJson { part, thread, .. }, function, row } = *self;
        let slow_call = |call| {
            let &SlowCall { started_unix_ns, node, ref cost } = call;
            let tree = &thread.tree;
            let name =
                |node: usize| tree.functions[tree.nodes[node].function as usize].name.as_str();
            let mut path: Vec<&str> = tree.path_up(node as usize).map(name).collect();
            path.reverse();
            SlowCallJson { cost: CostJson(part, cost), started_unix_ns, path }
        };
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "name": function.name,
            "file": (!function.file.is_empty()).then_some(&function.file),
            "line": (function.line != 0).then_some(function.line),
            "calls": row.calls,
            "subcalls": row.subcalls,
            "open": row.open,
            "total": CostJson(part, &row.total),
            "self": CostJson(part, &row.own),
            "slowest": Lazy(|| function.slowest.iter().map(slow_call)),
            "durations": durations(&function.durations),
            "kind": kind_name(function.kind),
            "labels": function.labels,
            "separate": function.separate,
            "probed": function.probed,
            "throttled": function.throttled,
            "errors": function.errors,
            "unwound": function.unwound,
            "polls": function.polls,
            "suspended_ns": function.suspended_ns,
            "first_call_ns": function.first_call_ns,
            "longest_gap_ns": function.longest_gap_ns,
        }
        map.end()
    }
}

fn durations(histogram: &Histogram) -> Option<Value> {
    let (min_ns, max_ns) = histogram.range_ns?;
    let buckets = histogram.buckets().iter().map(|&(bucket, count)| {
        let (low, high) = bounds_of(bucket.into());
        [low, high, count]
    });
    Some(json!({
        "count": histogram.count(),
        "min_ns": min_ns,
        "p50_ns": histogram.quantile_ns(0.5),
        "p90_ns": histogram.quantile_ns(0.9),
        "p99_ns": histogram.quantile_ns(0.99),
        "max_ns": max_ns,
        "buckets": buckets.collect::<Vec<_>>(),
    }))
}
