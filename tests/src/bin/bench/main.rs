//! Measures ktau, its floors and its peers in turn, and prints ratios with their spread.
//!
//! A ratio is always of two figures of one round.

mod against;
mod cases;
mod conditions;
mod daemon;
mod empty;
mod figures;
mod instrument;
mod kernel;
mod light;
mod means;
mod parallel;
mod probes;
mod programs;
mod python;
mod scopes;
mod soak;
mod stacks;
mod table;
mod waits;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ktau_tests::{Build, Lab};

use crate::means::Means;
use crate::table::Table;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Scopes,
    Kernel,
    Probes,
    Instrument,
    Programs,
    Parallel,
    Python,
    Daemon,
    Stacks,
    Waits,
    Light,
    /// A million processes and a day's worth of intervals. It runs only if it is named
    Soak,
}

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench --")]
struct Options {
    /// Measure these parts alone
    parts: Vec<Part>,
    /// [default: 3; with --against, up to 25 as time allows]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The build to compare with, which `cargo xtask bench --against` makes
    #[arg(long, hide = true, conflicts_with_all = ["parts", "tau"])]
    against: Option<PathBuf>,
    /// With --against, only the cases whose names contain one of these
    #[arg(long, value_name = "TEXT", num_args = 1.., requires = "against")]
    only: Vec<String>,
    /// With --against, begin no round that would end after this long
    #[arg(long, default_value_t = 420, requires = "against")]
    seconds: u64,
    /// Also measure the TAU installation that has `include` and `x86_64/lib/libtau.a` in this
    /// folder
    #[arg(long, value_name = "DIR")]
    tau: Option<PathBuf>,
}

fn main() {
    let options = Options::parse();
    if let Some(folder) = &options.against {
        let (rounds, time) = (options.rounds.unwrap_or(25), Duration::from_secs(options.seconds));
        return against::compare(Build::of_revision(folder), &options.only, rounds, time);
    }
    let rounds = options.rounds.unwrap_or(3);
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    let (mut table, mut redis_losses) = (Table::default(), Means::default());
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        let lab = Lab::quiet();
        if wanted(Part::Scopes) {
            scopes::measure(&lab, &mut table, options.tau.as_deref());
        }
        if wanted(Part::Kernel) {
            kernel::measure(&lab, &mut table);
        }
        if wanted(Part::Probes) {
            probes::measure(&lab, &mut table);
        }
        if wanted(Part::Instrument) {
            instrument::measure(&lab, &mut table);
        }
        if wanted(Part::Programs) {
            programs::measure(&lab, &mut table);
        }
        if wanted(Part::Parallel) {
            parallel::measure(&lab, &mut table);
        }
        if wanted(Part::Python) {
            python::measure(&lab, &mut table);
        }
        if wanted(Part::Daemon) {
            daemon::measure(&lab, &mut table);
        }
        if wanted(Part::Waits) {
            waits::measure(&lab, &mut table);
        }
        if wanted(Part::Stacks) {
            stacks::measure(&lab, &mut table);
        }
        if wanted(Part::Light) {
            light::measure(&lab, &mut table, &mut redis_losses);
        }
        if options.parts.contains(&Part::Soak) {
            soak::measure(&lab, &mut table);
        }
    }
    print!("{table}{redis_losses}");
}
