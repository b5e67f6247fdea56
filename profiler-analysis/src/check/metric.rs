//! What a budget can limit, and how much of it a function used.

use std::str::FromStr;

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::profile::Profile;
use ktau_core::near;
use ktau_core::text::printable;
use ktau_core::{Group, units};

use super::routine;

#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    /// Calls of the function itself.
    Calls,
    Errors,
    Wall,
    User,
    /// A part of the calls, and the duration that they do not exceed.
    Latency(f64),
    /// Entries into a group, or into one of its routines.
    Count(Group, Option<String>),
    /// Their time, with what nests inside.
    Time(Group, Option<String>),
    Counter(String),
}

/// A name, and for the kernel's metrics the group and routine that it is short for.
const SHORT_NAMES: [(&str, &str); 11] = [
    ("syscalls", "SYSCALL.calls"),
    ("faults", "EXCEPT.calls"),
    ("minor_faults", "EXCEPT:minor_fault.calls"),
    ("major_faults", "EXCEPT:major_fault.calls"),
    ("switches", "SCHED.calls"),
    ("irqs", "IRQ.calls"),
    ("softirqs", "BH.calls"),
    ("signals", "SIGNAL.calls"),
    ("kernel", "KERNEL.time"),
    ("blocked", "SCHED:blocked.time"),
    ("preempted", "SCHED:preempted.time"),
];

const PLAIN_NAMES: [(&str, Metric); 9] = [
    ("calls", Metric::Calls),
    ("errors", Metric::Errors),
    ("wall", Metric::Wall),
    ("user", Metric::User),
    ("p50", Metric::Latency(0.5)),
    ("p90", Metric::Latency(0.9)),
    ("p99", Metric::Latency(0.99)),
    ("p999", Metric::Latency(0.999)),
    ("max", Metric::Latency(1.0)),
];

impl FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if let Some((_, metric)) =
            PLAIN_NAMES.iter().find(|(plain, _)| plain.eq_ignore_ascii_case(name))
        {
            return Ok(metric.clone());
        } else if let Some(counter) = name.strip_prefix("counter:") {
            return Ok(Self::Counter(counter.to_owned()));
        }
        let short = SHORT_NAMES.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
        Self::of_kernel(short.map_or(name, |(_, long)| long)).ok_or_else(|| refusal(name))
    }
}

/// Says that `name` is no metric, and what is.
fn refusal(name: &str) -> String {
    let known = SHORT_NAMES.iter().map(|n| n.0).chain(PLAIN_NAMES.iter().map(|n| n.0));
    let of_groups = Group::ALL
        .map(|group| ["calls", "time"].map(|figure| format!("{}.{figure}", group.name())));
    let routine = name.rsplit_once('.').map_or(name, |(place, _)| place);
    let routine = routine.split_once(':').map_or(routine, |(_, routine)| routine);
    let figure = if name.ends_with(".time") { "time" } else { "calls" };
    let advice = match routine::group_of(routine) {
        Some(group) => Some(format!("did you mean `{}:{routine}.{figure}`?", group.name())),
        None => near::suggestion(name, known.chain(of_groups.iter().flatten().map(String::as_str))),
    };
    let advice = advice.unwrap_or_else(|| "`ktau check --help` lists them".to_owned());
    format!("`{}` is not a metric; {advice}", printable(name))
}

impl Metric {
    fn of_kernel(name: &str) -> Option<Self> {
        let (place, figure) = name.rsplit_once('.')?;
        let (group, routine) = place.split_once(':').map_or((place, None), |(g, r)| (g, Some(r)));
        let (group, routine) = (Group::from_name(group)?, routine.map(str::to_owned));
        match figure {
            "calls" => Some(Self::Count(group, routine)),
            "time" => Some(Self::Time(group, routine)),
            _ => None,
        }
    }

    fn is_time(&self) -> bool {
        matches!(self, Self::Wall | Self::User | Self::Latency(_) | Self::Time(..))
    }

    /// The group that has to be measured for this metric to be known.
    pub(super) fn group(&self) -> Option<Group> {
        match *self {
            Self::User => Some(Group::Kernel),
            Self::Count(group, _) | Self::Time(group, _) => Some(group),
            _ => None,
        }
    }

    pub(super) fn routine(&self) -> Option<&str> {
        match self {
            Self::Count(_, routine) | Self::Time(_, routine) => routine.as_deref(),
            _ => None,
        }
    }

    /// How much of the metric a cost holds, unless it is not a part of costs.
    pub(super) fn of_cost(&self, cost: &Cost, profile: &Profile) -> Option<u64> {
        match self {
            Self::Calls | Self::Errors | Self::Latency(_) => None,
            Self::Wall => Some(cost.wall_ns()),
            Self::User => Some(cost.user_ns),
            Self::Counter(name) => Some(cost.counter(&profile.events, name)),
            Self::Count(group, None) | Self::Time(group, None) => {
                Some(self.of_amount(cost.groups(&profile.events)[*group]))
            }
            Self::Count(..) | Self::Time(..) => {
                Some(self.by_routine(cost, profile).first().map_or(0, |routine| routine.1))
            }
        }
    }

    fn of_amount(&self, amount: Amount) -> u64 {
        if self.is_time() { amount.time_ns } else { amount.calls }
    }

    /// The kernel routines that make up the metric, largest first.
    pub(super) fn by_routine(&self, cost: &Cost, profile: &Profile) -> Vec<(String, u64)> {
        let (Self::Count(group, _) | Self::Time(group, _)) = *self else { return Vec::new() };
        let mut routines = cost.routines(&profile.events);
        routines.retain(|routine| {
            (group == Group::Kernel || group == routine.group)
                && self.routine().is_none_or(|name| name == routine.name)
        });
        let mut used: Vec<_> =
            routines.into_iter().map(|r| (r.name, self.of_amount(r.amount))).collect();
        used.retain(|&(_, amount)| amount > 0);
        used.sort_by_key(|&(_, amount)| std::cmp::Reverse(amount));
        used
    }

    /// A duration for a time, and a number for a count.
    pub(super) fn parse_amount(&self, text: &str) -> Result<f64, String> {
        if self.is_time() {
            return units::parse_duration(text)
                .map(|ns| ns as f64)
                .map_err(|error| error.to_string());
        }
        let number =
            text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.ok_or_else(|| {
            format!("{text:?} is not a count; give a plain number, as in 0, 2.5 or 10000")
        })
    }

    pub(super) fn show(&self, amount: f64) -> String {
        match amount {
            _ if self.is_time() => units::duration(amount.round() as u64),
            _ if amount.fract() == 0.0 => units::count(amount as u64),
            _ => crate::figures::number(amount),
        }
    }
}
