//! The few lines that a collector prints when a run ends.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::model::cost::Cost;
use crate::model::estimates::Estimates;
use crate::model::library_frames::Frames;
use crate::model::profile::Profile;
use crate::model::remainder::Remainder;
use crate::model::stacks::Unwinding;
use crate::text::printable;
use crate::units::{count, counted, duration, percent};
use crate::{Group, GroupSet};

/// The next step for a user whose profile has no function.
pub const HOW_TO_RECORD: &str = "use `ktaud --stacks`, count the calls of C, C++, Fortran or Rust with \
     `--instrument '*'` or `--probe`, run Python with `-m ktau`, or mark functions in the source";
const FUNCTIONS_SHOWN: usize = 8;
const WARNINGS_SHOWN: usize = 10;
const NAME_WIDTH: usize = 60;
/// The least overhead that a summary mentions, in percent.
const NOTABLE_OVERHEAD: u64 = 5;

/// A function over all threads.
#[derive(Default)]
struct Row {
    /// `None` for a frame of the stacks.
    calls: Option<u64>,
    own: Cost,
    throttled: bool,
}

/// The functions with the most time of their own, then losses and warnings. Ends in a newline.
pub fn render(profile: &Profile) -> String {
    let profile = &*profile.with_totals_checked();
    let (mut total, mut unwinding) = (Cost::default(), Unwinding::default());
    for thread in &profile.threads {
        total += &thread.tree.total();
        unwinding += thread.shown_stacks().map(|stacks| stacks.unwinding).unwrap_or_default();
    }
    let rows = rows(profile);
    let shown = &rows[..rows.len().min(FUNCTIONS_SHOWN)];

    let processes: HashSet<_> = profile.threads.iter().map(|t| (t.node, t.context)).collect();
    let mut text = format!(
        "{} in {}, {}
",
        counted(profile.threads.len() as u64, "thread"),
        counted(processes.len() as u64, "process"),
        duration(profile.run.duration_ns),
    );
    let calls =
        if shown.first().is_some_and(|(_, row)| row.calls.is_none()) { "" } else { "calls" };
    let remainder = Remainder::of(profile.run.measured);
    let (time, off_cpu) = match profile.run.measured.contains(Group::Sched) {
        true => ("on CPU", "off CPU"),
        false => ("self", ""),
    };
    let rest = if remainder == Remainder::Wall { "user" } else { remainder.name() };
    let header = format!("{calls:>11} {time:>9} {rest:>9} {:>7} {off_cpu:>8}", "kernel");
    let _ = writeln!(text, "{}", header.trim_end());
    for (name, Row { calls, own, throttled }) in shown {
        let name = format!("{name}{}", if *throttled { " [throttled]" } else { "" });
        text += &line(profile, &calls.map(count).unwrap_or_default(), own, &name);
    }
    if let Some(rest @ 1..) = rows.len().checked_sub(FUNCTIONS_SHOWN) {
        let _ = writeln!(text, "{:50}and {}", "", counted(rest as u64, "more function"));
    }
    text += &line(profile, "", &total, "(all threads)");
    if rows.is_empty() {
        let _ = writeln!(text, "thread totals only: for more, {}", how_to_record(profile));
    } else if shown.iter().any(|(_, row)| row.calls.is_none()) {
        let _ = writeln!(
            text,
            "from stacks, busiest first, with their library calls; ~ {} time is sampled",
            remainder.name()
        );
    }
    for line in
        unwinding.warning().into_iter().chain(overhead(profile, &total)).chain(caveats(profile))
    {
        let _ = writeln!(text, "{line}");
    }
    text
}

/// [`HOW_TO_RECORD`], unless the run has already been told that probes are not for it.
pub fn how_to_record(profile: &Profile) -> &'static str {
    match profile.warnings.iter().any(|warning| warning.contains("in a Go program")) {
        true => "use `ktaud --stacks`, which is the one way to see a Go program's functions",
        false => HOW_TO_RECORD,
    }
}

/// Counted functions by their time, then frames by their time on the CPU: most threads of a server
/// only sleep.
fn rows(profile: &Profile) -> Vec<(String, Row)> {
    let mut rows: HashMap<(String, bool), Row> = HashMap::new();
    for thread in &profile.threads {
        let tree = Frames::Program.of(thread);
        for node in tree.nodes.iter().skip(1) {
            let function = &tree.functions[node.function as usize];
            let name = match function.probed && function.separate {
                true => format!("{} ({})", function.name, function.file),
                false => function.name.clone(),
            };
            let row = rows.entry((name, function.is_frame())).or_default();
            if !function.is_frame() {
                row.calls = Some(row.calls.unwrap_or(0).saturating_add(node.calls));
            }
            row.own += &node.own;
            row.throttled |= function.throttled;
        }
    }
    let mut rows: Vec<_> = rows.into_iter().map(|((name, _), row)| (name, row)).collect();
    rows.retain(|(_, row)| row.calls.is_some() || row.own.wall_ns() > 0);
    rows.sort_by_cached_key(|(name, Row { calls, own, .. })| {
        let weight_ns =
            if calls.is_some() { own.wall_ns() } else { own.on_cpu_ns(&profile.events) };
        (calls.is_none(), std::cmp::Reverse(weight_ns), name.clone())
    });
    rows
}

fn overhead(profile: &Profile, total: &Cost) -> Option<String> {
    let estimates = Estimates::of(total, profile);
    let is_notable = estimates.overhead_ns? > estimates.base_ns() / 100 * NOTABLE_OVERHEAD;
    is_notable.then_some(format!("estimated overhead {}", estimates.overhead_text()?))
}

fn line(profile: &Profile, calls: &str, cost: &Cost, name: &str) -> String {
    let measured = profile.run.measured.contains(Group::Kernel);
    let on_cpu_ns = cost.on_cpu_ns(&profile.events);
    let share = |ns| if measured { percent(ns, on_cpu_ns) } else { "?".to_owned() };
    let mut name = printable(name);
    if let Some((cut, _)) = name.char_indices().nth(NAME_WIDTH) {
        name.replace_range(cut.., "...");
    }
    let mark = cost.sampled_mark();
    let user = format!("{mark}{}", share(cost.user_ns));
    let is_divided = Remainder::of(profile.run.measured) == Remainder::User;
    let kernel = if is_divided { share(on_cpu_ns - cost.user_ns) } else { "?".to_owned() };
    let on_cpu = format!("{mark}{}", duration(on_cpu_ns));
    let groups = cost.groups(&profile.events);
    let off_cpu = match profile.run.measured.contains(Group::Sched) {
        true => duration(groups[Group::Sched].exclusive_ns),
        false => String::new(),
    };
    let mut row = format!("{calls:>11} {on_cpu:>9} {user:>9} {kernel:>7} {off_cpu:>8}  {name}");
    let running = Group::PARTS.into_iter().filter(|&group| group != Group::Sched);
    let largest = running.max_by_key(|&group| groups[group].exclusive_ns);
    if let Some(group) = largest.filter(|&group| groups[group].exclusive_ns > on_cpu_ns / 10) {
        let _ = write!(row, "  [{} {}]", group.name(), share(groups[group].exclusive_ns));
    }
    row + "\n"
}

/// A line on the groups that were not measured, if there are any.
pub fn unmeasured_line(measured: GroupSet) -> Option<String> {
    if !measured.contains(Group::Kernel) {
        return Some("kernel: not measured (wall time only)".to_owned());
    }
    let missing = Group::PARTS.into_iter().filter(|&group| !measured.contains(group));
    let missing: Vec<_> = missing.map(Group::name).collect();
    let rest = match Remainder::of(measured) {
        Remainder::User => String::new(),
        rest => format!("; {} time is {}", rest.name(), rest.meaning()),
    };
    (!missing.is_empty()).then(|| format!("{}: not measured{rest}", missing.join(", ")))
}

fn caveats(profile: &Profile) -> impl Iterator<Item = String> {
    let warnings = profile.warnings.iter().take(WARNINGS_SHOWN);
    let hidden = profile.warnings.len().saturating_sub(WARNINGS_SHOWN) as u64;
    (unmeasured_line(profile.run.measured).into_iter())
        .chain(profile.losses.explained_lines())
        .chain(warnings.map(|warning| format!("warning: {}", printable(warning))))
        .chain(
            (hidden > 0).then(|| format!("and {} in the report", counted(hidden, "more warning"))),
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::losses::Loss;

    #[test]
    fn a_profile_without_functions_says_how_to_get_some() {
        assert!(render(&Profile::default()).contains(HOW_TO_RECORD));
    }

    #[test]
    fn the_kernels_share_is_unknown_without_its_groups() {
        let mut profile = Profile { threads: vec![Default::default()], ..Profile::default() };
        profile.run.measured = GroupSet::only([Group::Sched]);
        profile.threads[0].tree.nodes[0].own.user_ns = 1000;
        let words =
            Vec::from_iter(render(&profile).split_whitespace().map(str::to_owned)).join(" ");
        assert!(words.contains("on CPU undivided kernel off CPU 1.00 us 100.0% ? 0 ns"), "{words}");
    }

    #[test]
    fn a_loss_is_explained() {
        let losses = [(Loss::NamesCut, 2), (Loss::NoticesLost, 0)].into();
        let summary = render(&Profile { losses, ..Profile::default() });
        assert!(summary.contains("2 names_cut. A name was longer"), "{summary}");
        assert!(!summary.contains("notices_lost"), "{summary}");
    }
}
