//! The files that each layout has for one thread, and what their columns measure.

use std::str::FromStr;

use crate::Group;
use crate::model::cost::Cost;
use crate::model::event::EventTable;
use crate::model::profile::Run;

/// Where [`Layout::Kprofile`] puts the merged profile.
pub const KPROFILE_FOLDER: &str = "Kprofile";
/// With a metric's name, its folder.
pub const METRIC_PREFIX: &str = "MULTI__";

/// How the kernel's share appears in TAU's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Groups and routines are call-path leaves under each function.
    #[default]
    Merged,
    /// Classic KTAU: the plain user profile, and the merged one in `Kprofile/`.
    Kprofile,
    /// A `MULTI__` metric for each group and measure.
    Multi,
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "merged" => Ok(Self::Merged),
            "kprofile" => Ok(Self::Kprofile),
            "multi" => Ok(Self::Multi),
            _ => Err(format!("{name:?} is not a layout; choose merged, kprofile or multi")),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Measure {
    Wall,
    User,
    Calls(Group),
    Time(Group),
    Exclusive(Group),
    Counter(String),
}

impl Measure {
    pub fn is_time(&self) -> bool {
        !matches!(self, Self::Calls(_) | Self::Counter(_))
    }

    pub fn of(&self, cost: &Cost, events: &EventTable) -> u64 {
        match self {
            Self::Wall => cost.wall_ns(),
            Self::User => cost.user_ns,
            Self::Calls(group) => cost.groups(events)[*group].calls,
            Self::Time(group) => cost.groups(events)[*group].time_ns,
            Self::Exclusive(group) => cost.groups(events)[*group].exclusive_ns,
            Self::Counter(name) => cost.counter(events, name),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Merged,
    Classic,
    Plain(Measure),
}

/// One of a thread's files.
#[derive(Clone, Debug)]
pub(crate) struct Sheet {
    folder: String,
    pub(super) metric: String,
    pub(super) content: Content,
}

impl Sheet {
    /// Relative to the output directory; empty for the top.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub(super) fn all(layout: Layout, run: &Run) -> Vec<Self> {
        let time = |folder: &str, content| Self {
            folder: folder.to_owned(),
            metric: "TIME".to_owned(),
            content,
        };
        let plain = time("", Content::Plain(Measure::Wall));
        match layout {
            Layout::Multi => {
                let sheet = |(metric, measure)| Self {
                    folder: format!("{METRIC_PREFIX}{metric}"),
                    metric,
                    content: Content::Plain(measure),
                };
                metrics(run).into_iter().map(sheet).collect()
            }
            _ if !run.measured.contains(Group::Kernel) => vec![plain],
            Layout::Merged => vec![time("", Content::Merged)],
            Layout::Kprofile => vec![plain, time(KPROFILE_FOLDER, Content::Classic)],
        }
    }
}

/// Readers take a metric for a time if, and only if, its name holds `TIME`.
fn metrics(run: &Run) -> Vec<(String, Measure)> {
    let mut metrics = vec![("TIME".to_owned(), Measure::Wall)];
    if run.measured.contains(Group::Kernel) {
        metrics.push(("KTAU_USER_TIME".to_owned(), Measure::User));
    }
    for group in Group::ALL.into_iter().filter(|&group| run.measured.contains(group)) {
        let name = group.name();
        metrics.push((format!("KTAU_{name}_CALLS"), Measure::Calls(group)));
        metrics.push((format!("KTAU_{name}_TIME"), Measure::Time(group)));
        metrics.push((format!("KTAU_{name}_EXCL_TIME"), Measure::Exclusive(group)));
    }
    for (index, counter) in run.counters.iter().enumerate() {
        // pprof has room for 37 characters.
        let mut name = format!("KTAU_{:.28}", word(counter).to_uppercase().replace("TIME", "TM"));
        if metrics.iter().any(|(taken, _)| *taken == name) {
            name = format!("{name}_{index}");
        }
        metrics.push((name, Measure::Counter(counter.clone())));
    }
    metrics
}

/// `text` as one word, for the name of a metric or of a TAU group.
pub(super) fn word(text: &str) -> String {
    text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}
