//! The links that hold each file's breakpoints, and the processes that they are bound to.
//!
//! The kernel offers two reaches. A system-wide link puts its breakpoints into every process that
//! maps the file, and nothing can exempt one. A link that is bound to a process runs its program
//! in that process alone: a forked child inherits the breakpoints, but its hits are ignored, and
//! without batches each is removed at its first hit. A perf event with `inherit` is no way out,
//! since every fork would read the uprobe's path anew, from the target's memory and with its
//! privileges, and fail. So each new process needs links of its own, which come a moment late.

use std::collections::HashMap;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, ensure};
use ktau_core::units::counted;
use rustix::process::{Resource, getrlimit};

use super::plan::{FileIndex, Plan};
use super::removal::{Placed, Retired};
use crate::bpf::uprobe::{Breakpoint, ProbeProgram};
use crate::model::catalog::Cookie;

/// Descriptors that the daemon needs for other things.
const SPARE_DESCRIPTORS: u64 = 128;

/// Which processes a link reaches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reach {
    SystemWide,
    /// The kernel finds a process's memory through one of its threads.
    ProcessOf {
        thread: u32,
    },
}

struct Link {
    descriptor: OwnedFd,
    points: Vec<u32>,
}

pub struct Links {
    pub program: ProbeProgram,
    /// A file that the kernel has refused is here too, without links, and is not tried again.
    placed: HashMap<Reach, HashMap<FileIndex, Vec<Link>>>,
    pub retired: Retired,
    /// Tells the hits of a batch from those of its replacement.
    serial: u16,
}

impl Links {
    pub fn new(program: ProbeProgram) -> Self {
        let retired = Retired::new(program.has_batches());
        Self { program, placed: HashMap::new(), retired, serial: 0 }
    }

    pub fn files(&self, reach: Reach) -> impl Iterator<Item = FileIndex> {
        self.placed.get(&reach).into_iter().flat_map(HashMap::keys).copied()
    }

    pub fn add(&mut self, plan: &Plan, file: FileIndex, reach: Reach) -> Result<()> {
        let links = self.place(plan, file, reach);
        let known = self.placed.entry(reach).or_default().entry(file).or_default();
        known.extend(links?);
        Ok(())
    }

    /// Has the links of a process removed, in due course.
    pub fn retire(&mut self, reach: Reach) {
        let links = self.placed.remove(&reach).into_iter().flat_map(HashMap::into_values).flatten();
        self.retired.extend(links.map(|link| link.descriptor));
    }

    /// Places the file's breakpoints that serve a region which is not throttled.
    fn place(&mut self, plan: &Plan, file: FileIndex, reach: Reach) -> Result<Vec<Link>> {
        self.serial = self.serial.wrapping_add(1);
        let (file, catalog) = (&plan.files[file], plan.catalog.lock());
        let (mut points, mut breakpoints) = (Vec::new(), Vec::new());
        for location in file.locations.iter().filter(|it| catalog.is_needed(it.point)) {
            let cookie = Cookie { point: location.point, link: self.serial };
            points.push(location.point);
            breakpoints.push(Breakpoint {
                offset: location.offset,
                semaphore_offset: location.semaphore_offset.unwrap_or(0),
                cookie: cookie.encode(&catalog.points[location.point as usize]),
            });
        }
        drop(catalog);
        if points.is_empty() {
            return Ok(Vec::new());
        }
        let path = file.file.path().display();
        if let Some(reason) = &self.program.no_batches {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let held = self.placed.values().flat_map(HashMap::values).map(Vec::len).sum::<usize>();
            ensure!(
                (points.len() + held + self.retired.len()) as u64 + SPARE_DESCRIPTORS <= limit,
                "{path} needs {} in each process, with a descriptor for each since {reason}, and \
                 ktaud may have {limit}: narrow the pattern, or raise `ulimit -n`",
                counted(points.len() as u64, "probe"),
            );
        }
        let thread = match reach {
            Reach::SystemWide => None,
            Reach::ProcessOf { thread } => Some(thread),
        };
        let descriptors = (self.program.place(&file.file.attach_path(), &breakpoints, thread))
            .with_context(|| format!("the kernel refuses the probes in {path}"))?;
        let held = points.chunks(points.len() / descriptors.len());
        let link = |(descriptor, points): (_, &[u32])| Link { descriptor, points: points.to_vec() };
        Ok(descriptors.into_iter().zip(held).map(link).collect())
    }

    /// A batch cannot shrink, so a smaller one replaces it. The aggregator drops the double hits of
    /// the moment in which both are there.
    pub fn remove_throttled(&mut self, plan: &Plan) {
        let mut outdated = Vec::new();
        for (reach, files) in std::mem::take(&mut self.placed) {
            for (file, links) in files {
                let catalog = plan.catalog.lock();
                let is_needed = |link: &Link| link.points.iter().all(|&it| catalog.is_needed(it));
                let (mut kept, mut spent): (Vec<_>, Vec<_>) =
                    links.into_iter().partition(is_needed);
                drop(catalog);
                if self.program.has_batches() && !spent.is_empty() {
                    match self.place(plan, file, reach) {
                        Ok(smaller) => kept = smaller,
                        Err(_) => kept.append(&mut spent),
                    }
                }
                outdated.extend(spent.into_iter().map(|link| link.descriptor));
                self.placed.entry(reach).or_default().insert(file, kept);
            }
        }
        // Waiting here keeps a third batch from joining the two.
        drop(Placed(outdated));
    }

    pub fn into_placed(self) -> Placed {
        let links = self.placed.into_values().flat_map(HashMap::into_values).flatten();
        let mut placed = self.retired.into_placed();
        placed.0.extend(links.map(|link| link.descriptor));
        placed
    }
}
