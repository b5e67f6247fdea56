//! Looks for what the user asked to probe in each file, and remembers how that has gone.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use ktau_symbols::{Binary, ElfFile, Error, Pattern};

use super::file_plan::FilePlan;
use super::options::UsdtRegion;

/// How the search for a pattern or a static-probe region has gone so far.
enum Outcome {
    /// No file that it applies to has been seen.
    Unseen,
    /// The files have no symbols, which still leaves thread totals.
    NoSymbols(String),
    /// `is_vague` if the complaint has no near names to offer.
    Missing {
        complaint: String,
        is_vague: bool,
    },
    Found,
}

impl Outcome {
    fn note<T>(&mut self, found: Result<T, Error>) -> Option<T> {
        match &found {
            Ok(_) => *self = Self::Found,
            Err(error) => self.note_error(error),
        }
        found.ok()
    }

    /// Keeps the first complaint, which is about the program, unless a later one says more.
    fn note_error(&mut self, error: &Error) {
        let is_vague = matches!(error, Error::NoSymbols { .. } | Error::NoStaticProbes { .. });
        *self = match (&*self, error) {
            (Self::Unseen, Error::NoSymbols { .. }) => Self::NoSymbols(error.to_string()),
            (Self::Unseen, _) => Self::Missing { complaint: error.to_string(), is_vague },
            (Self::NoSymbols(_) | Self::Missing { is_vague: true, .. }, _) if !is_vague => {
                Self::Missing { complaint: error.to_string(), is_vague }
            }
            _ => return,
        };
    }
}

pub struct ProbeSpecs {
    patterns: Vec<(Pattern, Outcome)>,
    usdt_regions: Vec<(UsdtRegion, Outcome)>,
}

impl ProbeSpecs {
    pub fn new(patterns: &[String], usdt_regions: &[UsdtRegion]) -> Result<Self> {
        let patterns = patterns.iter().map(|text| Ok((text.parse()?, Outcome::Unseen)));
        let is_first = |&(index, usdt): &(usize, _)| !usdt_regions[..index].contains(usdt);
        let distinct = usdt_regions.iter().enumerate().filter(is_first);
        Ok(Self {
            patterns: patterns.collect::<Result<_>>()?,
            usdt_regions: distinct.map(|(_, usdt)| (usdt.clone(), Outcome::Unseen)).collect(),
        })
    }

    /// The libraries that patterns name.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter_map(|(pattern, _)| pattern.library())
    }

    /// Whether any spec is about this file. Static probes are looked for in all.
    pub fn concern(&self, path: &Path, is_program: bool) -> bool {
        !self.usdt_regions.is_empty()
            || self.patterns.iter().any(|(pattern, _)| pattern.applies_to(path, is_program))
    }

    /// Returns whether any spec was meant for the file.
    pub fn note_unreadable(&mut self, path: &Path, is_program: bool, error: &Error) -> bool {
        let patterns = self.patterns.iter_mut().filter(|(it, _)| it.applies_to(path, is_program));
        let regions = self.usdt_regions.iter_mut().filter(|_| is_program);
        let mut is_meant = false;
        for outcome in patterns.map(|(_, it)| it).chain(regions.map(|(_, it)| it)) {
            outcome.note_error(error);
            is_meant = true;
        }
        is_meant
    }

    /// The static probes that match a pattern, each as `PROVIDER:NAME` with its number of sites.
    pub fn static_probes_matching(&mut self, file: &ElfFile) -> Vec<(String, usize)> {
        let mut found = Vec::new();
        for probe in file.static_probes().unwrap_or_default() {
            let mut is_match = false;
            for (pattern, outcome) in &mut self.patterns {
                if pattern.matches_static_probe(file.path(), &probe.provider, &probe.name) {
                    (*outcome, is_match) = (Outcome::Found, true);
                }
            }
            if is_match {
                found.push((format!("{}:{}", probe.provider, probe.name), probe.sites.len()));
            }
        }
        found
    }

    pub fn plan(&mut self, file: &ElfFile, is_program: bool) -> Result<FilePlan, Error> {
        let mut plan = FilePlan::default();
        for (usdt, outcome) in &mut self.usdt_regions {
            let probes = file.static_probe(&usdt.start).and_then(|start| {
                let ends = usdt.ends.iter().map(|end| file.static_probe(end));
                Ok((start, ends.collect::<Result<Vec<_>, _>>()?))
            });
            if let Some((start, ends)) = outcome.note(probes) {
                plan.add_static_region(usdt.to_string(), &start, &ends);
            }
        }
        let applies = |pattern: &Pattern| pattern.applies_to(file.path(), is_program);
        let mut patterns: Vec<_> = self.patterns.iter_mut().filter(|it| applies(&it.0)).collect();
        if patterns.is_empty() {
            return Ok(plan);
        }
        let binary = Binary::load(file.try_clone()?)?;
        let mut functions = BTreeMap::new();
        for (pattern, outcome) in &mut patterns {
            for function in outcome.note(binary.find(pattern)).unwrap_or_default() {
                functions.entry(function.address).or_insert(function);
            }
        }
        let mut unasked = Vec::new();
        for mut function in functions.into_values() {
            // A row has room for a few names, which should be those that were asked for.
            let is_asked_for = |name: &str| patterns.iter().any(|it| it.0.matches(name));
            function.aliases.sort_by_key(|name| !is_asked_for(name));
            plan.add_function(&binary, &function);
            let is_named =
                |pattern: &Pattern| pattern.to_string().rsplit(':').next() == Some(&function.name);
            if function.is_start_up_code() && !patterns.iter().any(|it| is_named(&it.0)) {
                unasked.push(function.row_name());
            }
        }
        // Every file has the linker's code, and whoever gives a wildcard means the rest.
        if !plan.points.is_empty() {
            plan.refused.retain(|(name, _)| !unasked.contains(name));
        }
        Ok(plan)
    }

    /// Refuses a spec that the files so far rule out.
    pub fn check(&self) -> Result<()> {
        for (_, outcome) in self.outcomes() {
            if let Outcome::Missing { complaint, .. } = outcome {
                bail!("{complaint}");
            }
        }
        Ok(())
    }

    /// Whether a spec is about a library that has not been loaded, and yet may be.
    pub fn awaits_a_file(&self) -> bool {
        self.outcomes().any(|(_, outcome)| matches!(outcome, Outcome::Unseen))
    }

    /// A sentence for each spec that has found nothing, each sentence once.
    pub fn unmet(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (pattern, outcome) in self.outcomes() {
            let sentence = match (outcome, pattern.filter(|it| it.library().is_some())) {
                (Outcome::Found, _) => continue,
                (Outcome::NoSymbols(complaint) | Outcome::Missing { complaint, .. }, _) => {
                    complaint.clone()
                }
                (Outcome::Unseen, Some(pattern)) => format!(
                    "{pattern} matches nothing: no such library has been seen. /proc/PID/maps \
                     lists those that a process has loaded"
                ),
                (Outcome::Unseen, None) => "no program has been seen to put probes in".to_owned(),
            };
            if !sentences.contains(&sentence) {
                sentences.push(sentence);
            }
        }
        sentences
    }

    fn outcomes(&self) -> impl Iterator<Item = (Option<&Pattern>, &Outcome)> {
        let patterns = self.patterns.iter().map(|(pattern, outcome)| (Some(pattern), outcome));
        patterns.chain(self.usdt_regions.iter().map(|(_, outcome)| (None, outcome)))
    }
}
