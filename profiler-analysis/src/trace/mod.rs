//! Reads traces, a block at a time. Memory grows with threads and call paths, never with events.
//!
//! Opening a trace reads its [`Index`]. After that, `Trace::walk` takes a `Follower` through
//! its records: that is how [`replay`], [`print`] and the export to Perfetto work.

mod clip;
mod index;
pub mod print;
pub mod replay;
mod walk;

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use ktau_core::format::output;
use ktau_core::format::trace::{Fault, SUFFIX};

pub use self::index::{Index, Segment};
pub use self::walk::Findings;
pub(crate) use self::walk::Follower;
use crate::load::shown;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Directory(#[from] output::Error),
    #[error("{}: {cause}", shown(.path))]
    Trace { path: PathBuf, cause: Fault },
    #[error("{} holds no trace; record one with `ktaud --trace`", shown(.0))]
    NoTrace(PathBuf),
}

/// What one collector recorded.
pub struct Trace<R> {
    input: R,
    path: PathBuf,
    pub index: Index,
}

/// The traces of the run in `path`, which is an output directory or one trace.
pub fn open(path: &Path) -> Result<Vec<Trace<BufReader<File>>>, Error> {
    let paths = match path.is_dir().then(|| output::run_id(path)).transpose()? {
        Some(Some(id)) => output::paths_of_run(path, &id, SUFFIX)?,
        Some(None) => Vec::new(),
        None => vec![path.into()],
    };
    if paths.is_empty() {
        return Err(Error::NoTrace(path.into()));
    }
    let open = |path: PathBuf| match File::open(&path) {
        Ok(file) => Trace::new(BufReader::new(file), path),
        Err(error) => Err(Error::Trace { path, cause: error.into() }),
    };
    paths.into_iter().map(open).collect()
}

/// The Unix time of the first event in any of `traces`, from which their times count.
pub fn zero_unix_ns<R>(traces: &[Trace<R>]) -> u64 {
    traces.iter().filter_map(|trace| trace.index.first_unix_ns()).min().unwrap_or(0)
}

impl<R: Read + Seek> Trace<R> {
    /// `path` names it in messages.
    pub fn new(mut input: R, path: PathBuf) -> Result<Self, Error> {
        match Index::read(&mut input) {
            Ok(index) => Ok(Self { input, path, index }),
            Err(cause) => Err(Error::Trace { path, cause }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
