//! `ktaud --list`: shows what a pattern would probe, and probes nothing.

use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::{Result, bail};
use ktau_core::{text, units};

use super::forecast;
use super::wishes::Wishes;
use crate::cli::ProfileArgs;
use crate::target::Target;

pub fn run(args: &ProfileArgs) -> Result<u8> {
    let mut wishes = Wishes::new(&args.list, &[])?;
    let mut files = Vec::new();
    if args.command.is_empty() {
        for pid in Target::find(args, None)?.running() {
            let mapped = ktau_symbols::mapped_files(pid)?.into_iter();
            for file in mapped.filter(|file| wishes.concern(&file.path, file.is_program)) {
                files.push((file.open()?, file.is_program));
            }
        }
    } else {
        files = forecast::own_files(&args.command)?.0;
        files.extend(forecast::plugin_files(&wishes, &args.command));
    }
    let (mut seen, mut listing) = (std::collections::HashSet::new(), String::new());
    for (file, is_program) in files.into_iter().filter(|(file, _)| seen.insert(file.id())) {
        let path = file.path().display().to_string();
        let (plan, _) = wishes.plan(file, is_program)?;
        let mut probes = vec![0; plan.regions.len()];
        for (_, point) in plan.points.values() {
            point
                .chunk_by(|a, b| a.0 == b.0)
                .for_each(|actions| probes[actions[0].0 as usize] += 1);
        }
        let found = plan
            .regions
            .into_iter()
            .zip(probes)
            .map(|(region, count)| (region.name, units::counted(count, "probe")));
        let refused =
            plan.refused.into_iter().map(|(name, reason)| (name, format!("refused: {reason}")));
        let mut rows: Vec<_> = found.chain(refused).collect();
        rows.sort();
        for (name, verdict) in rows {
            let _ = writeln!(
                listing,
                "{}\t{}\t{}",
                text::printable(&name),
                text::printable(&path),
                text::printable(&verdict)
            );
        }
    }
    let _ = std::io::stdout().write_all(listing.as_bytes());
    match wishes.unmet().first() {
        Some(unmet) => bail!("{}", text::printable(unmet)),
        None => Ok(0),
    }
}
