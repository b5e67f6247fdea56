//! Decides which files get which probes.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Result, bail};
use ktau_core::text::printable;
use ktau_symbols::{ElfFile, Error, FileId, MappedFile, mapped_files};

use super::file_plan::FilePlan;
use super::options::ProbeOptions;
use super::specs::ProbeSpecs;
use super::{forecast, process};
use crate::log::say;
use crate::model::Subject;
use crate::model::catalog::{Action, Request, SharedCatalog};

/// An index into [`Plan::files`].
pub(super) type FileIndex = usize;

pub(super) struct ProbedFile {
    /// Probes are attached through its descriptor.
    pub file: ElfFile,
    pub is_program: bool,
    /// Its probes go into every process that runs it.
    pub is_system_wide: bool,
    /// In the order in which to place them.
    pub locations: Vec<Location>,
    /// In the catalog.
    regions: Range<usize>,
}

/// Where a point of the catalog lies in its file.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub point: u32,
    pub offset: u64,
    pub semaphore_offset: Option<u64>,
}

/// The probes that a run needs. It is made before anything is loaded, and grows with new code.
pub struct Plan {
    pub(super) specs: ProbeSpecs,
    pub catalog: SharedCatalog,
    pub(super) requests: Receiver<Request>,
    pub(super) files: Vec<ProbedFile>,
    /// What each file that has been seen needs, by the id that opening it gives and by the id
    /// that /proc gives, and by whether it was the program.
    opened: HashMap<(FileId, bool), Option<FileIndex>>,
    mapped: HashMap<(FileId, bool), Option<FileIndex>>,
    /// With `--probe-system-wide`, the exceptions: the libraries that all programs run, which ktaud
    /// knows by running them itself.
    system_libraries: Option<HashSet<FileId>>,
    /// The first file to have a region of each name.
    first_with_name: HashMap<String, FileIndex>,
    /// From then on the aggregator may have read a region, which must no longer change.
    is_published: bool,
    /// Why the first function was refused.
    first_refusal: Option<String>,
    /// Not yet passed on.
    pub(super) warnings: Vec<String>,
}

impl Plan {
    /// `None` if the run has no probes.
    pub fn make(options: &ProbeOptions, subject: &Subject) -> Result<Option<Self>> {
        if options.is_empty() {
            return Ok(None);
        }
        let (sender, requests) = mpsc::channel();
        let mut plan = Self {
            specs: ProbeSpecs::new(&options.patterns, &options.usdt_regions)?,
            catalog: SharedCatalog::new(sender, options.keeps_hot),
            requests,
            files: Vec::new(),
            opened: HashMap::new(),
            mapped: HashMap::new(),
            system_libraries: options.is_system_wide.then(own_libraries),
            first_with_name: HashMap::new(),
            is_published: false,
            first_refusal: None,
            warnings: Vec::new(),
        };
        let knows_the_programs = match subject {
            Subject::Command(command) => plan.foresee(command, options.follows_children),
            Subject::Running(pids) => {
                for thread in pids.iter().filter_map(|&pid| process::living_thread(pid)) {
                    plan.files_of(thread);
                }
                !pids.is_empty()
            }
        };
        if knows_the_programs {
            plan.specs.check()?;
            if let Some(refusal) = plan.first_refusal.as_ref().filter(|_| plan.files.is_empty())
                && !plan.specs.awaits_a_file()
            {
                bail!("nothing that was asked for can be probed. {}", printable(refusal));
            }
        }
        // A command that cannot be started gets a better message from its launch.
        let has_no_program = matches!(subject, Subject::Command(_)) && plan.opened.is_empty();
        for unmet in plan.specs.unmet().into_iter().filter(|_| !has_no_program) {
            say!("so far, {}", printable(&unmet));
        }
        plan.is_published = true;
        Ok(Some(plan))
    }

    /// Plans for the files that a command is likely to run. False if it may start other programs.
    fn foresee(&mut self, command: &[OsString], follows_children: bool) -> bool {
        let (mut files, starts_others) = match forecast::own_files(command) {
            Ok(found) => found,
            Err(
                ref
                error @ (Error::ForeignMachine { ref path } | Error::Malformed { ref path, .. }),
            ) => {
                self.specs.note_unreadable(path, true, error);
                (Vec::new(), false)
            }
            // It cannot be started, as the launch will say, or it is a script without `#!`.
            Err(_) => (Vec::new(), true),
        };
        files.extend(forecast::plugin_files(&self.specs, command));
        if follows_children {
            files.extend(forecast::mentioned_files(command));
        }
        for (file, is_program) in files {
            self.consider(file, is_program);
        }
        !(starts_others && follows_children)
    }

    /// The files with probes in a thread's process. `None` if it has ended.
    pub(super) fn files_of(&mut self, thread: u32) -> Option<Vec<(FileIndex, MappedFile)>> {
        let all = mapped_files(thread).ok().filter(|all| !all.is_empty())?;
        let mut found = Vec::new();
        for file in all {
            if !self.specs.concern(&file.path, file.is_program) {
                continue;
            }
            let key = (file.id, file.is_program);
            let index = match self.mapped.get(&key) {
                Some(&known) => known,
                None => match file.open() {
                    Ok(open) => self.consider(open, file.is_program),
                    // The process has ended or gone on to other code, and the file may be fine.
                    Err(Error::Io { .. } | Error::Replaced { .. }) if !is_mapped(&file) => {
                        return None;
                    }
                    Err(error) => {
                        self.note_unreadable(&file.path, file.is_program, &error);
                        None
                    }
                },
            };
            self.mapped.insert(key, index);
            found.extend(index.map(|index| (index, file)));
        }
        Some(found)
    }

    fn note_unreadable(&mut self, path: &Path, is_program: bool, error: &Error) {
        if self.specs.note_unreadable(path, is_program, error) {
            self.warnings.push(error.to_string());
        }
    }

    fn consider(&mut self, file: ElfFile, is_program: bool) -> Option<FileIndex> {
        let id = file.id();
        let in_other_role = self.opened.get(&(id, !is_program)).filter(|known| known.is_some());
        if let Some(&known) = self.opened.get(&(id, is_program)).or(in_other_role) {
            return known;
        }
        let index = match self.specs.plan(&file, is_program) {
            Ok(plan) => self.add(file, is_program, plan),
            Err(error) => {
                self.note_unreadable(file.path(), is_program, &error);
                None
            }
        };
        self.opened.insert((id, is_program), index);
        index
    }

    fn add(&mut self, file: ElfFile, is_program: bool, plan: FilePlan) -> Option<FileIndex> {
        let refusals = plan.refusals();
        self.first_refusal = self.first_refusal.take().or_else(|| refusals.first().cloned());
        self.warnings.extend(refusals.into_iter().chain(plan.note_on_parts()));
        if plan.points.is_empty() {
            return None;
        }
        let mut catalog = self.catalog.lock();
        let first_region = catalog.regions.len();
        catalog.regions.extend(plan.regions);
        // In a running process, a call whose start is seen must have its end seen too.
        let mut points = Vec::from_iter(plan.points);
        let starts =
            |&(_, action): &(_, Action)| matches!(action, Action::Enter { .. } | Action::Start);
        points.sort_by_key(|(_, point)| point.actions.iter().any(starts));
        let mut locations = Vec::new();
        for (offset, planned) in points {
            let (point, semaphore_offset) = (catalog.points.len() as u32, planned.semaphore_offset);
            locations.push(Location { point, offset, semaphore_offset });
            let actions = planned.actions.into_iter();
            catalog.points.push(actions.map(|it| (first_region as u32 + it.0, it.1)).collect());
        }
        let regions = first_region..catalog.regions.len();
        drop(catalog);
        let is_system_wide =
            self.system_libraries.as_ref().is_some_and(|it| !it.contains(&file.id()));
        self.files.push(ProbedFile { file, is_program, is_system_wide, locations, regions });
        self.separate_namesakes(self.files.len() - 1);
        Some(self.files.len() - 1)
    }

    /// Gives a row of its own to each function whose name another file has too. Two programs never
    /// share a process, so their rows are apart already.
    fn separate_namesakes(&mut self, index: FileIndex) {
        let (new, mut catalog) = (&self.files[index], self.catalog.lock());
        let mut shared = HashMap::<FileIndex, HashSet<String>>::new();
        for region in &catalog.regions[new.regions.clone()] {
            let first = *self.first_with_name.entry(region.name.clone()).or_insert(index);
            let old = &self.files[first];
            if old.file.path() != new.file.path() && !(old.is_program && new.is_program) {
                for holder in [index].into_iter().chain((!self.is_published).then_some(first)) {
                    shared.entry(holder).or_default().insert(region.name.clone());
                }
            }
        }
        for (holder, names) in shared {
            let label = self.label(holder);
            for region in &mut catalog.regions[self.files[holder].regions.clone()] {
                if names.contains(&region.name) && !region.file.starts_with(&label) {
                    let gap = if region.file.is_empty() { "" } else { ", " };
                    region.file = format!("{label}{gap}{}", region.file);
                }
            }
        }
    }

    /// A file's name, or its path if an earlier file has that name.
    fn label(&self, index: FileIndex) -> String {
        let path = self.files[index].file.path();
        let mut earlier = self.files[..index].iter().map(|earlier| earlier.file.path());
        let is_taken = earlier.any(|other| other != path && other.file_name() == path.file_name());
        let label = path.file_name().filter(|_| !is_taken).unwrap_or(path.as_os_str());
        label.to_string_lossy().into_owned()
    }
}

fn own_libraries() -> HashSet<FileId> {
    let own = mapped_files(std::process::id()).unwrap_or_default();
    let libraries = own.iter().filter(|file| !file.is_program);
    libraries.filter_map(|file| Some(file.open().ok()?.id())).collect()
}

fn is_mapped(file: &MappedFile) -> bool {
    mapped_files(file.pid).is_ok_and(|now| now.iter().any(|mapped| mapped.id == file.id))
}
