//! Measures ktau, its floors and its peers in turn, and prints ratios with their spread.
//!
//! A ratio is always of two figures of one round.

mod empty;
mod kernel;
mod programs;
mod scopes;
mod table;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use clap::{Parser, ValueEnum};
use ktau_tests::{Lab, Process};

use crate::table::Table;

/// How often each figure is taken in a round.
const RUNS: usize = 3;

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
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    /// Also measure the TAU installation whose `include` and `x86_64/lib` are in this folder
    #[arg(long, value_name = "DIR")]
    tau: Option<PathBuf>,
}

/// The `name value` lines that a workload printed.
pub struct Figures(HashMap<String, f64>);

impl Figures {
    pub fn parse(output: &str) -> Self {
        let figure = |line: &str| {
            line.split_once(' ')
                .and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)))
        };
        Self(output.lines().filter_map(figure).collect())
    }

    /// The lowest of each figure in a few runs. Other guests of a virtual machine's host slow
    /// whole runs down, and never speed one up.
    pub fn best(mut run: impl FnMut() -> Self) -> Self {
        (1..RUNS).fold(run(), |best, _| best.lowest(run()))
    }

    pub fn lowest(mut self, other: Self) -> Self {
        for (name, value) in other.0 {
            self.0.entry(name).and_modify(|known| *known = known.min(value));
        }
        self
    }

    pub fn once(command: &Command) -> Self {
        Self::parse(&Process::run(command).success().stdout)
    }

    pub fn of(command: &Command) -> Self {
        Self::best(|| Self::once(command))
    }
}

impl std::ops::Index<&str> for Figures {
    type Output = f64;

    fn index(&self, name: &str) -> &f64 {
        self.0.get(name).unwrap_or_else(|| panic!("the workload printed no {name}"))
    }
}

fn main() {
    let options = Options::parse();
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    let mut table = Table::default();
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        let lab = Lab::default();
        if wanted(Part::Scopes) {
            scopes::measure(&lab, &mut table, options.tau.as_deref());
        }
        if wanted(Part::Kernel) {
            kernel::measure(&lab, &mut table);
        }
        if wanted(Part::Probes) {
            kernel::measure_probes(&lab, &mut table);
        }
        if wanted(Part::Programs) {
            programs::measure(&lab, &mut table);
        }
        if wanted(Part::Daemon) {
            programs::measure_daemon(&lab, &mut table);
        }
    }
    print!("{table}");
}
