//! Reads an output directory: ktau's records, or else profiles that TAU wrote.
//!
//! [`load`] gives everything at once. A large job does not fit in memory that way, so a [`Source`]
//! hands over one part at a time, or one thread at a time on a joint event table.

mod encoding;
mod hooked;
mod join;
mod nearby;
pub mod tau_file;
pub mod tau_merged;
mod tau_repair;
mod tau_thread;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use ktau_core::format::{output, record, tau};
use ktau_core::glob::Glob;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Profile, Thread};

pub(crate) use self::encoding::decode_text;
pub use self::encoding::shown;
use self::join::Joiner;
use self::tau_file::TauFile;
use self::tau_merged::{MergedError, MergedThread};
use self::tau_repair::Repair;
use self::tau_thread::HOST_KEY;
pub use self::tau_thread::profile_of_tau_files;
use crate::history::{self, History, Window};
use crate::names::program_name;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Directory(#[from] output::Error),
    #[error(transparent)]
    History(#[from] history::Error),
    #[error(
        "only a history has windows: record one with `ktaud --history 1h`. For a window of a \
         trace, use `ktau replay`"
    )]
    NoHistory,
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
    #[error("{}: {cause}", shown(.path))]
    Merged { path: PathBuf, cause: MergedError },
    #[error("{} holds several .ppk files; name one of them", shown(.0))]
    SeveralPacked(PathBuf),
    #[error("{} holds no profile; {}", shown(.path), .nearby.as_deref().unwrap_or(
        "give the directory that `ktaud -o` or PROFILEDIR named, once the run has ended or \
         written a snapshot"
    ))]
    Empty { path: PathBuf, nearby: Option<String> },
    #[error("{} is of another run than the records beside it; move it away", shown(.0))]
    MixedRuns(PathBuf),
    #[error(
        "no thread matches the choice of ranks, pids, programs, cgroups and threads; `--by thread` lists them"
    )]
    NoThreadSelected,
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
    /// Patterns for the names of programs.
    pub programs: Vec<String>,
    /// Patterns for the paths of cgroups, or for any one name in such a path.
    pub cgroups: Vec<String>,
}

impl Selection {
    pub fn is_all(&self) -> bool {
        self.nodes.is_empty()
            && self.pids.is_empty()
            && self.threads.is_empty()
            && self.programs.is_empty()
            && self.cgroups.is_empty()
    }

    /// The threads of a trace have no N yet, so their rank stands for it.
    pub fn allows_traced(&self, thread: &Thread) -> bool {
        self.allows(&Thread { node: thread.rank.unwrap_or(0), ..thread.clone() })
            && self.allows_program(thread)
    }

    /// `threads` are in order, so each process begins with the thread that names its program.
    pub fn apply(&self, threads: &mut Vec<Thread>) {
        let mut process = None;
        threads.retain(|thread| {
            let id = (thread.node, thread.context);
            process.take_if(|(last, _)| *last != id);
            let (_, is_allowed) = *process.get_or_insert_with(|| (id, self.allows_program(thread)));
            is_allowed && self.allows(thread)
        });
    }

    fn allows_program(&self, thread: &Thread) -> bool {
        let matches = |wanted: &String| Glob::text(wanted).matches(program_name(thread));
        self.programs.is_empty() || self.programs.iter().any(matches)
    }

    fn allows(&self, thread: &Thread) -> bool {
        let named = |wanted: &String| {
            wanted.parse() == Ok(thread.tid) || Glob::text(wanted).matches(&thread.name)
        };
        let holds = |wanted: &String| {
            let (glob, path) = (Glob::text(wanted), thread.cgroup.as_deref().unwrap_or_default());
            let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
            ancestors
                .chain([path])
                .chain(path.split('/'))
                .any(|it| !it.is_empty() && glob.matches(it))
        };
        (self.cgroups.is_empty() || self.cgroups.iter().any(holds))
            && (self.nodes.is_empty() || self.nodes.contains(&thread.node))
            && (self.pids.is_empty() || self.pids.contains(&thread.pid))
            && (self.threads.is_empty() || self.threads.iter().any(named))
    }
}

#[derive(Clone, Debug)]
enum Part {
    Record(PathBuf),
    /// The intervals of one host.
    History(History),
    /// One thread's N, C and T, and its file in each metric.
    Tau([i64; 3], Vec<PathBuf>, ProcessMetadata),
    /// One thread of this file.
    Merged(Arc<Path>, Arc<MergedThread>),
}

/// Shared by the threads of a process. The first one that names its host fills it in.
type ProcessMetadata = Arc<OnceLock<BTreeMap<String, String>>>;

/// An output directory that is read part by part. A part is what one collector wrote, or one
/// thread of a TAU profile.
pub struct Source {
    parts: Vec<Part>,
    history: Option<History>,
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
        let history = if metadata.is_dir() { History::open(path)? } else { None };
        let parts = if let Some(history) = &history {
            history.by_host().map(Part::History).collect()
        } else if metadata.is_dir() {
            directory_parts(path, &mut warnings)?
        } else if path.extension().is_some_and(|extension| extension == "record") {
            vec![Part::Record(path.into())]
        } else if tau_merged::is_named_so(path) {
            merged_parts(path)?
        } else {
            if nearby::holds_run(nearby::parent(path)) {
                warnings.push(format!(
                    "this file is for TAU's tools, and has kernel routines as functions; \
                     `ktau report {}` shows the whole run, with the kernel's groups",
                    shown(nearby::or_current(nearby::parent(path)))
                ));
            }
            vec![Part::Tau(
                tau_numbers(path).unwrap_or_default(),
                vec![path.into()],
                Arc::default(),
            )]
        };
        if parts.is_empty() {
            // A run that has claimed the directory has yet to write.
            let nearby = nearby::suggestion(path, path).filter(|_| !nearby::holds_run(path));
            return Err(Error::Empty { path: path.into(), nearby });
        }
        let (selection, progress) = (Selection::default(), Box::new(|_, _| {}));
        Ok(Self { parts, history, warnings, selection, progress })
    }

    /// The intervals that it reads, if it is a history.
    pub fn history(&self) -> Option<&History> {
        self.history.as_ref()
    }

    /// Reads only this window of a history from now on.
    pub fn narrow(&mut self, window: &Window) -> Result<(), Error> {
        let history = self.history.as_mut().ok_or(Error::NoHistory)?;
        history.narrow(window)?;
        self.parts = history.by_host().map(Part::History).collect();
        Ok(())
    }

    /// A source for a window of this history, with the same choice of threads.
    pub fn within(&self, window: &Window) -> Result<Self, Error> {
        let (history, selection) = (self.history.clone(), self.selection.clone());
        let progress = Box::new(|_, _| {});
        let mut part =
            Self { parts: Vec::new(), history, warnings: Vec::new(), selection, progress };
        part.narrow(window).map(|()| part)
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
            self.selection.apply(&mut part.threads);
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
        let mut profile = match self {
            Self::Record(path) => record::decode(&read(path)?)
                .map_err(|cause| Error::Record { path: path.clone(), cause })?,
            Self::History(history) => history.sum()?,
            Self::Tau(numbers, paths, process) => read_tau(*numbers, paths, process)?,
            Self::Merged(path, thread) => repaired(thread.numbers, thread.files(), |_, _| {
                format!("{}, thread {}", shown(path), thread.label())
            }),
        };
        profile.threads.sort_by_key(numbers);
        hooked::name_functions(&mut profile);
        for thread in &mut profile.threads {
            thread.metadata.entry(HOST_KEY.into()).or_insert_with(|| profile.run.host.clone());
        }
        Ok(profile)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|cause| Error::Read { path: path.into(), cause })
}

fn read_tau(
    numbers: [i64; 3],
    paths: &[PathBuf],
    process: &ProcessMetadata,
) -> Result<Profile, Error> {
    let mut files = Vec::new();
    for path in paths {
        let mut file = tau_file::parse(&read(path)?).map_err(|cause| match tau_numbers(path) {
            None if cause.line == 1 => Error::NoProfile(path.clone()),
            _ => Error::Tau { path: path.clone(), cause },
        })?;
        if file.metadata.contains_key(HOST_KEY) {
            process.get_or_init(|| tau_file::process_metadata(&file.metadata));
        } else {
            for (key, value) in process.get().into_iter().flatten() {
                file.metadata.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        files.push(file);
    }
    Ok(repaired(numbers, files, |file, line| format!("{}:{line}", shown(&paths[file]))))
}

/// `place` tells the reader where a line of one of the `files` is.
fn repaired(
    numbers: [i64; 3],
    mut files: Vec<TauFile>,
    place: impl Fn(usize, usize) -> String,
) -> Profile {
    /// The loss counts the rest.
    const MOST_WARNINGS: usize = 10;
    let mut repairs = Vec::new();
    for (index, file) in files.iter_mut().enumerate() {
        let located = |Repair { line, text }| format!("{}: {text}", place(index, line));
        repairs.extend(tau_repair::repair(file).into_iter().map(located));
    }
    // TAU's node -1 is a program that never set one.
    let mut profile = profile_of_tau_files(numbers.map(|n| n.try_into().unwrap_or(0)), &files);
    if !repairs.is_empty() {
        profile.losses.add(Loss::TauRowsRepaired, repairs.len() as u64);
        profile.warnings.extend(repairs.into_iter().take(MOST_WARNINGS));
    }
    profile
}

/// A collector writes its record first. So TAU's files are its own if a record has come meanwhile.
fn directory_parts(dir: &Path, warnings: &mut Vec<String>) -> Result<Vec<Part>, Error> {
    let of_tau = current_records(dir, &mut Vec::new())?.is_empty().then(|| tau_parts(dir));
    let records = current_records(dir, warnings)?;
    of_tau.filter(|_| records.is_empty()).unwrap_or(Ok(records))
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

fn merged_parts(path: &Path) -> Result<Vec<Part>, Error> {
    let file = fs::File::open(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
    let threads =
        tau_merged::parse(file).map_err(|cause| Error::Merged { path: path.into(), cause })?;
    let path: Arc<Path> = path.into();
    Ok(threads.into_iter().map(|thread| Part::Merged(path.clone(), thread.into())).collect())
}

/// The one file among `paths` that holds a whole job.
fn merged_in(dir: &Path, paths: &[PathBuf]) -> Result<Option<PathBuf>, Error> {
    let named = tau_merged::FILE_NAMES.map(|name| dir.join(name));
    let mut packed = paths.iter().filter(|path| tau_merged::has_extension(path, "ppk"));
    match (named.into_iter().find(|path| paths.contains(path)), packed.next(), packed.next()) {
        (None, Some(_), Some(_)) => Err(Error::SeveralPacked(dir.into())),
        (named, packed, _) => Ok(named.or(packed.cloned())),
    }
}

/// The profiles at the top or, as in ParaProf, those in `MULTI__*` if there are none, or else a
/// merged one.
fn tau_parts(dir: &Path) -> Result<Vec<Part>, Error> {
    let list = |dir: &Path| {
        let entries = fs::read_dir(dir).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
        });
        entries.map_err(|cause| Error::Read { path: dir.into(), cause })
    };
    let top = list(dir)?;
    let mut paths = top.clone();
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
    if threads.is_empty()
        && let Some(merged) = merged_in(dir, &top)?
    {
        return merged_parts(&merged);
    }
    let mut processes: BTreeMap<[i64; 2], ProcessMetadata> = BTreeMap::new();
    let part = |(numbers @ [node, context, _], paths): ([i64; 3], _)| {
        Part::Tau(numbers, paths, processes.entry([node, context]).or_default().clone())
    };
    Ok(threads.into_iter().map(part).collect())
}
