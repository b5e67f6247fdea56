//! Turns the files that TAU wrote for one thread into a [`Profile`].
//!
//! The wall-clock metric becomes wall time, and every other metric a counter. TAU's flat rows are
//! always right, but its call paths may be cut to their innermost frames. So the tree that the
//! paths give is kept only if it adds up to the flat rows.

use std::collections::HashMap;

use ktau_core::format::tau::PEAK_RSS_ATTRIBUTE;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{Cause, Event};
use ktau_core::model::profile::{CallTree, Function, Profile, Run, Thread};
use ktau_core::model::tree::{ROOT_NAME, TreeBuilder};
use ktau_core::{Key, Kind};

use super::tau_file::TauFile;

/// The key in [`Thread::metadata`] under which a loaded thread has its host.
pub(super) const HOST_KEY: &str = "Hostname";
const PEAK_RSS_EVENT: &str = "Peak Memory Usage Resident Set Size (VmHWM) (KB)";
const WALL_METRICS: [&str; 4] = ["TIME", "GET_TIME_OF_DAY", "P_WALL_CLOCK_TIME", "LINUX_TIMERS"];
/// What rounding in the file may make a total differ by.
const TOLERANCE_NS: u64 = 2000;

/// A row over all metrics.
#[derive(Default)]
struct Entry<'a> {
    frames: &'a [String],
    calls: u64,
    subcalls: u64,
    own: Cost,
    total: Cost,
}

/// `files` has one file for each metric.
pub fn profile_of_tau_files([node, context, thread]: [u32; 3], files: &[TauFile]) -> Profile {
    let mut profile = Profile::default();
    let position =
        |name: &str| files.iter().position(|file| file.metric.eq_ignore_ascii_case(name));
    let timed = || files.iter().position(|file| file.metric.to_uppercase().contains("TIME"));
    let wall = WALL_METRICS.into_iter().find_map(position).or_else(timed);
    let Some(main) = files.get(wall.unwrap_or(0)) else { return profile };
    if wall.is_none() {
        profile
            .warnings
            .push("TAU measured no time here, so only the counters mean anything".into());
    }

    let entries = entries(files, wall, &mut profile);
    let has_paths = entries.iter().any(|entry| entry.frames.len() > 1);
    let tree = has_paths.then(|| tree_of_paths(&entries)).flatten().unwrap_or_else(|| {
        profile.warnings.push(format!(
            "TAU recorded {} call paths, so callers are unknown and the tree is flat; \
             TAU_CALLPATH=1 with a large TAU_CALLPATH_DEPTH records them",
            if has_paths { "incomplete" } else { "no" }
        ));
        flat_tree(&entries)
    });

    let is_by_ktau = main.metadata.contains_key("ktau Version");
    if !is_by_ktau && tree.functions.iter().any(|function| repeats_time(&function.name)) {
        let warning = "TAU's samples and parameters repeat time that its timers have too, so totals \
            and shares count that time more than once";
        profile.warnings.push(warning.into());
    }

    let text = |key: &str| main.metadata.get(key).cloned().unwrap_or_default();
    let id = |key: &str| text(key).parse().unwrap_or(0);
    profile.run = Run {
        host: text(HOST_KEY),
        kernel_release: text("OS Release"),
        command: text("Command Line").split_whitespace().map(str::to_owned).collect(),
        started_unix_ns: text("Starting Timestamp")
            .parse()
            .map_or(0, |us: u64| us.saturating_mul(1000)),
        duration_ns: tree.total().wall_ns(),
        finished: true,
        ..profile.run
    };
    let footprint = main.user_events.iter().find(|event| event.name == PEAK_RSS_EVENT);
    let footprint = footprint.map(|event| (event.max * 1024.0) as u64);
    profile.threads.push(Thread {
        peak_rss_bytes: text(PEAK_RSS_ATTRIBUTE).parse().ok().or(footprint),
        node,
        context,
        thread,
        pid: id("pid"),
        tid: id("tid"),
        name: text("Thread Name"),
        affinity: text("CPUs Allowed List"),
        metadata: main.metadata.clone(),
        user_events: main.user_events.clone(),
        tree,
        ..Thread::default()
    });
    profile
}

fn repeats_time(name: &str) -> bool {
    name.starts_with("[CONTEXT] ") || name.starts_with("[SAMPLE] ") || name.ends_with("> ]")
}

/// The rows in the order of the files. Repeated names add up, as in pprof.
fn entries<'a>(files: &'a [TauFile], wall: Option<usize>, profile: &mut Profile) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry<'_>> = Vec::new();
    // Each entry's index, and the file that its calls come from.
    let mut known: HashMap<&[String], (usize, usize)> = HashMap::new();
    let others = (0..files.len()).filter(|&index| Some(index) != wall);
    for index in wall.into_iter().chain(others) {
        let file = &files[index];
        let counter = Event::new(Key::new(Kind::Counter, 0), &file.metric, Cause::Unnamed)
            .filter(|_| Some(index) != wall)
            .map(|event| profile.events.intern(event));
        profile.run.counters.extend(counter.map(|_| file.metric.clone()));
        let add = |cost: &mut Cost, value: f64| match counter {
            Some(id) => {
                cost.add_event(id, Amount { calls: value.round() as u64, ..Amount::default() })
            }
            None => *cost += &Cost::of_user_ns((value * 1000.0).round() as u64),
        };
        for row in &file.rows {
            let (place, counting_file) = *known.entry(&row.frames).or_insert_with(|| {
                entries.push(Entry { frames: &row.frames, ..Entry::default() });
                (entries.len() - 1, index)
            });
            let entry = &mut entries[place];
            if counting_file == index {
                entry.calls = entry.calls.saturating_add(row.calls);
                entry.subcalls = entry.subcalls.saturating_add(row.subcalls);
            }
            add(&mut entry.own, row.exclusive);
            add(&mut entry.total, row.inclusive);
        }
    }
    entries
}

/// Reads `name [{file} {line,col}-{line,col}] [THROTTLED]`.
fn function(label: &str) -> Function {
    let unmarked = label.strip_suffix("[THROTTLED]").map(str::trim_end);
    let (label, throttled) = (unmarked.unwrap_or(label), unmarked.is_some());
    let located = || {
        let (name, place) = label.strip_suffix("}]")?.rsplit_once(" [{")?;
        let (file, position) = place.split_once("} {")?;
        Some((name.trim_end(), file, position.split([',', '}']).next()?.parse().ok()?))
    };
    let (name, file, line) = located().unwrap_or((label, "", 0));
    Function { name: name.into(), file: file.into(), line, throttled, ..Function::default() }
}

/// A builder with the root's cost and a function for each flat row, and their indices by label.
fn functions<'a>(entries: &[Entry<'a>]) -> (TreeBuilder, HashMap<&'a str, u32>) {
    let mut builder = TreeBuilder::default();
    let mut indices = HashMap::from([(ROOT_NAME, 0)]);
    let mut listed = Vec::new();
    let mut namesakes: HashMap<String, usize> = HashMap::new();
    for entry in entries {
        match entry.frames {
            [label] if label == ROOT_NAME => builder.node_mut(0).own += &entry.own,
            [label] => {
                let (_, function) = listed.push_mut((label.as_str(), function(label)));
                *namesakes.entry(function.name.clone()).or_default() += 1;
            }
            _ => {}
        }
    }
    for (order, (label, function)) in listed.into_iter().enumerate() {
        let separate = namesakes[&function.name] > 1;
        // TAU lists functions in the order of their first call, and keeps no time for it.
        let function = Function { separate, first_call_ns: order as u64, ..function };
        indices.insert(label, builder.function(&function));
    }
    (builder, indices)
}

fn flat_entries<'a>(entries: &'a [Entry<'a>]) -> impl Iterator<Item = (&'a str, &'a Entry<'a>)> {
    entries.iter().filter_map(|entry| match entry.frames {
        [label] if label != ROOT_NAME => Some((label.as_str(), entry)),
        _ => None,
    })
}

fn add_calls(builder: &mut TreeBuilder, parent: u32, function: u32, entry: &Entry<'_>) -> u32 {
    let index = builder.child(parent, function);
    let node = builder.node_mut(index);
    node.calls = node.calls.saturating_add(entry.calls);
    node.own += &entry.own;
    index
}

fn flat_tree(entries: &[Entry<'_>]) -> CallTree {
    let (mut builder, indices) = functions(entries);
    for (label, entry) in flat_entries(entries) {
        add_calls(&mut builder, 0, indices[label], entry);
    }
    let mut tree = builder.finish();
    for (label, entry) in flat_entries(entries) {
        let hidden_callees = Some((entry.subcalls, entry.total.without(&entry.own)));
        let callees = Function { hidden_callees, first_call_ns: u64::MAX, ..Function::default() };
        let function = &mut tree.functions[indices[label] as usize];
        function.merge_figures(&Function { line: function.line, ..callees });
    }
    tree
}

fn tree_of_paths(entries: &[Entry<'_>]) -> Option<CallTree> {
    let (mut builder, indices) = functions(entries);
    // The first row is the outermost function, whether or not it is TAU's own root.
    let top = entries.first().filter(|entry| entry.frames.len() == 1)?;
    let top_node = match indices[top.frames[0].as_str()] {
        0 => 0,
        function => add_calls(&mut builder, 0, function, top),
    };
    let mut nodes: HashMap<&[String], u32> = HashMap::from([(top.frames, top_node)]);
    let mut paths: Vec<_> = entries.iter().filter(|entry| entry.frames.len() > 1).collect();
    paths.sort_by_key(|entry| entry.frames.len());
    for entry in paths {
        let (leaf, callers) = entry.frames.split_last()?;
        let function = *indices.get(leaf.as_str()).filter(|&&function| function != 0)?;
        let node = add_calls(&mut builder, *nodes.get(callers)?, function, entry);
        nodes.insert(entry.frames, node);
        // At the depth limit, this is how the rows of its callees begin.
        nodes.entry(&entry.frames[1..]).or_insert(node);
    }
    let tree = builder.finish();
    let rows = tree.flat();
    let agrees = |(label, entry): (&str, &Entry<'_>)| {
        let row = &rows[indices[label] as usize];
        let close = |a: &Cost, b: &Cost| a.wall_ns().abs_diff(b.wall_ns()) <= TOLERANCE_NS;
        row.calls == entry.calls && close(&row.own, &entry.own) && close(&row.total, &entry.total)
    };
    flat_entries(entries).all(agrees).then_some(tree)
}
