//! The rows of one thread's files.

use std::fmt::{self, Write as _};
use std::io;

use super::fold::{FILE_BYTES_LIMIT, SEPARATOR, STACKS_BYTES_LIMIT, fold};
use super::metadata;
use super::names::{self, Names};
use super::sheet::{Content, Measure, Sheet, word};
use crate::Group;
use crate::model::cost::{Amount, Cost};
use crate::model::profile::{Profile, Thread, UserEvent};
use crate::model::tree::{CallTree, FlatRow, Step};

pub(crate) struct ThreadTables<'a> {
    profile: &'a Profile,
    all_names: &'a Names<'a>,
    thread: &'a Thread,
    names: Vec<&'a str>,
    flat: Vec<FlatRow>,
    paths: CallTree,
    path_totals: Vec<Cost>,
    attributes: String,
}

/// Calls, subcalls, and the exclusive and inclusive value.
#[derive(Clone, Copy)]
struct Figures(u64, u64, u64, u64);

impl Figures {
    fn of_amount(amount: Amount) -> Self {
        Self(amount.calls, 0, amount.exclusive_ns, amount.time_ns)
    }
}

/// The rows so far, which have to be counted before the file can begin.
struct Rows {
    text: String,
    count: usize,
    in_microseconds: bool,
}

impl Rows {
    fn push(&mut self, name: fmt::Arguments<'_>, figures: Figures, groups: fmt::Arguments<'_>) {
        let Figures(calls, subcalls, exclusive, inclusive) = figures;
        // pprof hides a row without calls, whatever time it has.
        let calls = calls.max(u64::from(inclusive > 0));
        let _ = write!(self.text, "\"{name}\" {calls} {subcalls}");
        self.value(exclusive);
        self.value(inclusive);
        let _ = writeln!(self.text, " 0 GROUP=\"{groups}\"");
        self.count += 1;
    }

    fn value(&mut self, value: u64) {
        let _ = match (value / 1000, value % 1000) {
            _ if !self.in_microseconds => write!(self.text, " {value}"),
            // Hatchet takes only integers in the first row.
            (micros, nanos) if nanos == 0 || self.count == 0 => {
                write!(self.text, " {}", micros + u64::from(nanos >= 500))
            }
            (micros, nanos) => write!(self.text, " {micros}.{nanos:03}"),
        };
    }
}

impl<'a> ThreadTables<'a> {
    pub(super) fn new(
        profile: &'a Profile,
        all_names: &'a Names<'a>,
        thread: &'a Thread,
        depth_limit: usize,
    ) -> Self {
        let tree = thread.shown_tree();
        let names = all_names.functions(&tree.functions);
        let has_stacks = thread.shown_stacks().is_some();
        let bytes_limit = if has_stacks { STACKS_BYTES_LIMIT } else { FILE_BYTES_LIMIT };
        let folded = fold(tree, &names, depth_limit, bytes_limit);
        Self {
            profile,
            all_names,
            thread,
            names,
            flat: tree.flat(),
            path_totals: folded.tree.node_totals(),
            paths: folded.tree,
            attributes: metadata::attributes(profile, thread, folded.paths_folded),
        }
    }

    pub fn write(&self, sheet: &Sheet, out: &mut dyn io::Write) -> io::Result<()> {
        let mut rows = Rows { text: String::new(), count: 0, in_microseconds: true };
        let mut events = self.thread.user_events.clone();
        match &sheet.content {
            Content::Plain(measure) => {
                rows.in_microseconds = measure.is_time();
                self.function_rows(&mut rows, measure, false);
            }
            Content::Merged => self.function_rows(&mut rows, &Measure::Wall, true),
            Content::Classic => {
                self.classic_rows(&mut rows);
                events.extend(self.counters_as_events());
            }
        }
        writeln!(out, "{} templated_functions_MULTI_{}", rows.count, sheet.metric)?;
        // Hatchet takes the first value for the metric's name.
        let metric = metadata::attribute("Metric Name", &sheet.metric);
        let legend = "# Name Calls Subrs Excl Incl ProfileCalls #";
        writeln!(out, "{legend} <metadata>{metric}{}</metadata>", self.attributes)?;
        writeln!(out, "{}0 aggregates", rows.text)?;
        write_user_events(&events, matches!(sheet.content, Content::Classic), out)
    }

    fn tau_groups(&self, function: usize) -> &'static str {
        match &self.thread.shown_tree().functions[function] {
            _ if function == 0 => "TAU_DEFAULT",
            function if function.is_frame() => "TAU_USER|KTAU_SAMPLED",
            function if function.throttled => "TAU_USER|TAU_DISABLE",
            _ => "TAU_USER",
        }
    }

    /// The functions that ran, the root first.
    fn called(&self) -> impl Iterator<Item = (usize, &FlatRow)> {
        let rows = self.flat.iter().enumerate();
        rows.filter(|&(index, row)| index == 0 || row.calls > 0 || row.total.wall_ns() > 0)
    }

    /// Flat rows, then call paths. With `leaves`, the kernel's time moves out of the functions.
    fn function_rows(&self, rows: &mut Rows, measure: &Measure, leaves: bool) {
        let events = &self.profile.events;
        let figures = |calls, subcalls, own: &Cost, total: &Cost| {
            let exclusive = if leaves { own.user_ns } else { measure.of(own, events) };
            Figures(calls, subcalls, exclusive, measure.of(total, events))
        };
        for (function, row) in self.called() {
            rows.push(
                format_args!("{}", self.names[function]),
                figures(row.calls, row.subcalls, &row.own, &row.total),
                format_args!("{}", self.tau_groups(function)),
            );
        }
        if leaves {
            self.kernel_rows(rows, "", "", &self.flat[0].total);
        }

        let mut subcalls = vec![0_u64; self.paths.nodes.len()];
        for node in self.paths.nodes.iter().skip(1) {
            let sum = &mut subcalls[node.parent as usize];
            *sum = sum.saturating_add(node.calls);
        }
        // The callers of the current node, each followed by the separator.
        let mut callers = String::new();
        for step in self.paths.walk() {
            let (Step::Enter(index) | Step::Leave(index)) = step;
            let node = &self.paths.nodes[index];
            let name = self.names[node.function as usize];
            if let Step::Leave(_) = step {
                callers.truncate(callers.len() - name.len() - SEPARATOR.len());
                continue;
            }
            if index != 0 {
                rows.push(
                    format_args!("{callers}{name}"),
                    figures(node.calls, subcalls[index], &node.own, &self.path_totals[index]),
                    format_args!("TAU_CALLPATH|{}", self.tau_groups(node.function as usize)),
                );
            }
            callers.extend([name, SEPARATOR]);
            if leaves {
                self.kernel_rows(rows, &callers, "TAU_CALLPATH|", &node.own);
            }
        }
    }

    /// A row for each group in `cost`, and below it one for each routine. Both show exclusive
    /// time, so that each instant is in one leaf and children add up to their parent.
    fn kernel_rows(&self, rows: &mut Rows, callers: &str, path_group: &str, cost: &Cost) {
        let (events, names) = (&self.profile.events, self.all_names);
        let groups = cost.groups(events);
        for routines in cost.routines(events).chunk_by(|a, b| a.group == b.group) {
            let group = routines[0].group;
            let tau_groups = format_args!("{path_group}TAU_KERNEL_MERGE|KTAU_{}", group.name());
            let mut below = Amount::default();
            for routine in routines {
                below += routine.amount;
            }
            let figures = Figures(groups[group].calls, below.calls, 0, below.exclusive_ns);
            let path = format!("{callers}{}", names.group(group));
            rows.push(format_args!("{path}"), figures, tau_groups);
            let callers = if callers.is_empty() { String::new() } else { path + SEPARATOR };
            for routine in routines {
                let Amount { calls, exclusive_ns, .. } = routine.amount;
                let name = format_args!("{callers}{}", names.routine(group, &routine.name));
                rows.push(name, Figures(calls, 0, exclusive_ns, exclusive_ns), tau_groups);
            }
        }
    }

    /// The thread's groups, each function with its own groups, and the routines.
    fn classic_rows(&self, rows: &mut Rows) {
        const MERGE_GROUPS: &str = "KERNEL_GROUPS|TAU_KERNEL_MERGE";
        let (profile, names) = (self.profile, self.all_names);
        let group_rows = |rows: &mut Rows, callers: &str, cost: &Cost, tau_groups: &str| {
            let groups = cost.groups(&profile.events);
            let ordered = [Group::Kernel].into_iter().chain(Group::PARTS);
            for group in ordered.filter(|&group| profile.run.measured.contains(group)) {
                let name = format_args!("{callers}{}", names.group(group));
                rows.push(name, Figures::of_amount(groups[group]), format_args!("{tau_groups}"));
            }
        };
        group_rows(rows, "", &self.flat[0].total, MERGE_GROUPS);
        for (function, row) in self.called() {
            let (name, tau_groups) = (self.names[function], self.tau_groups(function));
            let figures = Figures(row.calls, row.subcalls, row.own.user_ns, row.total.wall_ns());
            rows.push(format_args!("{name}"), figures, format_args!("{tau_groups}"));
            // KTAU ends the line with the time that it took out of the function.
            rows.text.pop();
            rows.value(row.own.kernel_ns());
            rows.text.push('\n');
            let tau_groups = format!("{tau_groups}|{MERGE_GROUPS}|{}", word(name));
            group_rows(rows, &format!("{name}{SEPARATOR}"), &row.own, &tau_groups);
        }
        for routine in self.flat[0].total.routines(&profile.events) {
            let classic_group = match routine.group {
                Group::Sched => "SCHEDULE",
                Group::Except => "EXCEPTION",
                Group::Socket => "SOCK",
                Group::Signal => "DEFAULT",
                other => other.name(),
            };
            rows.push(
                format_args!("{}", names.routine(routine.group, &routine.name)),
                Figures::of_amount(routine.amount),
                format_args!("TAU_KERNEL_MERGE|KTAU_{classic_group}"),
            );
        }
    }

    fn counters_as_events(&self) -> impl Iterator<Item = UserEvent> {
        let counters = self.flat[0].total.counters(&self.profile.events);
        counters.map(|(name, value)| UserEvent::of_value(format!("Event_{name}()"), value as f64))
    }
}

/// Hatchet fails on the `=>` of a context event, so only the files that it cannot read keep that.
fn write_user_events(
    events: &[UserEvent],
    keeps_arrows: bool,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let events: Vec<_> = events.iter().filter(|event| event.count > 0).collect();
    if !events.is_empty() {
        writeln!(out, "{} userevents\n# eventname numevents max min mean sumsqr", events.len())?;
    }
    for event in events {
        let name = match keeps_arrows {
            true => names::escape(&event.name).replace(" =\\x3e ", " => "),
            false => names::escape(&event.name.replace(" => ", " -> ")),
        };
        write!(out, "\"{name}\" {}", event.count)?;
        for value in [event.max, event.min, event.mean(), event.sum_of_squares] {
            // Java does not read Rust's `inf`.
            let value = value.clamp(f64::MIN, f64::MAX);
            if value == 0.0 || (1e-4..1e16).contains(&value.abs()) {
                write!(out, " {value}")?;
            } else {
                write!(out, " {value:E}")?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
