//! Places and removes the uprobes of `--probe` and `--usdt`.
//!
//! A probe bound to one process is lost by its children, and placing it again loses their first
//! calls. So while children are followed, a file's probes go into every process that runs it, and
//! the eBPF program ignores the others. The libraries that all programs run, which ktaud knows by
//! running them itself, are the exception: those are probed process by process.

pub mod catalog;
mod forecast;
pub mod list;
pub mod wishes;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use ktau_core::losses::PROBES_PLACED_LATE;
use ktau_core::{text, units};
use ktau_symbols::{ElfFile, FileId, mapped_files};

use self::catalog::{Cookie, Errand, SharedCatalog};
use self::wishes::{OpenFile, Wishes};
use crate::cli::ProfileArgs;
use crate::kernel::uprobe::{Breakpoint, ProbeProgram};
use crate::ledger::Entry;
use crate::target::Target;

/// Descriptors that the daemon needs for other things.
const SPARE_DESCRIPTORS: u64 = 128;
/// Each removal of a link waits for a grace period. Several can wait for the same one.
const REMOVERS: usize = 8;
/// Removing more links than this takes long enough to need a word of explanation.
const MANY_LINKS: usize = 32;

/// A process, with the time of its start in case its pid is reused. `None` is every process.
type Scope = Option<(u32, u64)>;

struct ProbedFile {
    open: OpenFile,
    /// Their cookies are their points' numbers until they are placed.
    breakpoints: Vec<Breakpoint>,
    is_everywhere: bool,
    /// Each link with the points that it holds.
    links: HashMap<Scope, Vec<(OwnedFd, Vec<u32>)>>,
}

/// The probes that a run needs, found before anything is loaded.
pub struct Plan {
    wishes: Wishes,
    follows: bool,
    pub catalog: SharedCatalog,
    errands: Receiver<Errand>,
    files: Vec<ProbedFile>,
    /// What each file that has been seen needs, by the id that opening it gives and by the id
    /// that /proc gives, and by whether it was the program.
    opened: HashMap<(FileId, bool), Option<usize>>,
    mapped: HashMap<(FileId, bool), Option<usize>>,
    system_libraries: HashSet<FileId>,
    /// Not yet passed on.
    warnings: Vec<String>,
}

struct Prober {
    plan: Plan,
    program: ProbeProgram,
    ledger: Sender<Entry>,
    links_made: u16,
}

/// A prober at work on its own thread.
pub struct Probing {
    errands: Sender<Errand>,
    thread: JoinHandle<Prober>,
}

/// The placed probes. Dropping them takes a while.
pub struct Placed(Vec<OwnedFd>);

impl Placed {
    pub fn remove(self) {
        if self.0.len() > MANY_LINKS {
            crate::say!(
                "the profile is complete. The kernel now removes the probes in {} steps, which can \
                 take a tenth of a second each",
                self.0.len()
            );
        }
    }
}

fn plugin_folders(command: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside = Path::new(&command[0]).parent().map(Path::to_owned);
    let named = command[1..]
        .iter()
        .filter_map(|word| Path::new(word).is_file().then(|| Path::new(word).parent())?)
        .map(Path::to_owned);
    std::env::split_paths(&listed)
        .chain(beside)
        .chain(named)
        .chain([PathBuf::from(".")])
        .collect::<Vec<_>>()
        .into_iter()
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
            files.extend(forecast::plugin_files(&plan.wishes, plugin_folders(&args.command)));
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
    fn files_of(&mut self, pid: u32) -> Vec<usize> {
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
        self.files.push(ProbedFile {
            open,
            breakpoints: breakpoints.collect(),
            is_everywhere,
            links: HashMap::new(),
        });
        self.opened.insert((id, is_program), Some(self.files.len() - 1));
        Some(self.files.len() - 1)
    }

    /// Places the probes for the followed `pids`, or for a `launched` child that has yet to execute
    /// its command, and then goes on watching for new code.
    pub fn start(
        self,
        program: ProbeProgram,
        ledger: Sender<Entry>,
        pids: &[u32],
        launched: bool,
    ) -> Result<Probing> {
        let errands = self.catalog.errands.clone();
        let mut prober = Prober { plan: self, program, ledger, links_made: 0 };
        for &pid in pids {
            let files = if launched {
                (0..prober.plan.files.len()).collect()
            } else {
                prober.plan.files_of(pid)
            };
            files.into_iter().try_for_each(|file| prober.cover(file, pid).map(drop))?;
        }
        prober.pass_on_warnings();
        let thread = std::thread::Builder::new()
            .name("ktaud-prober".to_owned())
            .spawn(move || prober.work())?;
        Ok(Probing { errands, thread })
    }
}

impl Prober {
    fn work(mut self) -> Self {
        while let Ok(first) = self.plan.errands.recv() {
            let (mut pids, mut throttles) = (BTreeSet::new(), false);
            for errand in std::iter::once(first).chain(self.plan.errands.try_iter()) {
                match errand {
                    Errand::Scan(pid) => _ = pids.insert(pid),
                    Errand::Throttle => throttles = true,
                    Errand::Stop => return self.stop(),
                }
            }
            pids.into_iter().for_each(|pid| self.scan(pid));
            if throttles {
                self.remove_throttled();
            }
            self.pass_on_warnings();
        }
        self
    }

    fn stop(mut self) -> Self {
        self.plan.warnings.extend(self.plan.wishes.unmet());
        self.pass_on_warnings();
        self
    }

    fn scan(&mut self, pid: u32) {
        for file in self.plan.files_of(pid) {
            let path = self.plan.files[file].open.file().path().display().to_string();
            match self.cover(file, pid) {
                Ok(false) => {}
                Ok(true) => {
                    let _ = self.ledger.send(Entry::Losses(PROBES_PLACED_LATE, 1));
                    self.plan.warnings.push(format!(
                        "the probes in {path} were placed a moment after a process began to run it, so its \
                         first calls may be missing"
                    ));
                }
                Err(_) if start_time(pid).is_none() => {}
                Err(error) => self.plan.warnings.push(format!("{error:#}")),
            }
        }
    }

    /// True if the process did not have the file's probes yet.
    fn cover(&mut self, index: usize, pid: u32) -> Result<bool> {
        let file = &mut self.plan.files[index];
        let scope =
            if file.is_everywhere { None } else { Some((pid, start_time(pid).unwrap_or(0))) };
        if file.links.contains_key(&scope) {
            return Ok(false);
        }
        let ended = file.links.extract_if(|scope, _| {
            scope.is_some_and(|(pid, started)| start_time(pid) != Some(started))
        });
        remove_in_background(ended.flat_map(|(_, links)| links).map(|(link, _)| link).collect());
        // A failure is reported once.
        file.links.insert(scope, Vec::new());
        let links = self.place(index, scope)?;
        self.plan.files[index].links.insert(scope, links);
        Ok(true)
    }

    /// Places the file's breakpoints that serve a region which is not throttled.
    fn place(&mut self, index: usize, scope: Scope) -> Result<Vec<(OwnedFd, Vec<u32>)>> {
        self.links_made = self.links_made.wrapping_add(1);
        let file = &self.plan.files[index];
        let catalog = self.plan.catalog.lock();
        let (points, breakpoints): (Vec<u32>, Vec<Breakpoint>) = (file.breakpoints.iter())
            .filter(|breakpoint| catalog.is_needed(breakpoint.cookie as u32))
            .map(|&breakpoint| {
                let cookie = Cookie { point: breakpoint.cookie as u32, link: self.links_made };
                (
                    cookie.point,
                    Breakpoint {
                        cookie: cookie.encode(&catalog.points[cookie.point as usize]),
                        ..breakpoint
                    },
                )
            })
            .unzip();
        drop(catalog);
        if points.is_empty() {
            return Ok(Vec::new());
        }
        let path = file.open.file().path().display();
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .current
            .unwrap_or(u64::MAX);
        ensure!(
            self.program.batches || points.len() as u64 + SPARE_DESCRIPTORS <= limit,
            "{path} needs {}, and this kernel takes a descriptor for each, of which ktaud may have {limit}: \
             narrow the pattern, raise `ulimit -n`, or use Linux 6.10 or later",
            units::counted(points.len() as u64, "probe"),
        );
        let placed = self.program.place(
            &file.open.file().attach_path(),
            &breakpoints,
            scope.map(|(pid, _)| pid),
        );
        let links = placed.with_context(|| format!("the kernel refuses the probes in {path}"))?;
        let per_link = points.len() / links.len();
        Ok(links.into_iter().zip(points.chunks(per_link).map(<[u32]>::to_vec)).collect())
    }

    /// A batch cannot shrink, so a smaller one replaces it. The ledger drops the double hits of the
    /// moment in which both are there.
    fn remove_throttled(&mut self) {
        for index in 0..self.plan.files.len() {
            for (scope, links) in std::mem::take(&mut self.plan.files[index].links) {
                let catalog = self.plan.catalog.lock();
                let (mut kept, mut outdated): (Vec<_>, Vec<_>) = links
                    .into_iter()
                    .partition(|(_, points)| points.iter().all(|&point| catalog.is_needed(point)));
                drop(catalog);
                if self.program.batches && !outdated.is_empty() {
                    match self.place(index, scope) {
                        Ok(smaller) => kept = smaller,
                        Err(_) => kept.append(&mut outdated),
                    }
                }
                // Waiting here keeps a third batch from joining the two.
                drop(Placed(outdated.into_iter().map(|(link, _)| link).collect()));
                self.plan.files[index].links.insert(scope, kept);
            }
        }
    }

    fn pass_on_warnings(&mut self) {
        for warning in self.plan.warnings.drain(..) {
            let _ = self.ledger.send(Entry::Warning(warning));
        }
    }
}

impl Probing {
    pub fn watcher(&self) -> impl Fn(u32) + use<> {
        let errands = self.errands.clone();
        move |pid| _ = errands.send(Errand::Scan(pid))
    }

    /// Has the prober say its last, and leaves the probes where they are.
    pub fn stop(self) -> Placed {
        let _ = self.errands.send(Errand::Stop);
        let files = self.thread.join().map(|prober| prober.plan.files).unwrap_or_default();
        Placed(
            files
                .into_iter()
                .flat_map(|file| file.links.into_values().flatten())
                .map(|(link, _)| link)
                .collect(),
        )
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        let share = self.0.len().div_ceil(REMOVERS);
        std::thread::scope(|scope| {
            while !self.0.is_empty() {
                let links = self.0.split_off(self.0.len().saturating_sub(share));
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(links));
            }
        });
    }
}

pub fn remove_in_background(links: Vec<OwnedFd>) {
    if !links.is_empty() {
        let _ = std::thread::Builder::new().spawn(move || drop(links));
    }
}

fn start_time(pid: u32) -> Option<u64> {
    Some(procfs::process::Process::new(pid as i32).ok()?.stat().ok()?.starttime)
}
