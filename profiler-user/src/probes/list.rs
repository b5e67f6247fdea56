//! `ktaud --list`: shows what a pattern would probe, and probes nothing.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::{Result, bail};
use ktau_core::text::printable;
use ktau_core::units::counted;
use ktau_symbols::{Refusal, mapped_files};

use super::file_plan::FilePlan;
use super::forecast::{self, Files};
use super::specs::ProbeSpecs;
use crate::model::Subject;

/// Prints a line of name, file and verdict for each function and static probe that matches.
pub fn list(patterns: &[String], subject: &Subject) -> Result<()> {
    let mut specs = ProbeSpecs::new(patterns, &[])?;
    let (mut seen, mut listing) = (HashSet::new(), String::new());
    for (file, is_program) in files(&specs, subject)? {
        if !seen.insert(file.id()) {
            continue;
        }
        let mut rows = function_rows(specs.plan(&file, is_program)?);
        rows.sort();
        for (name, sites) in specs.static_probes_matching(&file) {
            rows.push((
                name,
                format!("static probe for --usdt, {}", counted(sites as u64, "site")),
            ));
        }
        let path = printable(&file.path().to_string_lossy());
        for (name, verdict) in rows {
            let _ = writeln!(listing, "{}\t{path}\t{}", printable(&name), printable(&verdict));
        }
    }
    let _ = std::io::stdout().write_all(listing.as_bytes());
    match specs.unmet().first() {
        Some(unmet) => bail!("{}", printable(unmet)),
        None => Ok(()),
    }
}

fn files(specs: &ProbeSpecs, subject: &Subject) -> Result<Files> {
    let mut files = Vec::new();
    match subject {
        Subject::Command(command) => {
            files = forecast::own_files(command)?.0;
            files.extend(forecast::plugin_files(specs, command));
        }
        Subject::Running(pids) => {
            let mut seen = HashSet::new();
            for &pid in pids {
                for file in mapped_files(pid)?.into_iter().filter(|file| seen.insert(file.id)) {
                    match file.open() {
                        Ok(open) => files.push((open, file.is_program)),
                        Err(error) if specs.concern(&file.path, file.is_program) => bail!(error),
                        Err(_) => {}
                    }
                }
            }
        }
    }
    Ok(files)
}

fn function_rows(plan: FilePlan) -> Vec<(String, String)> {
    let mut probes = vec![0; plan.regions.len()];
    for point in plan.points.values() {
        for actions in point.actions.chunk_by(|a, b| a.0 == b.0) {
            probes[actions[0].0 as usize] += 1;
        }
    }
    let mut rows = Vec::new();
    for (region, probes) in plan.regions.into_iter().zip(probes) {
        let name = match &*region.file {
            "" => region.name,
            file => format!("{} ({file})", region.name),
        };
        rows.push((name, counted(probes, "probe")));
    }
    for (name, refusal) in plan.refused {
        let verdict = if refusal == Refusal::Forwarder { "not needed" } else { "refused" };
        rows.push((name, format!("{verdict}: {refusal}")));
    }
    rows
}
