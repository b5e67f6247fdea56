//! Writes one host's history, and keeps it within its time and its size.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use ktau_core::GroupSet;
use ktau_core::format::output;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;

use crate::container;
use crate::error::Error;
use crate::interval::{self, Interval};
use crate::sum::{Limits, Sum};
use crate::thinning::{self, Step, Stored};

const LOCK_SUFFIX: &str = ".history";
/// A file takes whole blocks of the disk.
const BLOCK_BYTES: u64 = 4096;
/// The least that [`Retention::bytes`] may be.
pub const SMALLEST_SIZE: u64 = 16 * BLOCK_BYTES;
const DROPPED: &str = "the oldest part of the history was dropped: raise --history-size";

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// For how long intervals stay apart.
    pub time_ns: u64,
    pub bytes: u64,
}

pub struct Store {
    dir: PathBuf,
    run_id: String,
    host: String,
    retention: Retention,
    /// In order, each with its size.
    files: Vec<(Interval, u64)>,
    /// What has yet to be written, as on a full disk.
    unwritten: Option<Sum>,
    _lock: File,
}

/// The run that `dir` belongs to, if that keeps a history.
pub fn run_to_continue(dir: &Path) -> Option<String> {
    let id = output::run_id(dir).ok()??;
    (!output::paths_of_run(dir, &id, LOCK_SUFFIX).ok()?.is_empty()).then_some(id)
}

impl Store {
    /// `dir` belongs to the run. A history that is there already goes on.
    pub fn open(
        dir: &Path,
        run_id: &str,
        host: &str,
        groups: GroupSet,
        retention: Retention,
    ) -> Result<Self, Error> {
        let path = output::own_path(dir, run_id, &format!("{host}{LOCK_SUFFIX}"));
        let lock = lock(dir, &path, groups)?;
        let writer = path.file_stem().and_then(|stem| stem.to_str());
        let is_own = |interval: &Interval| Some(interval.writer.as_str()) == writer;
        let (whole, parts) = interval::list_with_parts(dir, run_id)?;
        parts.into_iter().filter(is_own).for_each(|part| remove(&part));
        output::remove_tau_files(dir, run_id)?;
        let sized = |it: Interval| {
            let bytes = fs::metadata(&it.path).map_or(0, |status| status.len());
            (it, bytes)
        };
        Ok(Self {
            dir: dir.to_owned(),
            run_id: run_id.to_owned(),
            host: host.to_owned(),
            retention,
            files: whole.into_iter().filter(is_own).map(sized).collect(),
            unwritten: None,
            _lock: lock,
        })
    }

    /// Adds to the interval in progress.
    pub fn add(&mut self, part: Profile) {
        self.unwritten.get_or_insert_with(|| Sum::new(Limits::STORED)).add(part);
    }

    /// Writes the interval in progress. If that fails, it stays in progress.
    pub fn end_interval(&mut self) -> Result<(), Error> {
        let Some(sum) = self.unwritten.take() else { return Ok(()) };
        let profile = sum.finish();
        let number = self.files.last().map_or(0, |(last, _)| last.numbers.end().saturating_add(1));
        match self.write(number..=number, &profile.with_totals_checked()) {
            Ok(file) => self.files.push(file),
            Err(error) => {
                self.add(profile);
                return Err(error);
            }
        }
        self.thin()
    }

    /// The sum of all intervals.
    pub fn whole(&self) -> Result<Profile, Error> {
        self.sum(0..self.files.len())
    }

    fn thin(&mut self) -> Result<(), Error> {
        loop {
            let stored = |(it, bytes): &(Interval, u64)| Stored {
                unix_ns: it.unix_ns.clone(),
                bytes: bytes.next_multiple_of(BLOCK_BYTES),
            };
            let files = Vec::from_iter(self.files.iter().map(stored));
            // Room for the next interval, which is written before anything is joined.
            let room = self.retention.bytes.saturating_sub(files.last().map_or(0, |it| it.bytes));
            match thinning::next_step(&files, self.retention.time_ns, room) {
                Some(Step::Join(range)) => self.replace(range.clone(), &self.sum(range)?)?,
                Some(Step::DropOldest) if files[0].bytes > BLOCK_BYTES => {
                    let rest = self.files[0].0.missing(Loss::IntervalsDropped, DROPPED.to_owned());
                    self.replace(0..1, &rest)?;
                }
                Some(Step::DropOldest) | None => return Ok(()),
            }
        }
    }

    fn sum(&self, range: Range<usize>) -> Result<Profile, Error> {
        let mut sum = Sum::new(Limits::STORED);
        for (interval, _) in &self.files[range] {
            sum.add(match interval.read() {
                Err(error) if error.is_missing_file() => {
                    let warning = "files of the history were removed during the run".to_owned();
                    interval.missing(Loss::IntervalsDropped, warning)
                }
                read => read?,
            });
        }
        Ok(sum.finish())
    }

    fn replace(&mut self, range: Range<usize>, joined: &Profile) -> Result<(), Error> {
        let (first, last) = (&self.files[range.start].0, &self.files[range.end - 1].0);
        let file = self.write(*first.numbers.start()..=*last.numbers.end(), joined)?;
        let path = file.0.path.clone();
        // After a power cut, either the parts or the whole must be there.
        File::open(&path).and_then(|it| it.sync_all()).map_err(Error::io("write", &path))?;
        let parts = self.files.splice(range, [file]);
        parts.filter(|(part, _)| part.path != path).for_each(|(part, _)| remove(&part));
        Ok(())
    }

    fn write(
        &self,
        numbers: RangeInclusive<u64>,
        profile: &Profile,
    ) -> Result<(Interval, u64), Error> {
        let start = profile.run.started_unix_ns;
        let name = Interval::name(&self.host, &numbers, &(start..start + profile.run.duration_ns));
        let bytes = container::encode(&(), profile).map_err(Error::io("write in", &self.dir))?;
        let path = output::write_own(&self.dir, &self.run_id, &name, &bytes)?;
        Ok((Interval::at(path.clone()).ok_or(Error::Damaged(path))?, bytes.len() as u64))
    }
}

/// The file also says which groups the history measures, since intervals with others would not add
/// up with it.
fn lock(dir: &Path, path: &Path, groups: GroupSet) -> Result<File, Error> {
    let options = File::options().read(true).append(true).create(true).clone();
    let mut file = options.open(path).map_err(Error::io("write", path))?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::InUse(dir.to_owned()),
        TryLockError::Error(error) => Error::io("lock", path)(error),
    })?;
    let (wanted, mut found) = (format!("version 1\ngroups {}\n", groups.bits()), String::new());
    (&file).take(BLOCK_BYTES).read_to_string(&mut found).map_err(Error::io("read", path))?;
    match found.lines().next() {
        None => file.write_all(wanted.as_bytes()).map_err(Error::io("write", path))?,
        _ if found.lines().eq(wanted.lines()) => {}
        first if first == wanted.lines().next() => return Err(Error::OtherGroups(dir.to_owned())),
        _ => return Err(Error::UnknownVersion(path.to_owned())),
    }
    Ok(file)
}

/// A part that stays is ignored, and removed at the next start.
fn remove(part: &Interval) {
    let _ = fs::remove_file(&part.path);
}
