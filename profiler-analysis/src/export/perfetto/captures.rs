//! Captures as Perfetto's track events, with an arrow from the waker of each long wait.
//!
//! Captures may overlap, so all are gathered before any slice is written.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use ktau_core::model::profile::Thread;
use ktau_core::model::waits::{Single, Waker};
use ktau_history::capture::{Activity, Capture, Slice};

use super::packets::{
    INSTANT, Packets, SLICE_BEGIN, SLICE_END, TrackDescriptor, TrackEvent, label,
};
use crate::load::Selection;

#[derive(Default)]
struct Track {
    uuid: u64,
    /// The start, the end and the name of each.
    slices: Vec<(u64, Reverse<u64>, u64)>,
}

/// Its time, its track, its name, and its waker's track and words if it has one.
type Instant = (u64, u64, u64, Option<(u64, u64)>);

pub struct CaptureWriter<'a> {
    packets: Packets<'a>,
    selection: &'a Selection,
    names: HashMap<(&'static str, String), u64>,
    /// By pid and tid.
    threads: BTreeMap<(u32, u32), Track>,
    /// For the wakers that are no known thread, and for the triggers.
    others: HashMap<String, u64>,
    instants: BTreeSet<Instant>,
    zero_unix_ns: u64,
}

impl<'a> CaptureWriter<'a> {
    pub fn new(out: &'a mut dyn Write, selection: &'a Selection) -> Self {
        let (names, threads, others, instants) = Default::default();
        let packets = Packets::new(out);
        Self { packets, selection, names, threads, others, instants, zero_unix_ns: u64::MAX }
    }

    pub fn add(&mut self, Capture { profile, timeline }: &Capture) {
        let began_ns = profile.run.started_unix_ns;
        let calls =
            Vec::from_iter(timeline.functions.iter().map(|it| self.name("user", it.clone())));
        let labels = profile.events.events().iter().map(label);
        let spans = Vec::from_iter(labels.map(|(group, name)| self.name(group, name)));
        for (thread, slices) in profile.threads.iter().zip(&timeline.slices) {
            if !self.selection.allows_traced(thread) {
                continue;
            }
            let track = self.track(thread.pid, thread.tid, &thread.name);
            track.slices.extend(slices.iter().map(|&Slice(activity, start_ns, time_ns)| {
                let name = match activity {
                    Activity::Call(function) => calls[function as usize],
                    Activity::Kernel(event, _) => spans[event as usize],
                };
                (start_ns, Reverse(start_ns.saturating_add(time_ns)), name)
            }));
        }
        let selection = self.selection;
        for thread in profile.threads.iter().filter(|it| selection.allows_traced(it)) {
            for single in thread.waits.iter().flat_map(|waits| &waits.longest) {
                self.add_wake_up(thread, single);
            }
        }
        for firing in &timeline.firings {
            let (name, track) =
                (self.name("trigger", firing.trigger.clone()), self.other("triggers"));
            self.instants.insert((firing.started_unix_ns, track, name, None));
            self.zero_unix_ns = self.zero_unix_ns.min(firing.started_unix_ns);
        }
        self.zero_unix_ns = self.zero_unix_ns.min(began_ns);
    }

    fn add_wake_up(&mut self, thread: &Thread, Single { started_unix_ns, wait }: &Single) {
        let Some(waker) = &wait.reason.woken_by else { return };
        let from = match waker {
            Waker { is_interrupt: true, name, .. } => self.other(&format!("interrupt: {name}")),
            Waker { tid: 0, .. } => self.other("other tasks"),
            Waker { pid, tid, name, .. } => self.track(*pid, *tid, name).uuid,
        };
        let within =
            |it: Option<&str>, word| it.map(|it| format!(" {word} {it}")).unwrap_or_default();
        let wakes = format!("wakes {}{}", thread.name, within(waker.function.as_deref(), "in"));
        let (function, object) = (wait.reason.function(), wait.reason.object.as_deref());
        let woken =
            format!("woken{}{}", within(function, "in"), within(object, "from waiting for"));
        let [wakes, woken] = [wakes, woken].map(|name| self.name("wakeup", name));
        let to = self.track(thread.pid, thread.tid, &thread.name).uuid;
        let at_ns = started_unix_ns.saturating_add(wait.time_ns);
        self.instants.insert((at_ns, to, woken, Some((from, wakes))));
    }

    fn name(&mut self, category: &'static str, name: String) -> u64 {
        let entry = self.names.entry((category, name));
        *entry.or_insert_with_key(|(category, name)| self.packets.intern(category, name.clone()))
    }

    fn track(&mut self, pid: u32, tid: u32, name: &str) -> &mut Track {
        let new =
            || Track { uuid: self.packets.describe_thread(pid, tid, name), slices: Vec::new() };
        self.threads.entry((pid, tid)).or_insert_with(new)
    }

    fn other(&mut self, name: &str) -> u64 {
        *self.others.entry(name.to_owned()).or_insert_with_key(|name| {
            self.packets.describe(TrackDescriptor { name: name.clone(), ..Default::default() })
        })
    }

    /// Times count from the start of the first capture. What began earlier is cut there.
    pub fn finish(self) -> io::Result<()> {
        let Self { mut packets, threads, instants, zero_unix_ns, .. } = self;
        let event = |kind, track_uuid, iid| TrackEvent {
            kind,
            track_uuid,
            category_iid: iid,
            name_iid: iid,
            ..Default::default()
        };
        let since_zero = |unix_ns: u64| unix_ns.saturating_sub(zero_unix_ns);
        for Track { uuid, mut slices } in threads.into_values() {
            // A call that was open at the end of one capture is whole in the next.
            slices.sort_unstable_by_key(|&(start_ns, end_ns, name)| (start_ns, name, end_ns));
            slices.dedup_by_key(|&mut (start_ns, _, name)| (start_ns, name));
            slices.sort_unstable();
            let mut ends: Vec<u64> = Vec::new();
            for (start_ns, Reverse(end_ns), name) in slices {
                while let Some(end_ns) = ends.pop_if(|end_ns| *end_ns <= start_ns) {
                    packets.event(since_zero(end_ns), event(SLICE_END, uuid, None));
                }
                packets.event(since_zero(start_ns), event(SLICE_BEGIN, uuid, Some(name)));
                ends.push(end_ns.min(ends.last().copied().unwrap_or(u64::MAX)));
            }
            for end_ns in ends.into_iter().rev() {
                packets.event(since_zero(end_ns), event(SLICE_END, uuid, None));
            }
        }
        for (unix_ns, track, name, waker) in instants {
            let mut instant = event(INSTANT, track, Some(name));
            if let Some((track, name)) = waker {
                let flow_id = Some(packets.new_id());
                packets.event(
                    since_zero(unix_ns),
                    TrackEvent { flow_id, ..event(INSTANT, track, Some(name)) },
                );
                instant.terminating_flow_id = flow_id;
            }
            packets.event(since_zero(unix_ns), instant);
        }
        packets.written
    }
}
