//! Places a plan's probes, and then follows new code and throttling on a thread of its own.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use ktau_core::losses::PROBES_PLACED_LATE;
use ktau_core::units;

use super::catalog::{Cookie, Errand};
use super::placed::{Placed, remove_in_background};
use super::plan::Plan;
use crate::kernel::uprobe::{Breakpoint, ProbeProgram};
use crate::ledger::Entry;

/// Descriptors that the daemon needs for other things.
const SPARE_DESCRIPTORS: u64 = 128;

/// A process, with the time of its start in case its pid is reused. `None` is every process.
type Scope = Option<(u32, u64)>;

/// Each link with the points that it holds.
type Links = Vec<(OwnedFd, Vec<u32>)>;

struct Prober {
    plan: Plan,
    /// By the index of a file in the plan.
    links: HashMap<usize, HashMap<Scope, Links>>,
    program: ProbeProgram,
    ledger: Sender<Entry>,
    links_made: u16,
}

/// A prober at work on its own thread.
pub struct Probing {
    errands: Sender<Errand>,
    thread: JoinHandle<Prober>,
}

impl Probing {
    /// Places the probes for the followed `pids`, or for a `launched` child that has yet to execute
    /// its command, and then goes on watching for new code.
    pub fn start(
        plan: Plan,
        program: ProbeProgram,
        ledger: Sender<Entry>,
        pids: &[u32],
        launched: bool,
    ) -> Result<Self> {
        let errands = plan.catalog.errands.clone();
        let mut prober = Prober { plan, links: HashMap::new(), program, ledger, links_made: 0 };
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
        Ok(Self { errands, thread })
    }

    pub fn watcher(&self) -> impl Fn(u32) + use<> {
        let errands = self.errands.clone();
        move |pid| _ = errands.send(Errand::Scan(pid))
    }

    /// Has the prober say its last, and leaves the probes where they are.
    pub fn stop(self) -> Placed {
        let _ = self.errands.send(Errand::Stop);
        let files = self.thread.join().map(|prober| prober.links).unwrap_or_default();
        let links = files.into_values().flat_map(HashMap::into_values).flatten();
        Placed(links.map(|(link, _)| link).collect())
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
        let (file, placed) = (&self.plan.files[index], self.links.entry(index).or_default());
        let scope =
            if file.is_everywhere { None } else { Some((pid, start_time(pid).unwrap_or(0))) };
        if placed.contains_key(&scope) {
            return Ok(false);
        }
        let ended = placed.extract_if(|scope, _| {
            scope.is_some_and(|(pid, started)| start_time(pid) != Some(started))
        });
        remove_in_background(ended.flat_map(|(_, links)| links).map(|(link, _)| link).collect());
        // A failure is reported once.
        placed.insert(scope, Vec::new());
        let links = self.place(index, scope)?;
        self.links.entry(index).or_default().insert(scope, links);
        Ok(true)
    }

    /// Places the file's breakpoints that serve a region which is not throttled.
    fn place(&mut self, index: usize, scope: Scope) -> Result<Links> {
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
            for (scope, links) in std::mem::take(self.links.entry(index).or_default()) {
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
                self.links.entry(index).or_default().insert(scope, kept);
            }
        }
    }

    fn pass_on_warnings(&mut self) {
        for warning in self.plan.warnings.drain(..) {
            let _ = self.ledger.send(Entry::Warning(warning));
        }
    }
}

fn start_time(pid: u32) -> Option<u64> {
    Some(procfs::process::Process::new(pid as i32).ok()?.stat().ok()?.starttime)
}
