//! One file of a history, as its name describes it.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use ktau_core::format::output;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Profile, Run};
use serde::de::IgnoredAny;

use crate::container;
use crate::error::Error;

const SUFFIX: &str = ".interval";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    pub path: PathBuf,
    /// Equal for the files that one host has written.
    pub writer: String,
    /// Of the intervals that it joins.
    pub numbers: RangeInclusive<u64>,
    pub unix_ns: Range<u64>,
}

/// The intervals of the run that `dir` belongs to: each host's in order, and no instant twice.
pub fn list(dir: &Path) -> Result<Vec<Interval>, Error> {
    let Some(id) = output::run_id(dir)? else { return Ok(Vec::new()) };
    Ok(list_with_parts(dir, &id)?.0)
}

/// The second result has the parts that a joined interval has replaced.
pub fn list_with_parts(dir: &Path, run_id: &str) -> Result<(Vec<Interval>, Vec<Interval>), Error> {
    let paths = output::paths_of_run(dir, run_id, SUFFIX)?;
    let mut all = Vec::from_iter(paths.into_iter().filter_map(Interval::at));
    all.sort_by_cached_key(|it| {
        (it.writer.clone(), *it.numbers.start(), Reverse(*it.numbers.end()))
    });
    let (mut whole, mut parts) = (Vec::<Interval>::new(), Vec::new());
    for interval in all {
        let holds_it = |last: &Interval| {
            last.writer == interval.writer && last.numbers.contains(interval.numbers.start())
        };
        if whole.last().is_some_and(holds_it) { &mut parts } else { &mut whole }.push(interval);
    }
    Ok((whole, parts))
}

impl Interval {
    pub(crate) fn name(host: &str, numbers: &RangeInclusive<u64>, unix_ns: &Range<u64>) -> String {
        let (first, last) = (numbers.start(), numbers.end());
        format!("{host}.{first:08}-{last:08}.{}-{}{SUFFIX}", unix_ns.start, unix_ns.end)
    }

    pub(crate) fn at(path: PathBuf) -> Option<Self> {
        let mut fields = path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.rsplitn(3, '.');
        let mut pair = || {
            let (low, high) = fields.next()?.split_once('-')?;
            Some((low.parse::<u64>().ok()?, high.parse().ok()?)).filter(|(low, high)| low <= high)
        };
        let ((start, end), (first, last)) = (pair()?, pair()?);
        let writer = fields.next()?.to_owned();
        Some(Self { path, writer, numbers: first..=last, unix_ns: start..end })
    }

    pub fn length_ns(&self) -> u64 {
        self.unix_ns.end - self.unix_ns.start
    }

    /// How many intervals it joins.
    pub fn count(&self) -> u64 {
        (self.numbers.end() - self.numbers.start()).saturating_add(1)
    }

    /// A damaged file gives a profile that has only the loss and a warning.
    pub fn read(&self) -> Result<Profile, Error> {
        match container::read::<IgnoredAny>(&self.path) {
            Err(error @ Error::Damaged(_)) => {
                Ok(self.missing(Loss::IntervalsDamaged, error.to_string()))
            }
            read => Ok(read?.1),
        }
    }

    /// What stands for it once its figures are gone.
    pub(crate) fn missing(&self, loss: Loss, warning: String) -> Profile {
        let (started_unix_ns, duration_ns) = (self.unix_ns.start, self.length_ns());
        Profile {
            run: Run { started_unix_ns, duration_ns, ..Run::default() },
            losses: [(loss, self.count())].into(),
            warnings: vec![warning],
            ..Profile::default()
        }
    }
}
