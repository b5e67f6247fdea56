//! Explains a function's slowest calls by setting them beside its typical call.
//!
//! Every function has a slowest 1%, and on a real machine those calls always caught a timer tick
//! or a cache miss. So a cause is blamed only if it made calls much slower, and did so repeatedly.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use ktau_core::model::cost::Cost;
use ktau_core::model::estimates::Estimates;
use ktau_core::model::profile::{Profile, SlowCall};
use ktau_core::units::{count, counted, duration, percent};
use ktau_core::{Group, Kind};

use crate::sink::{Sink, culprit, ranked};
use crate::totals::Totals;

/// A call stands out if it takes this many typical calls,
const OUTLIER_FACTOR: f64 = 2.0;
/// and one cause adds this much to it,
const LEAST_EXCESS_NS: f64 = 50e3;
/// or this much, for the causes that touch every program now and then.
const LEAST_AMBIENT_EXCESS_NS: f64 = 300e3;
/// A cause is blamed if it made this many calls stand out, and a tenth of the slow ones,
const LEAST_OUTLIERS: usize = 3;
/// or if it added this much to one.
const STALL_NS: f64 = 20e6;
/// Signal handlers run as user code. Up to this much extra user time counts as a signal's.
const LONGEST_HANDLER_NS: f64 = 100e3;

#[derive(Clone, Debug)]
pub struct Tail {
    pub function: String,
    pub calls: u64,
    /// The slowest 1%, or as many of them as were kept, each with its thread.
    pub slow_calls: Vec<(SlowCall, Arc<str>)>,
    /// The mean of the other calls, and of the slow ones.
    pub typical_ns: u64,
    pub slow_ns: u64,
    /// The blamed causes first, then the rest by what they add.
    pub differences: Vec<Difference>,
    kernel_measured: bool,
}

/// One cause, per call.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub sink: Sink,
    pub typical_ns: u64,
    pub slow_ns: u64,
    pub typical_events: f64,
    pub slow_events: f64,
    pub blamed: bool,
    /// For [`Sink::CpuWait`], who held the CPU longest.
    pub culprit: Option<String>,
}

impl Difference {
    pub fn excess_ns(&self) -> u64 {
        self.slow_ns.saturating_sub(self.typical_ns)
    }

    fn phrase(&self) -> String {
        match &self.culprit {
            Some(culprit) => format!("{}, mostly behind {culprit}", self.sink),
            None => self.sink.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoTail {
    #[error("no single call of `{0}` was kept; profile again with `--slowest 100`")]
    NoneKept(String),
    #[error("`{0}` ran only once, so there is no typical call to compare with")]
    OneCall(String),
}

/// The time and the events of a mean call, by cause.
#[derive(Default)]
struct Breakdown(BTreeMap<Sink, (f64, f64)>);

impl Breakdown {
    fn of(cost: &Cost, calls: u64, profile: &Profile) -> Self {
        let mut breakdown = Self::default();
        let mut add = |sink, ns: u64, events: u64| {
            let sum = breakdown.0.entry(sink).or_default();
            *sum = (sum.0 + ns as f64 / calls as f64, sum.1 + events as f64 / calls as f64);
        };
        let major_faults =
            cost.named(&profile.events).any(|(event, _)| event.kind == Kind::MajorFault);
        let mut user_ns = cost.user_ns;
        for &(id, amount) in cost.events() {
            let Some(event) = profile.events.get(id) else { continue };
            let (sink, events) = match Sink::of(event) {
                Some(Sink::Blocked(Some(place))) if major_faults && place == "page_fault" => {
                    (Sink::MajorFaults, 0)
                }
                Some(sink) if event.kind == Kind::SignalReturn => (sink, 0),
                Some(sink) => (sink, amount.calls),
                None => continue,
            };
            // The way into the kernel and out looks like user time, but is the event's doing.
            let mut alone = Cost::of_user_ns(user_ns);
            alone.add_event(id, amount);
            let unseen_ns = Estimates::of(&alone, profile).unseen_kernel_ns.unwrap_or(0);
            user_ns -= unseen_ns;
            add(sink, amount.exclusive_ns.saturating_add(unseen_ns), events);
        }
        add(Sink::User, user_ns, 0);
        breakdown
    }

    fn get(&self, sink: &Sink) -> (f64, f64) {
        self.0.get(sink).copied().unwrap_or_default()
    }

    /// Credits extra signals with the extra time of their handlers and of sending them.
    fn beside(mut self, typical: &Self) -> Self {
        let extra_signals = self.get(&Sink::Signals).1 - typical.get(&Sink::Signals).1;
        let mut credit_ns = extra_signals.floor() * LONGEST_HANDLER_NS;
        let senders = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"];
        for sink in senders.map(|name| Sink::Syscall(name.into())).into_iter().chain([Sink::User]) {
            let moved_ns = (self.get(&sink).0 - typical.get(&sink).0).min(credit_ns);
            if moved_ns > 0.0 {
                self.0.entry(sink).or_default().0 -= moved_ns;
                self.0.entry(Sink::Signals).or_default().0 += moved_ns;
                credit_ns -= moved_ns;
            }
        }
        self
    }

    fn largest_excess(&self, typical: &Self) -> (Sink, f64) {
        let excesses =
            self.0.iter().map(|(sink, (ns, _))| (sink.clone(), ns - typical.get(sink).0));
        excesses.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((Sink::User, 0.0))
    }
}

/// How strongly the calls that stand out point at a cause.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    #[default]
    None,
    OneStall,
    Repeated,
}

impl Tail {
    /// `function` is an index into the functions of `totals`; see [`Totals::find`].
    pub fn of(profile: &Profile, totals: &Totals, function: usize) -> Result<Self, NoTail> {
        let (name, calls) = (totals.label(function), totals.flat[function].calls);
        let kept = &totals.across[function].slowest;
        if kept.is_empty() {
            return Err(NoTail::NoneKept(name));
        } else if calls < 2 {
            return Err(NoTail::OneCall(name));
        }
        let sum = |calls: &[(SlowCall, Arc<str>)]| {
            let mut sum = Cost::default();
            for (call, _) in calls {
                sum += &call.cost;
            }
            sum
        };
        let at_most = |most: u64| &kept[..kept.len().min(most as usize)];
        let (slow, set_aside) = (at_most(calls.div_ceil(100)), at_most(calls.div_ceil(10)));
        let (slow_count, typical_count) = (slow.len() as u64, calls - set_aside.len() as u64);
        let (slow_cost, typical_cost) =
            (sum(slow), every_call(totals, function).without(&sum(set_aside)));
        let typical = Breakdown::of(&typical_cost, typical_count, profile);
        let typical_ns = typical_cost.wall_ns() / typical_count;

        let mut outliers: BTreeMap<Sink, Vec<f64>> = BTreeMap::new();
        for (call, _) in slow {
            let breakdown = Breakdown::of(&call.cost, 1, profile).beside(&typical);
            let (sink, excess_ns) = breakdown.largest_excess(&typical);
            let ambient = sink == Sink::User || sink.is_interference();
            let least_ns = if ambient { LEAST_AMBIENT_EXCESS_NS } else { LEAST_EXCESS_NS };
            if excess_ns >= least_ns
                && call.cost.wall_ns() as f64 >= OUTLIER_FACTOR * typical_ns as f64
            {
                outliers.entry(sink).or_default().push(excess_ns);
            }
        }
        let slow_calls = slow.to_vec();
        let enough = LEAST_OUTLIERS.min(slow.len()).max(slow.len() / 10);
        let evidence = |sink: &Sink| match outliers.get(sink) {
            Some(excesses) if excesses.len() >= enough => Evidence::Repeated,
            Some(excesses) if excesses.iter().any(|&ns| ns >= STALL_NS) => Evidence::OneStall,
            _ => Evidence::None,
        };

        let mut slow = Breakdown::of(&slow_cost, slow_count, profile).beside(&typical);
        for sink in typical.0.keys() {
            slow.0.entry(sink.clone()).or_default();
        }
        let holders = ranked(&slow_cost, &profile.events, |event| {
            culprit(event).filter(|_| Sink::of(event) == Some(Sink::CpuWait))
        });
        let differences = slow.0.into_iter().map(|(sink, (slow_ns, slow_events))| Difference {
            typical_ns: typical.get(&sink).0.round() as u64,
            slow_ns: slow_ns.round() as u64,
            typical_events: typical.get(&sink).1,
            slow_events,
            blamed: evidence(&sink) != Evidence::None,
            culprit: holders
                .first()
                .filter(|_| sink == Sink::CpuWait)
                .map(|holder| holder.0.clone()),
            sink: if sink == Sink::User { Sink::remainder(profile.run.measured) } else { sink },
        });
        let mut differences: Vec<_> = differences.collect();
        differences.sort_by_key(|row| Reverse((evidence(&row.sink), row.excess_ns(), row.slow_ns)));
        Ok(Self {
            function: name,
            calls,
            slow_calls,
            typical_ns,
            slow_ns: slow_cost.wall_ns() / slow_count,
            differences,
            kernel_measured: profile.run.measured.contains(Group::Kernel),
        })
    }

    /// What the slow calls took beyond as many typical ones.
    pub fn excess_ns(&self) -> u64 {
        self.slow_ns.saturating_sub(self.typical_ns).saturating_mul(self.slow_calls.len() as u64)
    }

    /// The causes to blame, the strongest first. Without the kernel's figures there are none.
    pub fn blamed(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| difference.blamed && self.kernel_measured)
    }

    /// The finding in plain sentences. Safe on a terminal.
    pub fn explanation(&self) -> String {
        let lengths = format!(
            "The slowest {} of {} took {}{}, against {} for a typical call.",
            count(self.slow_calls.len() as u64),
            counted(self.calls, "call"),
            duration(self.slow_ns),
            if self.slow_calls.len() > 1 { " on average" } else { "" },
            duration(self.typical_ns),
        );
        let excesses = self.differences.iter().map(Difference::excess_ns);
        let excess_ns = excesses.fold(0, u64::saturating_add);
        let share = |difference: &Difference| percent(difference.excess_ns(), excess_ns);
        let mut blamed = self.blamed();
        let finding = match (blamed.next(), blamed.next()) {
            _ if !self.kernel_measured => {
                "The kernel was not measured, so the cause is unknown.".into()
            }
            (None, _) => "Nothing stands out: that is within ordinary variation.".into(),
            (Some(first), second) => format!(
                "{} of the difference went to {}{}.",
                share(first),
                first.phrase(),
                second
                    .map(|next| format!(", and {} to {}", share(next), next.phrase()))
                    .unwrap_or_default()
            ),
        };
        format!("{lengths} {finding}")
    }
}

/// The sum of each call's cost. Unlike the function's total, it counts a recursive call too.
fn every_call(totals: &Totals, function: usize) -> Cost {
    let mut sum = Cost::default();
    for (node, total) in totals.tree.nodes.iter().zip(totals.tree.node_totals()) {
        if node.function as usize == function {
            sum += &total;
        }
    }
    sum
}
