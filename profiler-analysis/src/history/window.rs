//! Chooses a history's intervals by time, and adds them up.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ktau_core::model::profile::Profile;
use ktau_history::{Interval, Limits, Sum, capture};

use super::moment::{Moment, local_time};

/// ktaud joins files while they are read. Each attempt is overtaken only by another join.
const ATTEMPTS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Stored(#[from] ktau_history::Error),
    #[error("the window ends before it begins; give an earlier --from or a later --to")]
    Reversed,
    #[error("without a history, give the window of the captures as times of day, or with --last")]
    NoStart,
    #[error(
        "the history has nothing in that window; it runs from {} to {}",
        local_time(.0.start),
        local_time(.0.end)
    )]
    Empty(Range<u64>),
}

/// With none of these, it is the whole history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Up to the end of the history.
    pub last_ns: Option<u64>,
}

impl Window {
    /// Its times among these captures of a directory. Without a history, they are all that there is.
    pub fn unix_ns_for_captures(
        &self,
        dir: &Path,
        captures: &[PathBuf],
    ) -> Result<Range<u64>, Error> {
        if *self == Self::default() {
            return Ok(0..u64::MAX);
        }
        let ends = || captures.iter().filter_map(|path| capture::end_unix_ns(path));
        let whole = match History::open(dir)? {
            Some(history) => history.unix_ns(),
            None if matches!(self.from, Some(Moment::FromStart(_)))
                || matches!(self.to, Some(Moment::FromStart(_))) =>
            {
                return Err(Error::NoStart);
            }
            None => ends().min().unwrap_or(0)..ends().max().unwrap_or(0),
        };
        self.unix_ns_in(&whole)
    }

    fn unix_ns_in(&self, history: &Range<u64>) -> Result<Range<u64>, Error> {
        let from_ns = self.from.as_ref().map(|from| from.unix_ns_in(history));
        let to_ns = self.to.as_ref().map_or(u64::MAX, |to| match from_ns {
            Some(from_ns) => to.unix_ns_after(from_ns, history),
            None => to.unix_ns_in(history),
        });
        let last = self.last_ns.map(|ns| history.end.saturating_sub(ns));
        Some(from_ns.or(last).unwrap_or(0)..to_ns)
            .filter(|it| !it.is_empty())
            .ok_or(Error::Reversed)
    }
}

/// The intervals of a directory that lie in a window.
#[derive(Clone, Debug)]
pub struct History {
    dir: PathBuf,
    /// Each host's in order.
    intervals: Vec<Interval>,
    /// Later intervals have been left out.
    ends_early: bool,
}

impl History {
    /// `None` if the directory has no intervals.
    pub fn open(dir: &Path) -> Result<Option<Self>, Error> {
        let intervals = ktau_history::list(dir)?;
        Ok((!intervals.is_empty()).then(|| Self {
            dir: dir.to_owned(),
            intervals,
            ends_early: false,
        }))
    }

    pub fn unix_ns(&self) -> Range<u64> {
        let times = || self.intervals.iter().map(|interval| &interval.unix_ns);
        times().map(|it| it.start).min().unwrap_or(0)..times().map(|it| it.end).max().unwrap_or(0)
    }

    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    /// Keeps the intervals whose middle lies in the window, so that adjoining windows add up to the
    /// whole. A window that holds no middle gets the intervals that it touches.
    pub fn narrow(&mut self, window: &Window) -> Result<(), Error> {
        let whole = self.unix_ns();
        let wanted = window.unix_ns_in(&whole)?;
        let has_middle =
            |it: &Interval| wanted.contains(&it.unix_ns.start.midpoint(it.unix_ns.end));
        let touches =
            |it: &Interval| it.unix_ns.start < wanted.end && wanted.start < it.unix_ns.end;
        match self.intervals.iter().any(has_middle) {
            true => self.intervals.retain(has_middle),
            false => self.intervals.retain(touches),
        }
        self.ends_early |= self.unix_ns().end < whole.end;
        if self.intervals.is_empty() { Err(Error::Empty(whole)) } else { Ok(()) }
    }

    /// A history for each host.
    pub fn by_host(&self) -> impl Iterator<Item = Self> {
        let hosts = self.intervals.chunk_by(|a, b| a.writer == b.writer);
        hosts.map(|intervals| Self {
            dir: self.dir.clone(),
            intervals: intervals.to_vec(),
            ends_early: self.ends_early,
        })
    }

    /// For the history of one host.
    pub fn sum(&self) -> Result<Profile, Error> {
        let mut intervals = self.intervals.clone();
        let mut attempts = 1;
        loop {
            let mut sum = Sum::new(Limits::READ);
            match intervals.iter().try_for_each(|it| it.read().map(|profile| sum.add(profile))) {
                Ok(()) => {
                    let mut profile = sum.finish();
                    profile.run.finished |= self.ends_early;
                    return Ok(profile);
                }
                Err(error) if error.is_missing_file() && attempts < ATTEMPTS => attempts += 1,
                Err(error) => return Err(error.into()),
            }
            intervals = ktau_history::list(&self.dir)?;
            intervals.retain(|joined| self.holds_part_of(joined));
        }
    }

    fn holds_part_of(&self, joined: &Interval) -> bool {
        let is_part = |it: &Interval| joined.numbers.contains(it.numbers.start());
        self.intervals.iter().any(|it| it.writer == joined.writer && is_part(it))
    }
}
