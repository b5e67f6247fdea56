//! What one run measured, and the best of several.

use std::collections::HashMap;
use std::process::Command;
use std::time::Instant;

use ktau_tests::Process;

/// The `name value` lines that a workload printed.
#[derive(Default)]
pub struct Figures(HashMap<String, f64>);

impl Figures {
    /// How often [`Figures::best`] takes each figure.
    pub const RUNS: usize = 6;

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
        (1..Self::RUNS).fold(run(), |best, _| best.lowest(run()))
    }

    pub fn lowest(mut self, other: Self) -> Self {
        for (name, value) in other.0 {
            self.0.entry(name).and_modify(|known| *known = known.min(value)).or_insert(value);
        }
        self
    }

    /// What a serving workload prints for one request.
    pub fn request(server: &mut Process) -> Self {
        server.send("1");
        let lines = std::iter::repeat_with(|| server.await_stdout(""));
        Self::parse(&lines.take_while(|line| line != "done").collect::<Vec<_>>().join("\n"))
    }

    /// The `seconds` that `work` takes.
    pub fn timed<T>(work: impl FnOnce() -> T) -> Self {
        let started = Instant::now();
        work();
        Self::from([("seconds", started.elapsed().as_secs_f64())])
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied()
    }

    pub fn once(command: &Command) -> Self {
        Self::parse(&Process::run(command).success().stdout)
    }

    pub fn of(command: &Command) -> Self {
        Self::best(|| Self::once(command))
    }
}

impl<const N: usize> From<[(&str, f64); N]> for Figures {
    fn from(figures: [(&str, f64); N]) -> Self {
        Self(figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

impl std::ops::Index<&str> for Figures {
    type Output = f64;

    fn index(&self, name: &str) -> &f64 {
        self.0.get(name).unwrap_or_else(|| panic!("the workload printed no {name}"))
    }
}
