//! Reads an output directory: ktau's records, or else profiles that TAU wrote.
//!
//! [`load`] gives everything at once. A large job does not fit in memory that way, so a [`Source`]
//! hands over one part at a time, or one thread at a time on a joint event table.

mod encoding;
mod hooked;
mod join;
mod nearby;
pub mod tau_file;
mod tau_thread;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ktau_core::profile::{Profile, Thread};
use ktau_core::text::{from_bytes, printable};
use ktau_core::{output, record, tau};

pub(crate) use self::encoding::decode_text;
use self::join::Joiner;
pub use self::tau_thread::profile_of_tau_files;

/// The key in [`Thread::metadata`] under which a loaded thread has its host.
const HOST_KEY: &str = "Hostname";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Directory(#[from] output::Error),
    #[error("cannot read {}: {cause}; check the path and its permissions", shown(.path))]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} does not exist; {}", shown(.path), .nearby.as_deref().unwrap_or(
        "name the output directory of a run, or make one with `sudo ktaud -- COMMAND` or \
         `ktau run -- COMMAND`"
    ))]
    Missing { path: PathBuf, nearby: Option<String> },
    #[error("{} is no profile; name the output directory of a run", shown(.0))]
    NoProfile(PathBuf),
    #[error("{}: {cause}", shown(.path))]
    Record { path: PathBuf, cause: record::DecodeError },
    #[error("{}:{cause}; the file is cut short or corrupt, so copy it again", shown(.path))]
    Tau { path: PathBuf, cause: tau_file::ParseError },
    #[error("{} holds no profile; {}", shown(.path), .nearby.as_deref().unwrap_or(
        "give the directory that `ktaud -o` or PROFILEDIR named, once the run has ended or \
         written a snapshot"
    ))]
    Empty { path: PathBuf, nearby: Option<String> },
    #[error("{} is of another run than the records beside it; move it away", shown(.0))]
    MixedRuns(PathBuf),
    #[error("no thread matches the choice of ranks, pids and threads; `--by thread` lists them")]
    NoThreadSelected,
}

/// A path as text that is safe on a terminal.
pub fn shown(path: &Path) -> String {
    printable(&from_bytes(path.as_os_str().as_encoded_bytes()))
}

/// The host of a loaded thread; empty if unknown.
pub(crate) fn host(thread: &Thread) -> &str {
    thread.metadata.get(HOST_KEY).map_or("", String::as_str)
}

/// All threads of `dir`, sorted by N, C and T, on one event table.
pub fn load(dir: &Path) -> Result<Profile, Error> {
    Source::open(dir)?.load()
}

/// The threads to read. An empty list allows all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub nodes: Vec<u32>,
    pub pids: Vec<u32>,
    /// Thread ids, or patterns for thread names.
    pub threads: Vec<String>,
}

impl Selection {
    pub fn is_all(&self) -> bool {
        self.nodes.is_empty() && self.pids.is_empty() && self.threads.is_empty()
    }

    /// The threads of a trace have no N yet, so their rank stands for it.
    pub fn allows_traced(&self, thread: &Thread) -> bool {
        self.allows(&Thread { node: thread.rank.unwrap_or(0), ..thread.clone() })
    }

    fn allows(&self, thread: &Thread) -> bool {
        let named = |wanted: &String| {
            wanted.parse() == Ok(thread.tid)
                || wildmatch::WildMatch::new(wanted).matches(&thread.name)
        };
        (self.nodes.is_empty() || self.nodes.contains(&thread.node))
            && (self.pids.is_empty() || self.pids.contains(&thread.pid))
            && (self.threads.is_empty() || self.threads.iter().any(named))
    }
}

#[derive(Clone, Debug)]
enum Part {
    Record(PathBuf),
    /// One thread's N, C and T, and its file in each metric.
    Tau([i64; 3], Vec<PathBuf>),
}

/// An output directory that is read part by part. A part is what one collector wrote, or one
/// thread of a TAU profile.
pub struct Source {
    parts: Vec<Part>,
    warnings: Vec<String>,
    pub selection: Selection,
    /// Told how many parts of how many have been read.
    pub progress: Box<dyn Fn(usize, usize)>,
}

impl Source {
    /// `path` is an output directory, or one file of it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::Missing {
                path: path.into(),
                nearby: nearby::suggestion(nearby::parent(path), path),
            },
            _ => Error::Read { path: path.into(), cause },
        })?;
        let mut warnings = Vec::new();
        let parts = if metadata.is_dir() {
            let records = current_records(path, &mut warnings)?;
            if records.is_empty() { tau_parts(path)? } else { records }
        } else if path.extension().is_some_and(|extension| extension == "record") {
            vec![Part::Record(path.into())]
        } else {
            if nearby::holds_run(nearby::parent(path)) {
                warnings.push(format!(
                    "this file is for TAU's tools, and has kernel routines as functions; \
                     `ktau report {}` shows the whole run, with the kernel's groups",
                    shown(nearby::or_current(nearby::parent(path)))
                ));
            }
            vec![Part::Tau(tau_numbers(path).unwrap_or_default(), vec![path.into()])]
        };
        if parts.is_empty() {
            // A run that has claimed the directory has yet to write.
            let nearby = nearby::suggestion(path, path).filter(|_| !nearby::holds_run(path));
            return Err(Error::Empty { path: path.into(), nearby });
        }
        Ok(Self { parts, warnings, selection: Selection::default(), progress: Box::new(|_, _| {}) })
    }

    /// Hands over each part with its selected threads, on an event table of its own.
    pub fn for_each_part<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Profile) -> Result<(), E>,
    ) -> Result<(), E> {
        self.for_each_indexed(|_, part| visit(part))
    }

    fn for_each_indexed<E: From<Error>>(
        &self,
        mut visit: impl FnMut(usize, Profile) -> Result<(), E>,
    ) -> Result<(), E> {
        // Decoding on a second thread was slower: it contends with this one for the allocator.
        let mut run_id = None;
        let mut any_selected = self.selection.is_all();
        for (index, location) in self.parts.iter().enumerate() {
            let mut part = location.read()?;
            if let Part::Record(path) = location
                && *run_id.get_or_insert_with(|| part.run.id.clone()) != part.run.id
            {
                return Err(Error::MixedRuns(path.clone()).into());
            }
            part.threads.retain(|thread| self.selection.allows(thread));
            if self.selection.is_all() || !part.threads.is_empty() {
                any_selected = true;
                visit(index, part)?;
            }
            (self.progress)(index + 1, self.parts.len());
        }
        if any_selected { Ok(()) } else { Err(Error::NoThreadSelected.into()) }
    }

    fn joiner(&self) -> Joiner {
        Joiner::new(self.parts.len(), self.warnings.clone())
    }

    /// Hands over each thread, on the event table of the profile that comes with it. That profile,
    /// which has no threads, is complete only when it is returned.
    pub fn for_each_thread(
        &self,
        mut visit: impl FnMut(&Profile, Thread),
    ) -> Result<Profile, Error> {
        let mut joiner = self.joiner();
        self.for_each_part(|part| {
            for thread in joiner.absorb(part) {
                visit(joiner.profile(), thread);
            }
            Ok::<_, Error>(())
        })?;
        Ok(joiner.finish())
    }

    /// Checks every part, puts the parts in the order of their threads, and returns the run, its
    /// losses and its warnings. Output that is streamed afterwards will not stop half-way.
    pub fn survey(&mut self) -> Result<Profile, Error> {
        let mut joiner = self.joiner();
        let mut order = Vec::new();
        self.for_each_indexed(|index, mut part| {
            order.push((part.threads.first().map(numbers), index));
            part.threads.truncate(1);
            joiner.absorb(part);
            Ok::<_, Error>(())
        })?;
        order.sort_unstable();
        self.parts = order.into_iter().map(|(_, index)| self.parts[index].clone()).collect();
        Ok(joiner.finish())
    }

    pub fn load(&self) -> Result<Profile, Error> {
        let mut threads = Vec::new();
        let profile = self.for_each_thread(|_, thread| threads.push(thread))?;
        threads.sort_by_key(numbers);
        Ok(Profile { threads, ..profile })
    }
}

/// The N, C and T of a thread.
pub(crate) fn numbers(thread: &Thread) -> [u32; 3] {
    [thread.node, thread.context, thread.thread]
}

impl Part {
    fn read(&self) -> Result<Profile, Error> {
        let bytes = |path: &PathBuf| {
            fs::read(path).map_err(|cause| Error::Read { path: path.clone(), cause })
        };
        let mut profile = match self {
            Self::Record(path) => record::decode(&bytes(path)?)
                .map_err(|cause| Error::Record { path: path.clone(), cause })?,
            Self::Tau(numbers, paths) => {
                let parse = |path| {
                    tau_file::parse(&bytes(path)?).map_err(|cause| match tau_numbers(path) {
                        None if cause.line == 1 => Error::NoProfile(path.clone()),
                        _ => Error::Tau { path: path.clone(), cause },
                    })
                };
                let files = paths.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
                // TAU's node -1 is a program that never set one.
                profile_of_tau_files(numbers.map(|number| number.try_into().unwrap_or(0)), &files)
            }
        };
        profile.threads.sort_by_key(numbers);
        hooked::name_functions(&mut profile);
        for thread in &mut profile.threads {
            thread.metadata.entry(HOST_KEY.into()).or_insert_with(|| profile.run.host.clone());
        }
        Ok(profile)
    }
}

/// The records of the run that the directory belongs to.
fn current_records(dir: &Path, warnings: &mut Vec<String>) -> Result<Vec<Part>, Error> {
    let mut paths = output::record_paths(dir)?;
    if let Some(id) = output::run_id(dir)? {
        let prefix = output::own_path(dir, &id, "").into_os_string().into_encoded_bytes();
        let found = paths.len();
        paths.retain(|path| path.as_os_str().as_encoded_bytes().starts_with(&prefix));
        if paths.len() < found {
            warnings.push(format!("records of other runs were left out: {}", found - paths.len()));
        }
    }
    Ok(paths.into_iter().map(Part::Record).collect())
}

fn tau_numbers(path: &Path) -> Option<[i64; 3]> {
    tau::parse_file_name(path.file_name()?.to_str()?)
}

/// The profiles at the top or, as in ParaProf, those in `MULTI__*` if there are none.
fn tau_parts(dir: &Path) -> Result<Vec<Part>, Error> {
    let list = |dir: &Path| {
        let entries = fs::read_dir(dir).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
        });
        entries.map_err(|cause| Error::Read { path: dir.into(), cause })
    };
    let mut paths = list(dir)?;
    if !paths.iter().any(|path| tau_numbers(path).is_some()) {
        for folder in std::mem::take(&mut paths) {
            let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
            if name.starts_with(tau::METRIC_PREFIX.as_bytes()) && folder.is_dir() {
                paths.extend(list(&folder)?);
            }
        }
    }
    paths.sort_unstable();
    let mut threads: BTreeMap<[i64; 3], Vec<PathBuf>> = BTreeMap::new();
    for path in paths {
        if let Some(numbers) = tau_numbers(&path) {
            threads.entry(numbers).or_default().push(path);
        }
    }
    Ok(threads.into_iter().map(|(numbers, paths)| Part::Tau(numbers, paths)).collect())
}
