//! Decides which files get which probes.
//!
//! A probe bound to one process is lost by its children, and placing it again loses their first
//! calls. So while children are followed, a file's probes go into every process that runs it, and
//! the eBPF program ignores the others. The libraries that all programs run, which ktaud knows by
//! running them itself, are the exception: those are probed process by process.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use ktau_core::text;
use ktau_symbols::{ElfFile, FileId, mapped_files};

use super::catalog::{Errand, SharedCatalog};
use super::forecast;
use super::wishes::{OpenFile, Wishes};
use crate::cli::ProfileArgs;
use crate::kernel::uprobe::Breakpoint;
use crate::target::Target;

pub(super) struct ProbedFile {
    pub open: OpenFile,
    /// Their cookies are their points' numbers until they are placed.
    pub breakpoints: Vec<Breakpoint>,
    pub is_everywhere: bool,
}

/// The probes that a run needs, found before anything is loaded.
pub struct Plan {
    pub(super) wishes: Wishes,
    follows: bool,
    pub catalog: SharedCatalog,
    pub(super) errands: Receiver<Errand>,
    pub(super) files: Vec<ProbedFile>,
    /// What each file that has been seen needs, by the id that opening it gives and by the id
    /// that /proc gives, and by whether it was the program.
    opened: HashMap<(FileId, bool), Option<usize>>,
    mapped: HashMap<(FileId, bool), Option<usize>>,
    system_libraries: HashSet<FileId>,
    /// Not yet passed on.
    pub(super) warnings: Vec<String>,
}

impl Plan {
    /// `None` if the run has no probes.
    pub fn make(args: &ProfileArgs, target: &Target) -> Result<Option<Self>> {
        if args.probe.is_empty() && args.usdt.is_empty() {
            return Ok(None);
        }
        let (sender, errands) = mpsc::channel();
        let own = mapped_files(std::process::id()).unwrap_or_default();
        let mut plan = Self {
            wishes: Wishes::new(&args.probe, &args.usdt)?,
            follows: !args.no_follow,
            catalog: SharedCatalog::new(sender, args.keep_hot),
            errands,
            files: Vec::new(),
            opened: HashMap::new(),
            mapped: HashMap::new(),
            system_libraries: own
                .iter()
                .filter(|file| !file.is_program)
                .filter_map(|file| Some(file.open().ok()?.id()))
                .collect(),
            warnings: Vec::new(),
        };
        let mut is_settled = true;
        if args.command.is_empty() {
            let running = target.running();
            is_settled = !running.is_empty();
            running.into_iter().for_each(|pid| _ = plan.files_of(pid));
        } else if let Ok((mut files, starts_others)) = forecast::own_files(&args.command) {
            is_settled = !(starts_others && plan.follows);
            files.extend(forecast::plugin_files(&plan.wishes, &args.command));
            if plan.follows {
                files.extend(forecast::mentioned_files(&args.command));
            }
            files.into_iter().for_each(|(file, is_program)| _ = plan.consider(file, is_program));
        }
        if is_settled {
            plan.wishes.check()?;
        }
        plan.wishes
            .unmet()
            .iter()
            .for_each(|unmet| crate::say!("so far, {}", text::printable(unmet)));
        Ok(Some(plan))
    }

    /// The files of a process that have probes.
    pub(super) fn files_of(&mut self, pid: u32) -> Vec<usize> {
        let mut files = mapped_files(pid).unwrap_or_default();
        files.retain(|file| self.wishes.concern(&file.path, file.is_program));
        let indices = files.into_iter().filter_map(|file| {
            if let Some(&known) = self.mapped.get(&(file.id, file.is_program)) {
                return known;
            }
            // A process that has ended or moved on is no news.
            let index = self.consider(file.open().ok()?, file.is_program);
            self.mapped.insert((file.id, file.is_program), index);
            index
        });
        indices.collect()
    }

    fn consider(&mut self, file: ElfFile, is_program: bool) -> Option<usize> {
        let (id, path) = (file.id(), file.path().display().to_string());
        let known = self
            .opened
            .get(&(id, is_program))
            .or(self.opened.get(&(id, !is_program)).filter(|known| known.is_some()));
        if let Some(&known) = known {
            return known;
        }
        self.opened.insert((id, is_program), None);
        let planned = self.wishes.plan(file, is_program);
        let (plan, open) = planned
            .map_err(|error| self.warnings.push(format!("cannot probe {path}: {error:#}")))
            .ok()?;
        self.warnings.extend(
            plan.refused.iter().map(|(name, reason)| format!("{name} is not probed: {reason}")),
        );
        if plan.points.is_empty() {
            return None;
        }
        let mut catalog = self.catalog.lock();
        let first_region = catalog.regions.len() as u32;
        catalog.regions.extend(plan.regions);
        let breakpoints = plan.points.into_iter().map(|(offset, (semaphore_offset, point))| {
            catalog.points.push(
                point.into_iter().map(|(region, action)| (first_region + region, action)).collect(),
            );
            Breakpoint { offset, semaphore_offset, cookie: catalog.points.len() as u64 - 1 }
        });
        let is_everywhere = self.follows && !self.system_libraries.contains(&id);
        self.files.push(ProbedFile { open, breakpoints: breakpoints.collect(), is_everywhere });
        self.opened.insert((id, is_program), Some(self.files.len() - 1));
        Some(self.files.len() - 1)
    }
}
