//! Makes a capture out of the recent events.

use std::collections::HashMap;
use std::ops::Range;

use ktau_common::id::Handle;
use ktau_core::model::event::EventTable;
use ktau_core::model::profile::{Profile, Run, Thread};
use ktau_core::model::waits::Waits;
use ktau_core::text;
use ktau_history::capture::{Activity, Capture, Firing, Slice};

use super::calls::Calls;
use super::firings::Fired;
use super::recent::{Event, Life, Recent, What};
use crate::aggregate::names::Names;
use crate::aggregate::waits::{self, Setting};
use crate::model::trigger::Trigger;

pub struct Builder<'a> {
    recent: &'a Recent,
    setting: Setting<'a>,
    capture: Capture,
    /// By handle, and by the end of its life.
    threads: HashMap<(Handle, u64), usize>,
}

impl<'a> Builder<'a> {
    /// Takes all that overlaps `window`.
    pub fn new(
        recent: &'a Recent,
        calls: &Calls,
        window: Range<u64>,
        names: &mut Names,
        setting: Setting<'a>,
    ) -> Self {
        let run = Run {
            started_unix_ns: setting.unix_ns(window.start),
            duration_ns: window.end.saturating_sub(window.start),
            ..setting.run.clone()
        };
        let capture =
            Capture { profile: Profile { run, ..Profile::default() }, ..Capture::default() };
        let mut builder = Self { recent, setting, capture, threads: HashMap::new() };
        let overlaps = |start_ns, end_ns| start_ns <= window.end && window.start <= end_ns;
        let events =
            recent.events.iter().copied().chain(calls.open(setting.started_ns, window.end));
        builder.add_events(events.filter(|it| overlaps(it.start_ns, it.end_ns)), calls, names);

        let raw = || recent.waits.iter().filter(|(_, it)| overlaps(it.start_ns(), it.end_ns));
        for ((handle, raw), single) in
            raw().zip(waits::singles(raw().map(|it| &it.1), names, setting))
        {
            let thread = builder.thread(*handle, raw.start_ns());
            let waits =
                builder.capture.profile.threads[thread].waits.get_or_insert_with(Waits::default);
            waits.longest.push(single);
        }
        builder
    }

    fn add_events(
        &mut self,
        events: impl Iterator<Item = Event>,
        calls: &Calls,
        names: &mut Names,
    ) {
        let (mut table, mut ids, mut functions) =
            (EventTable::default(), HashMap::new(), HashMap::new());
        for Event { handle, what, start_ns, end_ns } in events {
            let activity = match what {
                What::Call(function) => calls.functions.get(function as usize).map(|name| {
                    let known = &mut self.capture.timeline.functions;
                    Activity::Call(*functions.entry(function).or_insert_with(|| {
                        known.push(name.clone());
                        known.len() as u32 - 1
                    }))
                }),
                What::Span(key, exclusive_ns) => {
                    let intern = || {
                        let id = names.of_kernel(key)?;
                        Some(table.intern(names.table().get(id)?.clone()))
                    };
                    ids.entry(key)
                        .or_insert_with(intern)
                        .map(|id| Activity::Kernel(id, exclusive_ns))
                }
            };
            let thread = self.thread(handle, start_ns);
            let slice =
                |activity| Slice(activity, self.setting.unix_ns(start_ns), end_ns - start_ns);
            self.capture.timeline.slices[thread].extend(activity.map(slice));
        }
        self.capture.profile.events = table;
    }

    fn thread(&mut self, handle: Handle, start_ns: u64) -> usize {
        let life = self.recent.life(handle, start_ns);
        *self.threads.entry((handle, life.map_or(0, |life| life.ended_ns))).or_insert_with(|| {
            self.capture.profile.threads.push(life.map(described).unwrap_or_default());
            self.capture.timeline.slices.push(Vec::new());
            self.capture.profile.threads.len() - 1
        })
    }

    pub fn finish(mut self, fired: Vec<Fired>, left_out: u64, triggers: &[Trigger]) -> Capture {
        for Fired { trigger, handle, name, times } in fired {
            let firing = Firing {
                trigger: triggers[trigger].text.clone(),
                thread: self.thread(handle, times.start),
                name,
                started_unix_ns: self.setting.unix_ns(times.start),
                time_ns: times.end - times.start,
            };
            self.capture.timeline.firings.push(firing);
        }
        self.capture.timeline.firings_left_out = left_out;
        self.capture
    }
}

/// A living thread may have changed its name since the last snapshot.
fn described(&Life { pid, tid, ref name, ref cgroup, ended_ns }: &Life) -> Thread {
    let current =
        (ended_ns == u64::MAX).then(|| std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok());
    let name =
        current.flatten().map_or_else(|| name.clone(), |it| text::from_bytes(it.trim_ascii_end()));
    Thread { pid, tid, name, cgroup: cgroup.clone(), ..Thread::default() }
}
