//! Holds a function to a budget. What could not be measured never passes.

mod budget;
mod metric;
mod routine;
mod stacks;

use std::collections::BTreeSet;
use std::fmt;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::histogram::Histogram;
use ktau_core::model::losses::{Bearing, bearing};
use ktau_core::model::profile::Profile;
use ktau_core::near;
use ktau_core::text::printable;

pub use self::budget::{Budget, BudgetError, Limit, parse_budgets};
pub use self::metric::Metric;
use crate::coverage::Coverage;
use crate::sink::breakdown;
use crate::totals::Totals;
use crate::trace::replay::is_replayed;

const ROUTINES_NAMED: usize = 5;

/// In the order in which they decide the outcome of several limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Within,
    Unknown,
    Over,
}

/// How one limit fared. It displays as one line that is safe on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub verdict: Verdict,
    text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Within => "ok",
            Verdict::Unknown => "UNKNOWN",
            Verdict::Over => "OVER",
        };
        write!(f, "{verdict:<7} {}", printable(&self.text))
    }
}

pub fn check(profile: &Profile, totals: &Totals, budget: &Budget) -> Vec<Finding> {
    match totals.find(&budget.function) {
        Err(error) => vec![Finding { verdict: Verdict::Unknown, text: error.to_string() }],
        Ok(function) => {
            let cost = match budget.own_only {
                false => totals.flat[function].total.clone(),
                // As with a marked function, its own cost holds the library calls that it makes.
                true if totals.is_frame(function) => {
                    totals
                        .tree
                        .without_library_frames(Some(function))
                        .flat()
                        .swap_remove(function)
                        .own
                }
                true => totals.flat[function].own.clone(),
            };
            let subject = Subject { profile, totals, function, cost };
            budget.limits.iter().map(|limit| subject.judge(limit)).collect()
        }
    }
}

struct Subject<'a> {
    profile: &'a Profile,
    totals: &'a Totals,
    function: usize,
    /// What the limits apply to.
    cost: Cost,
}

impl Subject<'_> {
    fn judge(&self, limit: &Limit) -> Finding {
        let (metric, name) =
            (&limit.metric, format!("{}: {}", self.totals.label(self.function), limit.name));
        let (verdict, text) = match self.used(limit) {
            Err(why) => (Verdict::Unknown, format!("{name} is unknown: {why}")),
            Ok(used) => {
                let after = if limit.warm_up > 0.0 { " after the warm-up" } else { "" };
                let (shown, most) = (metric.show(used), metric.show(limit.most));
                let barely = if used > limit.most && shown == most { "just over " } else { "" };
                let error = self.sampling_error(metric);
                let sampled = error.map(|ns| format!(" (sampled, within {})", metric.show(ns)));
                let sampled = sampled.unwrap_or_default();
                let figures = format!("{name} = {barely}{shown}{sampled}{after}, budget {most}");
                let error = error.unwrap_or(0.0);
                // What was lost can only have added to a figure that is over already.
                if used - error > limit.most {
                    let covered =
                        self.coverage().map(|it| format!(" in {}", it.part(&self.profile.run)));
                    (Verdict::Over, figures + &covered.unwrap_or_default() + &self.blame(metric))
                } else {
                    match self.doubt(metric).or_else(|| self.doubt_of_stacks(limit, used + error)) {
                        Some(why) => (Verdict::Unknown, format!("{figures}, but {why}")),
                        None => (Verdict::Within, figures),
                    }
                }
            }
        };
        Finding { verdict, text }
    }

    fn coverage(&self) -> Option<Coverage> {
        Coverage::of(&self.totals.tree.functions[self.function])
    }

    /// `None` for a figure that was measured.
    fn sampling_error(&self, metric: &Metric) -> Option<f64> {
        (self.totals.is_frame(self.function) && matches!(metric, Metric::Wall | Metric::User))
            .then(|| stacks::sampling_error_ns(self.totals, &self.cost))
    }

    /// Why a frame may be over its limit, when the stacks that show it hold at most `most_used`.
    fn doubt_of_stacks(&self, limit: &Limit, most_used: f64) -> Option<String> {
        if !self.totals.is_frame(self.function) {
            return None;
        } else if most_used > limit.most {
            return Some(
                "the samples are too few to tell; run for longer, or use `--probe`".into(),
            );
        }
        let cost = stacks::unattributed(self.totals, self.function);
        let unattributed = limit.metric.of_cost(&cost, self.profile)? as f64;
        (most_used + unattributed > limit.most).then(|| {
            let amount = limit.metric.show(unattributed);
            format!("{amount} more lie on stacks that are not whole; `--probe` needs no stacks")
        })
    }

    fn used(&self, limit: &Limit) -> Result<f64, String> {
        if let Some(why) = stacks::refusal(limit).filter(|_| self.totals.is_frame(self.function)) {
            return Err(why);
        }
        let (run, metric) = (&self.profile.run, &limit.metric);
        if let Some(group) = metric.group().filter(|&group| !run.measured.contains(group)) {
            return Err(format!(
                "{} was not measured; profile with `sudo ktaud`, or with `ktau run` while `ktaud serve` is running",
                group.name()
            ));
        }
        if let Some((group, name)) = metric.group().zip(metric.routine()) {
            routine::check_in_profile(group, name, &self.profile.events)?;
        }
        let (function, calls) =
            (&self.totals.tree.functions[self.function], self.totals.flat[self.function].calls);
        let sum = match metric {
            Metric::Latency(part) => {
                return latency(&function.durations, *part, limit.warm_up as u64);
            }
            Metric::Counter(name) if !run.counters.contains(name) => {
                let advice = near::suggestion(name, &run.counters)
                    .unwrap_or_else(|| "`ktaud --counter` measures perf events".to_owned());
                return Err(format!("the counter `{name}` was not measured; {advice}"));
            }
            Metric::Errors => function.errors,
            _ => metric.of_cost(&self.cost, self.profile).unwrap_or(calls),
        };
        let charged = (sum as f64 - limit.warm_up).max(0.0);
        Ok(if limit.per_call { charged / calls.max(1) as f64 } else { charged })
    }

    /// What a figure is made of.
    fn blame(&self, metric: &Metric) -> String {
        let slowest = self.totals.across[self.function].slowest.first();
        let kernel_measured = self.profile.run.measured.contains(Group::Kernel);
        let (whose, parts) = match (metric, slowest) {
            (Metric::Latency(_) | Metric::Wall, _) if !kernel_measured => return String::new(),
            (Metric::Latency(_), Some((call, _))) => {
                ("the slowest call has ", breakdown(&call.cost, self.profile))
            }
            (Metric::Latency(_) | Metric::Wall, _) => {
                ("all calls have ", breakdown(&self.cost, self.profile))
            }
            (Metric::Time(Group::Kernel, _), _) => {
                let kernel = self.cost.without(&Cost::of_user_ns(self.cost.user_ns));
                ("", breakdown(&kernel, self.profile))
            }
            _ => ("", metric.by_routine(&self.cost, self.profile)),
        };
        let mut named: Vec<_> = parts
            .iter()
            .take(ROUTINES_NAMED)
            .map(|(name, used)| format!("{name} {}", metric.show(*used as f64)))
            .collect();
        named.extend(
            (parts.len() > ROUTINES_NAMED)
                .then(|| format!("{} more", parts.len() - ROUTINES_NAMED)),
        );
        if named.is_empty() { String::new() } else { format!(": {whose}{}", named.join(", ")) }
    }

    /// Why the true figure may be higher than the measured one.
    fn doubt(&self, metric: &Metric) -> Option<String> {
        let function = &self.totals.tree.functions[self.function];
        if let Some(coverage) = self.coverage() {
            return Some(format!("it {}", coverage.predicate(&self.profile.run)));
        } else if function.skipped_calls > 0 {
            return Some("it was excluded, so its calls were not recorded".to_owned());
        } else if !self.profile.run.finished {
            return Some("the profile is a snapshot of a run that had not ended".to_owned());
        }
        // A loss that no thread owns may be of any of them.
        let all = self.profile.losses.happened();
        let ownerless = all.filter(|&(name, times)| times > self.totals.losses.get_named(name));
        let losses = ownerless.chain(self.totals.across[self.function].losses.happened());
        let is_replayed = is_replayed(&self.profile.run);
        let bears = |kind: &&str| match bearing(kind) {
            Bearing::Nothing => false,
            Bearing::Groups(groups) => metric
                .group()
                .is_some_and(|group| group == Group::Kernel || groups.contains(&group)),
            Bearing::Routines => metric.routine().is_some(),
            Bearing::Counters => matches!(metric, Metric::Counter(_)),
            Bearing::Unwound => function.unwound > 0,
            Bearing::Replayed => is_replayed,
            Bearing::Streamed => is_replayed || function.probed,
            Bearing::Stacks => function.is_frame(),
            Bearing::Everything => true,
        };
        let losses: BTreeSet<&str> = losses.map(|(name, _)| name).filter(bears).collect();
        (!losses.is_empty()).then(|| {
            format!(
                "data was lost ({}); `ktau report` explains it",
                Vec::from_iter(losses).join(", ")
            )
        })
    }
}

/// A percentile of the calls that remain without the `forgiven` slowest.
fn latency(durations: &Histogram, part: f64, forgiven: u64) -> Result<f64, String> {
    let calls = durations.count();
    let rank = (calls.saturating_sub(forgiven) as f64 * part).ceil();
    match durations.quantile_ns((rank - 0.5) / calls as f64) {
        None => Err("the profile has no finished call with its duration".to_owned()),
        Some(_) if rank == 0.0 => Err("the warm-up covers every call".to_owned()),
        Some(ns) => Ok(ns as f64),
    }
}
