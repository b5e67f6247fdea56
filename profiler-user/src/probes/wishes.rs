//! What the user asked to probe, and where that is in a file.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Result, bail};
use ktau_symbols::{Binary, ElfFile, Error, Exit, Pattern};

use super::catalog::{Action, Point, Region, RegionId};

/// `START..END`: two static probes.
#[derive(Clone, Debug)]
pub struct Span {
    start: String,
    end: String,
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once("..") {
            Some((start, end)) if !start.is_empty() && !end.is_empty() => {
                Ok(Self { start: start.to_owned(), end: end.to_owned() })
            }
            _ => Err("name two static probes, as in query__start..query__done"),
        }
    }
}

/// How the search for a pattern or a span has gone so far.
enum Outcome {
    /// No file that it applies to has been seen.
    Unseen,
    Missing(Error),
    Found,
}

pub struct Wishes {
    patterns: Vec<(String, Pattern, Outcome)>,
    spans: Vec<(Span, Outcome)>,
}

/// The probes for one file, with regions numbered from 0.
#[derive(Default)]
pub struct FilePlan {
    pub regions: Vec<Region>,
    /// By file offset, each with its semaphore's offset or 0.
    pub points: BTreeMap<u64, (u64, Point)>,
    /// The functions that cannot be probed, each with the reason.
    pub refused: Vec<(String, String)>,
}

impl FilePlan {
    fn add_region(&mut self, name: String) -> RegionId {
        self.regions.push(Region { name, is_throttled: false });
        self.regions.len() as RegionId - 1
    }

    fn add(&mut self, offset: u64, semaphore: Option<u64>, region: RegionId, action: Action) {
        let (known, point) = self.points.entry(offset).or_default();
        *known = semaphore.unwrap_or(*known);
        point.push((region, action));
    }
}

impl Outcome {
    fn note<T>(&mut self, found: Result<T, Error>) -> Option<T> {
        match (found, &*self) {
            (Ok(found), _) => {
                *self = Self::Found;
                return Some(found);
            }
            // The first file is the program, and near names say more than a stripped file does.
            (Err(error), Self::Unseen) => *self = Self::Missing(error),
            (Err(error @ Error::NoMatch { .. }), Self::Missing(Error::NoSymbols { .. })) => {
                *self = Self::Missing(error)
            }
            _ => {}
        }
        None
    }
}

impl Wishes {
    pub fn new(patterns: &[String], spans: &[Span]) -> Result<Self> {
        let patterns =
            patterns.iter().map(|text| Ok((text.clone(), text.parse()?, Outcome::Unseen)));
        Ok(Self {
            patterns: patterns.collect::<Result<_>>()?,
            spans: spans.iter().map(|span| (span.clone(), Outcome::Unseen)).collect(),
        })
    }

    /// The libraries that patterns name.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter_map(|(_, pattern, _)| pattern.library())
    }

    pub fn concern(&self, path: &std::path::Path, is_program: bool) -> bool {
        !self.spans.is_empty()
            || self.patterns.iter().any(|(_, pattern, _)| pattern.applies_to(path, is_program))
    }

    /// Gives the file back, since probes are attached through its descriptor.
    pub fn plan(&mut self, file: ElfFile, is_program: bool) -> Result<(FilePlan, OpenFile)> {
        let mut plan = FilePlan::default();
        for (span, outcome) in &mut self.spans {
            let ends = file
                .static_probe(&span.start)
                .and_then(|start| Ok([start, file.static_probe(&span.end)?]));
            let Some(ends) = outcome.note(ends) else { continue };
            let region = plan.add_region(format!("{}..{}", span.start, span.end));
            for (probe, action) in ends.into_iter().zip([Action::Start, Action::End]) {
                probe
                    .sites
                    .iter()
                    .for_each(|site| plan.add(site.offset, site.semaphore_offset, region, action));
            }
        }
        let path = file.path().to_owned();
        let mut patterns = self
            .patterns
            .iter_mut()
            .filter(|(_, pattern, _)| pattern.applies_to(&path, is_program))
            .peekable();
        if patterns.peek().is_none() {
            return Ok((plan, OpenFile::Plain(file)));
        }
        let binary = Binary::load(file)?;
        let found = patterns.flat_map(|(_, pattern, outcome)| {
            outcome.note(binary.find(pattern)).unwrap_or_default()
        });
        let functions: BTreeMap<u64, _> =
            found.map(|function| (function.address, function)).collect();
        for function in functions.into_values() {
            let probes = match binary.plan(&function) {
                Ok(probes) => probes,
                Err(refusal) => {
                    plan.refused.push((function.name, refusal.to_string()));
                    continue;
                }
            };
            let region = plan.add_region(function.name);
            for point in probes.points {
                let enter = point.enters.then_some(Action::Enter { loops: probes.loops_to_entry });
                let leave = point.exit.map(|exit| {
                    Action::Leave(if let Exit::TailCallIf(condition) = exit {
                        Some(condition)
                    } else {
                        None
                    })
                });
                enter
                    .into_iter()
                    .chain(leave)
                    .for_each(|action| plan.add(point.offset, None, region, action));
            }
        }
        Ok((plan, OpenFile::WithSymbols(Box::new(binary))))
    }

    /// Refuses a wish that the files so far rule out. A program without symbols still gives thread
    /// totals, and a library may yet be loaded.
    pub fn check(&self) -> Result<()> {
        for (_, outcome) in self.outcomes() {
            match outcome {
                Outcome::Missing(Error::NoSymbols { .. }) | Outcome::Unseen | Outcome::Found => {}
                Outcome::Missing(error) => bail!("{error}"),
            }
        }
        Ok(())
    }

    /// A sentence for each wish that has found nothing.
    pub fn unmet(&self) -> Vec<String> {
        let unmet = self.outcomes().filter_map(|(wish, outcome)| match outcome {
            Outcome::Found => None,
            Outcome::Missing(error) => Some(error.to_string()),
            Outcome::Unseen => Some(format!("{wish} matches nothing: no such library has been loaded. /proc/PID/maps lists those that are")),
        });
        unmet.collect()
    }

    fn outcomes(&self) -> impl Iterator<Item = (&str, &Outcome)> {
        let patterns = self.patterns.iter().map(|(text, _, outcome)| (text.as_str(), outcome));
        patterns.chain(self.spans.iter().map(|(span, outcome)| (span.start.as_str(), outcome)))
    }
}

pub enum OpenFile {
    Plain(ElfFile),
    WithSymbols(Box<Binary>),
}

impl OpenFile {
    pub fn file(&self) -> &ElfFile {
        match self {
            Self::Plain(file) => file,
            Self::WithSymbols(binary) => binary.file(),
        }
    }
}
