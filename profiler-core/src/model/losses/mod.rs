//! Counts of the data that was lost or repaired.

mod table;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use ktau_common::accounting::Repair;

pub use self::table::{Bearing, Loss};
use crate::text::printable;
use crate::units::count;

const UNKNOWN_LOSS: &str = "This version of ktau does not know that loss, so any figure may be off. \
                            Report with the version that made the profile.";

impl Loss {
    /// `None` for a loss of a later version.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|loss| loss.name() == name)
    }
}

impl From<Repair> for Loss {
    fn from(repair: Repair) -> Self {
        match repair {
            Repair::SyscallWithoutExit => Self::SyscallsWithoutExit,
            Repair::SyscallWithoutEntry => Self::SyscallsWithoutEntry,
            Repair::FaultWithoutEnd => Self::FaultsWithoutEnd,
            Repair::FaultWithoutStart => Self::FaultsWithoutStart,
            Repair::UnpairedIrq => Self::IrqsUnpaired,
            Repair::UnpairedSoftirq => Self::SoftirqsUnpaired,
            Repair::UnpairedSwitch => Self::SwitchesUnpaired,
            Repair::UnpairedSwitchNs => Self::SwitchesUnpairedNs,
            Repair::RoutineFolded => Self::RoutinesFolded,
            Repair::CulpritFolded => Self::CulpritsFolded,
            Repair::SpanLost => Self::KernelEventsLost,
            Repair::StreamRecordLost => Self::StreamRecordsLost,
            Repair::CounterUnread => Self::CounterReadsFailed,
            Repair::WakeupMissed => Self::WakeupsMissed,
        }
    }
}

/// The figures that the loss called `name` may have made too low: any, if it is not known.
pub fn bearing(name: &str) -> Bearing {
    Loss::named(name).map_or(Bearing::Everything, Loss::bearing)
}

/// How often each loss happened. A zero says that it was looked for.
///
/// Counts are kept by name, so that the losses of a later version survive reading and merging.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Losses(BTreeMap<Cow<'static, str>, u64>);

impl Losses {
    pub fn add(&mut self, loss: Loss, times: u64) {
        self.add_under(loss.name().into(), times);
    }

    /// For names that come from a file.
    pub fn add_named(&mut self, name: &str, times: u64) {
        let known = Loss::named(name).map(|loss| loss.name().into());
        self.add_under(known.unwrap_or_else(|| name.to_owned().into()), times);
    }

    fn add_under(&mut self, name: Cow<'static, str>, times: u64) {
        let sum = self.0.entry(name).or_default();
        *sum = sum.saturating_add(times);
    }

    pub fn get(&self, loss: Loss) -> u64 {
        self.get_named(loss.name())
    }

    pub fn get_named(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// What is left of these counts without `part`. None goes below zero.
    #[must_use]
    pub fn without(&self, part: &Self) -> Self {
        let rest = |(name, times): (&Cow<'static, str>, &u64)| {
            (name.clone(), times.saturating_sub(part.get_named(name)))
        };
        Self(self.0.iter().map(rest).collect())
    }

    /// Whether nothing was lost.
    pub fn is_empty(&self) -> bool {
        self.happened().next().is_none()
    }

    /// Names and counts in the order of the names, with the zeros.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, &times)| (name.as_ref(), times))
    }

    /// Like [`Losses::iter`], without the zeros.
    pub fn happened(&self) -> impl Iterator<Item = (&str, u64)> {
        self.iter().filter(|&(_, times)| times > 0)
    }

    /// A line for each loss that happened, with what it means. Safe on a terminal.
    pub fn explained_lines(&self) -> impl Iterator<Item = String> {
        self.happened().map(|(name, times)| {
            let explanation = Loss::named(name).map_or(UNKNOWN_LOSS, Loss::explanation);
            format!("{}. {explanation}", short_line(name, times))
        })
    }

    /// A few words for each loss that happened, where there is no room to explain.
    pub fn short_lines(&self) -> impl Iterator<Item = String> {
        self.happened().map(|(name, times)| short_line(name, times))
    }
}

fn short_line(name: &str, times: u64) -> String {
    format!("lost or repaired: {} {}", count(times), printable(name))
}

impl AddAssign<&Self> for Losses {
    fn add_assign(&mut self, other: &Self) {
        for (name, &times) in &other.0 {
            self.add_under(name.clone(), times);
        }
    }
}

impl Extend<(Loss, u64)> for Losses {
    fn extend<I: IntoIterator<Item = (Loss, u64)>>(&mut self, counts: I) {
        for (loss, times) in counts {
            self.add(loss, times);
        }
    }
}

impl FromIterator<(Loss, u64)> for Losses {
    fn from_iter<I: IntoIterator<Item = (Loss, u64)>>(counts: I) -> Self {
        let mut losses = Self::default();
        losses.extend(counts);
        losses
    }
}

impl<const N: usize> From<[(Loss, u64); N]> for Losses {
    fn from(counts: [(Loss, u64); N]) -> Self {
        Self::from_iter(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_loss_has_a_name_of_its_own() {
        for &loss in Loss::ALL {
            assert_eq!(Loss::named(loss.name()), Some(loss));
        }
    }

    #[test]
    fn a_loss_of_a_later_version_is_kept_and_bears_on_everything() {
        let mut later = Losses::from([(Loss::NamesCut, 1)]);
        later.add_named("of_a_new_kind", 2);
        let mut sum = later.clone();
        sum += &later;
        assert_eq!(Vec::from_iter(sum.iter()), [("names_cut", 2), ("of_a_new_kind", 4)]);
        assert_eq!(bearing("of_a_new_kind"), Bearing::Everything);
        assert!(sum.explained_lines().last().unwrap().ends_with(UNKNOWN_LOSS));
    }
}
