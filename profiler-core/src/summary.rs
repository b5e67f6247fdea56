//! The few lines that a collector prints when a run ends.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::cost::Cost;
use crate::losses::explained_lines;
use crate::profile::Profile;
use crate::text::printable;
use crate::units::{count, counted, duration, percent};
use crate::{Group, GroupSet};

/// The next step for a user whose profile has no function.
pub const HOW_TO_RECORD: &str =
    "mark functions in the source, choose them with `ktaud --probe`, or run Python with `-m ktau`";
const FUNCTIONS_SHOWN: usize = 8;
const WARNINGS_SHOWN: usize = 10;
const NAME_WIDTH: usize = 60;

/// The functions with the most time of their own, then losses and warnings. Ends in a newline.
pub fn render(profile: &Profile) -> String {
    let mut total = Cost::default();
    let mut functions: HashMap<&str, (u64, Cost)> = HashMap::new();
    for tree in profile.threads.iter().map(|thread| &thread.tree) {
        total += &tree.total();
        for node in tree.nodes.iter().skip(1) {
            let row = functions.entry(&tree.functions[node.function as usize].name).or_default();
            row.0 = row.0.saturating_add(node.calls);
            row.1 += &node.own;
        }
    }
    let mut functions: Vec<_> = functions.into_iter().collect();
    functions.sort_by_cached_key(|(name, (_, own))| (std::cmp::Reverse(own.wall_ns()), *name));

    let processes: HashSet<_> = profile.threads.iter().map(|t| (t.node, t.context)).collect();
    let mut text = format!(
        "{} in {}, {}\n",
        counted(profile.threads.len() as u64, "thread"),
        counted(processes.len() as u64, "process"),
        duration(profile.run.duration_ns),
    );
    let _ = writeln!(text, "{:>11} {:>9} {:>7} {:>7}", "calls", "self", "user", "kernel");
    for (name, (calls, own)) in functions.iter().take(FUNCTIONS_SHOWN) {
        text += &row(profile, &count(*calls), own, name);
    }
    if let Some(rest @ 1..) = functions.len().checked_sub(FUNCTIONS_SHOWN) {
        let _ = writeln!(text, "{:39}and {}", "", counted(rest as u64, "more function"));
    }
    text += &row(profile, "", &total, "(all threads)");
    if functions.is_empty() {
        let _ = writeln!(text, "thread totals only: for more, {HOW_TO_RECORD}");
    }
    for line in caveats(profile) {
        let _ = writeln!(text, "{line}");
    }
    text
}

fn row(profile: &Profile, calls: &str, cost: &Cost, name: &str) -> String {
    let measured = profile.run.measured.contains(Group::Kernel);
    let share = |ns| if measured { percent(ns, cost.wall_ns()) } else { "?".to_owned() };
    let mut name = printable(name);
    if let Some((cut, _)) = name.char_indices().nth(NAME_WIDTH) {
        name.replace_range(cut.., "...");
    }
    let (user, kernel) = (share(cost.user_ns), share(cost.kernel_ns()));
    let mut row =
        format!("{calls:>11} {:>9} {user:>7} {kernel:>7}  {name}", duration(cost.wall_ns()));
    let groups = cost.groups(&profile.events);
    let largest = Group::PARTS.into_iter().max_by_key(|&group| groups[group].exclusive_ns);
    if let Some(group) = largest.filter(|&group| groups[group].exclusive_ns > cost.wall_ns() / 10) {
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
    (!missing.is_empty()).then(|| format!("{}: not measured", missing.join(", ")))
}

/// A few words for each kind of loss or repair that happened, where there is no room to explain.
pub fn loss_lines(profile: &Profile) -> impl Iterator<Item = String> {
    let happened = profile.losses.iter().filter(|&(_, &times)| times > 0);
    happened.map(|(kind, &times)| format!("lost or repaired: {} {}", count(times), printable(kind)))
}

fn caveats(profile: &Profile) -> impl Iterator<Item = String> {
    let warnings = profile.warnings.iter().take(WARNINGS_SHOWN);
    let hidden = profile.warnings.len().saturating_sub(WARNINGS_SHOWN) as u64;
    (unmeasured_line(profile.run.measured).into_iter())
        .chain(explained_lines(profile))
        .chain(warnings.map(|warning| format!("warning: {}", printable(warning))))
        .chain(
            (hidden > 0).then(|| format!("and {} in the report", counted(hidden, "more warning"))),
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_without_functions_says_how_to_get_some() {
        assert!(render(&Profile::default()).contains(HOW_TO_RECORD));
    }

    #[test]
    fn a_loss_is_explained() {
        let losses = [("names_cut".into(), 2), ("notices_lost".into(), 0)].into();
        let summary = render(&Profile { losses, ..Profile::default() });
        assert!(summary.contains("2 names_cut. A name was longer"), "{summary}");
        assert!(!summary.contains("notices_lost"), "{summary}");
    }
}
