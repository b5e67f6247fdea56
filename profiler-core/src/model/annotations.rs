//! What a thread said of itself besides its calls, summed over all the engines that it has had.

use std::collections::BTreeMap;

use crate::model::cost::Cost;
use crate::model::event::{Cause, Event, EventTable};
use crate::model::mpi::MpiBuilder;
use crate::model::profile::{AllocationSite, LabelTotal, Thread, UserEvent};
use crate::{Key, Kind};

/// The counters of allocations and of their bytes. Their ids are far from those of perf events.
pub const ALLOCATION_COUNTERS: [(Key, &str); 2] = [
    (Key::new(Kind::Counter, Key::OTHER - 2), "allocations"),
    (Key::new(Kind::Counter, Key::OTHER - 1), "allocated_bytes"),
];
/// The metadata that tells how much of a thread's time is in no cost, for a pause or a reset.
pub(super) const SET_ASIDE_NS: &str = "Paused or reset ns";

/// The event of one of the [`ALLOCATION_COUNTERS`].
pub fn allocation_event(key: Key) -> Option<Event> {
    let (_, name) = ALLOCATION_COUNTERS.into_iter().find(|&(counter, _)| counter == key)?;
    Event::new(key, name, Cause::Unnamed)
}

/// The names of those [`ALLOCATION_COUNTERS`] that any thread has used.
pub fn allocation_counters_in(table: &EventTable) -> impl Iterator<Item = String> {
    let events = ALLOCATION_COUNTERS.into_iter().filter_map(|(key, _)| allocation_event(key));
    events.filter(|event| table.events().contains(event)).map(|event| event.name)
}

impl Thread {
    /// How much of its time is in no cost, for a pause or a reset.
    pub(super) fn set_aside_ns(&self) -> u64 {
        self.metadata.get(SET_ASIDE_NS).and_then(|ns| ns.parse().ok()).unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub thread_name: Option<String>,
    pub metadata: BTreeMap<String, String>,
    pub set_aside_ns: u64,
    pub mpi: Option<MpiBuilder>,
    user_events: BTreeMap<String, UserEvent>,
    labels: BTreeMap<String, LabelTotal>,
    allocation_sites: BTreeMap<(String, u32), (u64, u64)>,
}

impl Annotations {
    pub fn add_user_event(&mut self, event: &UserEvent) {
        let new = || UserEvent { name: event.name.clone(), ..UserEvent::default() };
        self.user_events.entry(event.name.clone()).or_insert_with(new).merge(event);
    }

    pub fn add_label(&mut self, name: &str, calls: u64, cost: &Cost) {
        let new = || LabelTotal { name: name.to_owned(), ..LabelTotal::default() };
        let label = self.labels.entry(name.to_owned()).or_insert_with(new);
        label.calls = label.calls.saturating_add(calls);
        label.total += cost;
    }

    pub fn add_allocations(&mut self, file: &str, line: u32, count: u64, bytes: u64) {
        let sum = self.allocation_sites.entry((file.to_owned(), line)).or_default();
        *sum = (sum.0.saturating_add(count), sum.1.saturating_add(bytes));
    }

    /// Adds the figures of a thread, without its name and metadata.
    pub fn add_thread(&mut self, thread: &Thread) {
        for event in &thread.user_events {
            self.add_user_event(event);
        }
        for label in &thread.labels {
            self.add_label(&label.name, label.calls, &label.total);
        }
        for site in &thread.allocation_sites {
            self.add_allocations(&site.file, site.line, site.count, site.bytes);
        }
    }

    /// How many user events, labels and allocation sites there are.
    pub(crate) fn figures(&self) -> usize {
        self.user_events.len() + self.labels.len() + self.allocation_sites.len()
    }

    /// `thread`, with these in place of its own.
    pub fn given_to(self, mut thread: Thread) -> Thread {
        thread.metadata.extend(self.metadata);
        if self.set_aside_ns > 0 {
            thread.metadata.insert(SET_ASIDE_NS.to_owned(), self.set_aside_ns.to_string());
        }
        let site = |((file, line), (count, bytes))| AllocationSite { file, line, count, bytes };
        Thread {
            name: self.thread_name.unwrap_or(thread.name),
            user_events: self.user_events.into_values().collect(),
            mpi: self.mpi.map(MpiBuilder::finish).or(thread.mpi),
            labels: self.labels.into_values().collect(),
            allocation_sites: self.allocation_sites.into_iter().map(site).collect(),
            ..thread
        }
    }
}
