//! The rank that came last to each collective's call site, and what delayed it.
//!
//! No clocks of different hosts are compared. Where no rank can leave before all have come, the last
//! to come is the one that spends least time inside. Elsewhere it is the one that takes longest from
//! its previous collective.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ktau_core::Group;
use ktau_core::model::event::{EventId, EventTable};
use ktau_core::model::mpi::Members;
use ktau_core::model::profile::{Profile, Thread};
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration};

use super::listing::Listing;
use crate::figures::{median, time};
use crate::load;
use crate::sink::{Sink, culprit};

/// A cause is named if it explains at least this part of the delay.
const LEAST_PART: u64 = 5;
const MOST_CAUSES: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Collectives {
    sites: BTreeMap<(String, String, u32, Members), Site>,
    hosts: HashMap<u32, String>,
}

#[derive(Clone, Debug, Default)]
struct Site {
    synchronizes: bool,
    ranks: BTreeMap<u32, Arrivals>,
}

/// One rank's calls from one site. There may be millions, hence `f32`.
#[derive(Clone, Debug, Default)]
struct Arrivals {
    calls: u64,
    inside_ns: u64,
    before_ns: u64,
    user_ns: u64,
    events: Vec<(EventId, f32)>,
}

/// Times are sums over the site's calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latecomer {
    /// Safe on a terminal, like the other texts.
    pub site: String,
    pub calls: u64,
    /// The ranks that were compared, and the size of the communicator.
    pub ranks: (usize, u32),
    pub rank: u32,
    pub host: String,
    /// Against the median of the others.
    pub late_ns: u64,
    /// The others' time inside beyond its own, in all.
    pub waited_ns: u64,
    /// What took longer on its way there than on the median of the others, and by how much.
    pub causes: Vec<(String, u64)>,
}

impl Collectives {
    pub fn add(&mut self, thread: &Thread) {
        let (Some(rank), Some(mpi)) = (thread.rank, &thread.mpi) else { return };
        self.hosts.entry(rank).or_insert_with(|| printable(load::host(thread)));
        for more in &mpi.collectives {
            let site = self.sites.entry(more.identity()).or_default();
            site.synchronizes = more.synchronizes;
            let sum = site.ranks.entry(rank).or_default();
            sum.calls = sum.calls.saturating_add(more.calls);
            sum.inside_ns = sum.inside_ns.saturating_add(more.inside_ns);
            sum.before_ns = sum.before_ns.saturating_add(more.before.wall_ns());
            sum.user_ns = sum.user_ns.saturating_add(more.before.user_ns);
            let events = more.before.events().iter();
            sum.events.extend(events.map(|&(id, amount)| (id, amount.exclusive_ns as f32)));
        }
    }

    /// The costliest first.
    pub fn latecomers(&self, profile: &Profile) -> Vec<Latecomer> {
        let sinks = profile.run.measured.contains(Group::Kernel).then(|| Sinks::new(profile));
        let latecomer =
            |((name, file, line, members), site): (&(String, String, u32, Members), &Site)| {
                let (calls, mut ranks) = site.comparable_ranks();
                let lateness = |it: &Arrivals| match site.synchronizes {
                    true => u64::MAX - it.inside_ns,
                    false => it.before_ns,
                };
                let place = (0..ranks.len()).max_by_key(|&index| lateness(ranks[index].1))?;
                let (rank, last) = ranks.swap_remove(place);
                let others: Vec<&Arrivals> = ranks.into_iter().map(|(_, it)| it).collect();
                let late_ns = lateness(last) - median(others.iter().map(|it| lateness(it)))?;
                let waits = others.iter().map(|it| it.inside_ns.saturating_sub(last.inside_ns));
                let mut causes = match &sinks {
                    Some(sinks) => sinks.excesses(last, &others),
                    None => {
                        let usual_ns = median(others.iter().map(|it| it.before_ns))?;
                        vec![(
                            "the code before it".to_owned(),
                            last.before_ns.saturating_sub(usual_ns),
                        )]
                    }
                };
                causes.retain(|&(_, ns)| ns > late_ns / LEAST_PART);
                causes.sort_by_key(|&(_, ns)| Reverse(ns));
                causes.truncate(MOST_CAUSES);
                Some(Latecomer {
                    site: printable(&match line {
                        0 => format!("{name} ({file})"),
                        _ => format!("{name} ({file}:{line})"),
                    }),
                    calls,
                    ranks: (others.len() + 1, members.size),
                    rank,
                    host: self.hosts.get(&rank).cloned().unwrap_or_default(),
                    late_ns,
                    waited_ns: waits.fold(0, u64::saturating_add),
                    causes,
                })
            };
        let mut latecomers: Vec<_> = self.sites.iter().filter_map(latecomer).collect();
        latecomers.sort_by_key(|latecomer| Reverse(latecomer.waited_ns));
        latecomers
    }
}

impl Site {
    /// The commonest number of calls, and the ranks that have it. Others have made some of theirs
    /// from another site, or were cut short.
    fn comparable_ranks(&self) -> (u64, Vec<(u32, &Arrivals)>) {
        let mut counts: BTreeMap<u64, usize> = BTreeMap::new();
        for arrivals in self.ranks.values() {
            *counts.entry(arrivals.calls).or_default() += 1;
        }
        let calls = counts.into_iter().max_by_key(|&(_, ranks)| ranks).map_or(0, |it| it.0);
        let ranks = self.ranks.iter().filter(|(_, it)| it.calls == calls);
        (calls, ranks.map(|(&rank, arrivals)| (rank, arrivals)).collect())
    }
}

/// Ranks are compared by sink, since each host has culprits of its own.
struct Sinks<'a> {
    events: &'a EventTable,
    /// For each event, the first one with its sink.
    first_alike: Vec<EventId>,
    remainder: Sink,
}

impl<'a> Sinks<'a> {
    fn new(Profile { events, run, .. }: &'a Profile) -> Self {
        let mut firsts = HashMap::new();
        let first = |(id, event)| *firsts.entry(Sink::of(event)).or_insert(id);
        let first_alike = (0..).zip(events.events()).map(first).collect();
        Self { events, first_alike, remainder: Sink::remainder(run.measured) }
    }

    fn of<'b>(
        &'b self,
        rank: &'b Arrivals,
        sink: EventId,
    ) -> impl Iterator<Item = (EventId, u64)> + 'b {
        let events = rank.events.iter().map(|&(id, ns)| (id, ns as u64));
        events.filter(move |&(id, _)| self.first_alike.get(id as usize) == Some(&sink))
    }

    fn excesses(&self, last: &Arrivals, others: &[&Arrivals]) -> Vec<(String, u64)> {
        let excess = |figure: &dyn Fn(&Arrivals) -> u64| {
            figure(last).saturating_sub(median(others.iter().map(|it| figure(it))).unwrap_or(0))
        };
        let sink_of = |&(id, _): &(EventId, f32)| self.first_alike.get(id as usize).copied();
        let mut sinks: Vec<EventId> = last.events.iter().filter_map(sink_of).collect();
        sinks.sort_unstable();
        sinks.dedup();
        let kernel = sinks.into_iter().filter_map(|sink| {
            let excess_ns =
                excess(&|it| self.of(it, sink).fold(0, |sum, it| it.1.saturating_add(sum)));
            Some((self.label(last, sink)?, excess_ns))
        });
        kernel.chain([(self.remainder.label(), excess(&|it| it.user_ns))]).collect()
    }

    fn label(&self, last: &Arrivals, sink: EventId) -> Option<String> {
        let label = Sink::of(self.events.get(sink)?)?;
        if label != Sink::CpuWait {
            return Some(label.label());
        }
        let mut culprits: BTreeMap<String, u64> = BTreeMap::new();
        for (id, ns) in self.of(last, sink) {
            let sum = culprits.entry(culprit(self.events.get(id)?)?).or_default();
            *sum = sum.saturating_add(ns);
        }
        let (worst, _) = culprits.into_iter().max_by_key(|&(_, ns)| ns)?;
        Some(format!("waiting for a CPU behind {worst}"))
    }
}

impl Latecomer {
    fn cause(&self) -> String {
        let causes = self.causes.iter().map(|(name, ns)| format!("{name} (+{})", duration(*ns)));
        match causes.collect::<Vec<_>>().join(" and ") {
            none if none.is_empty() => "leaving the collective before it late".to_owned(),
            causes => causes,
        }
    }

    /// The finding in plain sentences.
    pub fn explanation(&self) -> String {
        let Self { site, rank, host, .. } = self;
        let host = if host.is_empty() { String::new() } else { format!(" on {host}") };
        format!(
            "The last to reach {site} was rank {rank}{host}, by {} in {}, and the other ranks waited \
             {} there in all. It was delayed by {}.",
            duration(self.late_ns),
            counted(self.calls, "call"),
            duration(self.waited_ns),
            self.cause()
        )
    }
}

pub fn listing(latecomers: &[Latecomer]) -> Listing {
    let rows = latecomers.iter().map(|it| {
        let ranks = match it.ranks {
            (ranks, size) if ranks == size as usize => count(size.into()),
            (ranks, size) => format!("{ranks} of {size}"),
        };
        let [late, waited] = [it.late_ns, it.waited_ns].map(|ns| time(ns, 1));
        (
            vec![count(it.calls), ranks, it.rank.to_string(), late, waited, it.cause()],
            it.site.clone(),
        )
    });
    Listing {
        heading: "The last rank at each collective",
        headers: &["calls", "ranks", "last", "late by", "others waited", "<delayed by", "site"],
        rows: rows.collect(),
    }
}
