//! Measures ktau, its floors and its peers in turn, and prints ratios with their spread.
//!
//! A ratio is always of two figures of one round.

mod conditions;
mod daemon;
mod empty;
mod figures;
mod kernel;
mod probes;
mod programs;
mod scopes;
mod table;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use ktau_tests::Lab;

use crate::table::Table;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Scopes,
    Kernel,
    Probes,
    Programs,
    Daemon,
}

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench --")]
struct Options {
    /// Measure these parts alone
    parts: Vec<Part>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also measure the TAU installation that has `include` and `x86_64/lib/libtau.a` in this folder
    #[arg(long, value_name = "DIR")]
    tau: Option<PathBuf>,
}

fn main() {
    let options = Options::parse();
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    let mut table = Table::default();
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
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
        if wanted(Part::Programs) {
            programs::measure(&lab, &mut table);
        }
        if wanted(Part::Daemon) {
            daemon::measure(&lab, &mut table);
        }
    }
    print!("{table}");
}
