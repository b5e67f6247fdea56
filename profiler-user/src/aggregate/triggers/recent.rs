//! The latest events of all threads, in bounded memory. Times are on the kernel's clock.

use std::collections::{HashMap, VecDeque};

use ktau_common::id::Handle;
use ktau_core::Key;
use ktau_core::model::profile::Thread;

use crate::model::waits::RawSingle;

/// How many events are kept from before a trigger, and as many again from after it.
const MOST_EVENTS: usize = 250_000;
const MOST_WAITS: usize = 25_000;

#[derive(Clone, Copy)]
pub enum What {
    /// By the trace's number for the function.
    Call(u32),
    /// With its exclusive time.
    Span(Key, u64),
}

#[derive(Clone, Copy)]
pub struct Event {
    pub handle: Handle,
    pub what: What,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// One of the threads that have had a handle.
pub struct Life {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub cgroup: Option<String>,
    /// `u64::MAX` while it lives.
    pub ended_ns: u64,
}

#[derive(Default)]
pub struct Recent {
    /// These two are in the order of their arrival, which is nearly that of their ends.
    pub events: VecDeque<Event>,
    pub waits: VecDeque<(Handle, RawSingle)>,
    lives: HashMap<Handle, VecDeque<Life>>,
    /// Nothing that ended later has been dropped.
    pub complete_from_ns: u64,
}

impl Recent {
    pub fn describe(&mut self, handle: Handle, thread: &Thread, ended_ns: u64) {
        let lives = self.lives.entry(handle).or_default();
        lives.pop_back_if(|life| life.ended_ns == u64::MAX);
        let Thread { pid, tid, name, cgroup, .. } = thread;
        lives.push_back(Life {
            pid: *pid,
            tid: *tid,
            name: name.clone(),
            cgroup: cgroup.clone(),
            ended_ns,
        });
    }

    /// The thread that had the handle when something began.
    pub fn life(&self, handle: Handle, start_ns: u64) -> Option<&Life> {
        self.lives.get(&handle)?.iter().find(|life| start_ns <= life.ended_ns)
    }

    /// Whether the room for what comes after a trigger is used up too.
    pub fn is_full(&self) -> bool {
        self.events.len() >= 2 * MOST_EVENTS || self.waits.len() >= 2 * MOST_WAITS
    }

    /// Drops what ended before `oldest_ns`, and more if there is too much.
    pub fn trim(&mut self, oldest_ns: u64) {
        let mut from_ns = self.complete_from_ns;
        while let Some(Event { end_ns, .. }) = self.events.front()
            && (*end_ns < oldest_ns || self.events.len() > MOST_EVENTS)
        {
            from_ns = from_ns.max(*end_ns);
            self.events.pop_front();
        }
        while let Some((_, RawSingle { end_ns, .. })) = self.waits.front()
            && (*end_ns < oldest_ns || self.waits.len() > MOST_WAITS)
        {
            from_ns = from_ns.max(*end_ns);
            self.waits.pop_front();
        }
        self.complete_from_ns = from_ns;
        self.lives.retain(|_, lives| {
            while lives.pop_front_if(|life| life.ended_ns < oldest_ns).is_some() {}
            !lives.is_empty()
        });
    }
}
