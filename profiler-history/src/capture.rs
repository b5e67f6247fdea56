//! The seconds around a slow call or wait, event by event.

use std::collections::VecDeque;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ktau_core::format::output;
use ktau_core::model::event::EventId;
use ktau_core::model::profile::Profile;
use serde::{Deserialize, Serialize};

use crate::container;
use crate::error::Error;

const SUFFIX: &str = ".capture";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capture {
    /// Its run is the time that was captured. Its threads have no costs, and as their longest waits
    /// all the long ones of that time.
    pub profile: Profile,
    pub timeline: Timeline,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The slowest first.
    pub firings: Vec<Firing>,
    /// How many more there were.
    pub firings_left_out: u64,
    pub functions: Vec<String>,
    /// For each thread of the profile.
    pub slices: Vec<Vec<Slice>>,
}

/// A call or a wait that took longer than a trigger allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    /// As the user gave it.
    pub trigger: String,
    /// An index into the profile's threads.
    pub thread: usize,
    pub name: String,
    pub started_unix_ns: u64,
    pub time_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    /// An index into [`Timeline::functions`].
    #[serde(rename = "f")]
    Call(u32),
    /// With its exclusive time.
    #[serde(rename = "k")]
    Kernel(EventId, u64),
}

/// What a thread did, from which Unix time, and for how many nanoseconds. A call that was still
/// open ends with the capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice(pub Activity, pub u64, pub u64);

/// The captures of the run that `dir` belongs to, the earliest first.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let Some(id) = output::run_id(dir)? else { return Ok(Vec::new()) };
    let mut paths = output::paths_of_run(dir, &id, SUFFIX)?;
    paths.sort_by_key(|path| end_unix_ns(path));
    Ok(paths)
}

/// When a capture ends, as its name tells.
pub fn end_unix_ns(path: &Path) -> Option<u64> {
    Path::new(path.file_stem()?).extension()?.to_str()?.parse().ok()
}

impl Capture {
    pub fn has_firing_in(&self, unix_ns: &Range<u64>) -> bool {
        let overlaps = |it: &Firing| {
            it.started_unix_ns < unix_ns.end
                && unix_ns.start <= it.started_unix_ns.saturating_add(it.time_ns)
        };
        self.timeline.firings.iter().any(overlaps)
    }

    /// Every index in the result is in range.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (timeline, profile): (Timeline, Profile) = container::read(path)?;
        let is_known = |&Slice(activity, ..): &Slice| match activity {
            Activity::Call(function) => (function as usize) < timeline.functions.len(),
            Activity::Kernel(event, _) => profile.events.get(event).is_some(),
        };
        let is_whole = timeline.slices.len() == profile.threads.len()
            && timeline.slices.iter().flatten().all(is_known)
            && timeline.firings.iter().all(|firing| firing.thread < profile.threads.len());
        is_whole.then_some(Self { profile, timeline }).ok_or(Error::Damaged(path.to_owned()))
    }
}

/// Writes one host's captures, and keeps the latest.
pub struct Captures {
    dir: PathBuf,
    host: String,
    most: usize,
    kept: VecDeque<PathBuf>,
}

impl Captures {
    pub fn open(dir: &Path, run_id: &str, host: &str, most: usize) -> Result<Self, Error> {
        let own = output::own_path(dir, run_id, &format!("{host}.time"));
        let mut kept = VecDeque::from(list(dir)?);
        kept.retain(|path| path.with_extension("").with_extension("time") == own);
        Ok(Self { dir: dir.to_owned(), host: host.to_owned(), most, kept })
    }

    /// Returns how many earlier ones had to go.
    pub fn write(&mut self, Capture { profile, timeline }: &Capture) -> Result<u64, Error> {
        let bytes =
            container::encode(timeline, profile).map_err(Error::io("write in", &self.dir))?;
        let end_ns = profile.run.started_unix_ns + profile.run.duration_ns;
        let name = format!("{}.{end_ns:020}{SUFFIX}", self.host);
        self.kept.push_back(output::write_own(&self.dir, &profile.run.id, &name, &bytes)?);
        let oldest = self.kept.drain(..self.kept.len().saturating_sub(self.most));
        Ok(oldest.filter(|path| fs::remove_file(path).is_ok()).count() as u64)
    }
}
