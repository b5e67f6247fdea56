//! Shares the programs' few places for perf counters among the sessions.
//!
//! A thread that counts is charged with every place, and its aggregator keeps those of its session.

use anyhow::{Context, Result, anyhow, ensure};
use ktau_common::task::MAX_COUNTERS;
use ktau_core::text;

use crate::bpf::Kernel;
use crate::bpf::counters::{self, Counter};

/// The counter in each place, of one session or of several.
#[derive(Clone, Copy, Default)]
pub struct Places([Option<Counter>; MAX_COUNTERS]);

impl Places {
    /// Finds places for `names`, beside those that are `taken`.
    pub fn choose(names: &[String], mut taken: Self, allows_hardware: bool) -> Result<Self> {
        let mut chosen = Self::default();
        for name in names {
            let counter: Counter = name.parse().map_err(|choices| {
                anyhow!("there is no counter {}: {choices}", text::printable(name))
            })?;
            ensure!(
                allows_hardware || !counter.is_hardware(),
                "{name} is a hardware counter, which users get only from `ktaud serve \
                 --hardware-counters`: ask the administrator, or count a software event such as \
                 page-faults"
            );
            let place_of = |name| taken.0.iter().position(|it| it.map(|it| it.name) == name);
            let place = place_of(Some(counter.name)).or(place_of(None)).with_context(|| {
                format!(
                    "this machine counts {MAX_COUNTERS} events at once, and other runs leave no \
                     room for {name}: ask for fewer counters, or wait for those runs to end"
                )
            })?;
            (taken.0[place], chosen.0[place]) = (Some(counter), Some(counter));
        }
        Ok(chosen)
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|place| self.0[place].or(other.0[place])))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn names(&self) -> Vec<Option<String>> {
        self.0.iter().map(|counter| counter.map(|counter| counter.name.to_owned())).collect()
    }

    /// Changes the kernel's counters from these to the `wanted` ones. The other places get one that
    /// never counts, since reading an empty place is a loss.
    pub fn change_to(&mut self, wanted: Self, kernel: &Kernel) -> Result<()> {
        for (place, (installed, wanted)) in self.0.iter_mut().zip(wanted.0).enumerate() {
            let wanted = wanted.unwrap_or(Counter::IDLE);
            if installed.is_none_or(|installed| installed.name != wanted.name) {
                *installed = None;
                counters::install_at(place, wanted, &kernel.programs, kernel.control())?;
                *installed = Some(wanted);
            }
        }
        Ok(())
    }
}
