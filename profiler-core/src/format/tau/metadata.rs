//! The XML on the second line of a profile.

use std::fmt::Write;

use crate::Group;
use crate::fingerprint::fingerprint;
use crate::model::profile::{Profile, Role, Thread};
use crate::text::printable;

const TAG_ATTRIBUTE: &str = "ktau Run Tag";
pub const PEAK_RSS_ATTRIBUTE: &str = "ktau Peak RSS Bytes";
const LONGEST_TEXT: usize = 4 << 10;
/// Keeps the line within what every reader takes.
const LONGEST_LINE: usize = 56 << 10;

/// A run's id in a form fit for file names: 16 hexadecimal digits.
pub fn run_tag(run_id: &str) -> String {
    format!("{:016x}", fingerprint(run_id.as_bytes()))
}

/// The [`run_tag`] in the first 512 bytes of a profile that ktau wrote.
pub fn tag_in_header(header: &str) -> Option<&str> {
    header.split_once(TAG_ATTRIBUTE)?.1.strip_prefix("</name><value>")?.get(..16)
}

pub(super) fn attribute(name: &str, value: &str) -> String {
    format!("<attribute><name>{}</name><value>{}</value></attribute>", xml(name), xml(value))
}

fn xml(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if escaped.len() > LONGEST_TEXT {
            return escaped + "...";
        }
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            // Hatchet looks for the last " #" of the line.
            '#' | '"' => drop(write!(escaped, "&#{};", character as u32)),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// All attributes but the metric's name, under TAU's names where it has one.
pub(super) fn attributes(profile: &Profile, thread: &Thread, paths_folded: usize) -> String {
    let run = &profile.run;
    let measured = Group::ALL.into_iter().filter(|&group| run.measured.contains(group));
    let ended_unix_ns = run.started_unix_ns.saturating_add(run.duration_ns);
    let mut own = vec![
        (TAG_ATTRIBUTE, run_tag(&run.id)),
        ("ktau Run", run.id.clone()),
        ("ktau Version", env!("CARGO_PKG_VERSION").to_owned()),
        ("ktau Measured Groups", measured.map(Group::name).collect::<Vec<_>>().join(" ")),
        ("ktau Finished", run.finished.to_string()),
        ("ktau Folded Paths", paths_folded.to_string()),
        ("Hostname", run.host.clone()),
        ("OS Release", run.kernel_release.clone()),
        ("Command Line", thread.command_line.as_ref().unwrap_or(&run.command).join(" ")),
        ("Starting Timestamp", (run.started_unix_ns / 1000).to_string()),
        ("Ending Timestamp", (ended_unix_ns / 1000).to_string()),
        ("pid", thread.pid.to_string()),
        ("tid", thread.tid.to_string()),
        ("Parent pid", thread.parent_pid.to_string()),
        ("Thread Name", thread.name.clone()),
        ("CPUs Allowed List", thread.affinity.clone()),
    ];
    if let Some(stacks) = thread.shown_stacks() {
        let meaning =
            "kernel rows are counted; functions' times are sampled and their calls unknown";
        own.push(("ktau Stacks", meaning.to_owned()));
        let whole = stacks.unwinding.whole_share();
        own.extend(whole.map(|share| ("ktau Whole Stacks", format!("{share:.4}"))));
    }
    own.extend(thread.peak_rss_bytes.map(|bytes| (PEAK_RSS_ATTRIBUTE, bytes.to_string())));
    own.extend(thread.rank.map(|rank| ("MPI Rank", rank.to_string())));
    if let Some((pid, tid)) = thread.inner_ids {
        own.extend([("Inner pid", pid.to_string()), ("Inner tid", tid.to_string())]);
    }
    match thread.role {
        Role::Program => {}
        Role::KernelWorker => own.push(("ktau Role", "kernel worker".to_owned())),
        Role::Overflow(threads) => own.push(("ktau Role", format!("sum of {threads} threads"))),
    }
    own.retain(|(_, value)| !value.is_empty());

    let mut line: String = own.iter().map(|(name, value)| attribute(name, value)).collect();
    let losses = thread.losses.iter().map(|(kind, n)| (format!("ktau Loss {kind}"), n.to_string()));
    let users = thread.metadata.iter().map(|(name, value)| (name.clone(), value.clone()));
    let mut left_out = 0;
    for (name, value) in losses.chain(users) {
        let attribute = attribute(&name, &value);
        if line.len() + attribute.len() <= LONGEST_LINE {
            line += &attribute;
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        line += &attribute("ktau Attributes Left Out", &left_out.to_string());
    }
    line
}
