//! Names the kernel's keys.

use std::collections::HashMap;

use ktau_common::id::CulpritId;
use ktau_common::key::culprit;
use ktau_common::task::KERNEL_WORK;
use ktau_core::model::event::{Cause, Event, EventId, EventTable};
use ktau_core::model::profile::Thread;
use ktau_core::model::routine;
use ktau_core::{Group, GroupSet, Key, Kind, text};

use crate::arch::{Arch, Native};

/// Bounds the names that clients can make the daemon keep.
const MAX_KEYS: usize = 1 << 18;

/// Stands for another session's counters, which a client's tree holds beside this one's.
const UNWANTED: EventId = EventId::MAX;

pub struct Names {
    measured: GroupSet,
    table: EventTable,
    ids: HashMap<Key, EventId>,
    culprits: HashMap<CulpritId, Cause>,
    interrupts: HashMap<Key, Option<String>>,
    /// Names the functions that compiler hooks know by address.
    pub code: ktau_symbols::NameCache,
    /// The perf counters, by the ids of their keys. One without a name is another session's.
    pub counters: Vec<Option<String>>,
}

impl Names {
    pub fn new(measured: GroupSet) -> Self {
        Self {
            measured,
            table: EventTable::default(),
            ids: HashMap::new(),
            culprits: HashMap::new(),
            interrupts: HashMap::new(),
            code: ktau_symbols::NameCache::default(),
            counters: Vec::new(),
        }
    }

    pub fn table(&self) -> &EventTable {
        &self.table
    }

    pub fn add_culprit(&mut self, id: CulpritId, cause: Cause) {
        self.culprits.insert(id, cause);
        // A client may have met the id before its name arrived.
        for key in Key::waits_behind(id.get()) {
            self.ids.remove(&key);
        }
    }

    pub fn of_kernel(&mut self, key: Key) -> Option<EventId> {
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        let id = self.table.intern(self.event(key)?);
        self.ids.insert(key, id);
        Some(id)
    }

    /// The name of an interrupt that has woken a thread, and so may be in no thread's cost.
    pub fn of_interrupt(&mut self, key: Key) -> Option<String> {
        self.interrupts.entry(key).or_insert_with(|| name(key)).clone()
    }

    /// For a key that a client may have made up.
    pub fn of_client(&mut self, key: Key) -> Option<EventId> {
        if key.is(Kind::Counter) && self.counters.get(key.id() as usize) == Some(&None) {
            return Some(UNWANTED);
        }
        if self.ids.len() < MAX_KEYS { self.of_kernel(key) } else { self.ids.get(&key).copied() }
    }

    /// Takes other sessions' counters out of a thread's costs.
    pub fn remove_unwanted(&self, thread: &mut Thread) {
        if self.counters.contains(&None) {
            thread.renumber(&Vec::from_iter(0..self.table.events().len() as EventId));
        }
    }

    fn event(&self, key: Key) -> Option<Event> {
        if let Some(name) = self.counters.get(key.id() as usize).filter(|_| key.is(Kind::Counter)) {
            return Event::new(Key::new(Kind::Counter, 0), name.as_ref()?, Cause::Unnamed);
        }
        if key.is(Kind::Counter) {
            return ktau_core::model::annotations::allocation_event(key);
        }
        // Time must not land in a group that is reported as not measured.
        if key.is(Kind::SignalReturn) && !self.measured.contains(Group::Signal) {
            return Event::new(key.with_kind(Kind::Syscall), "rt_sigreturn", Cause::Unnamed);
        }
        let cause = match (key.kind()?, key.id()) {
            (Kind::Blocked, routine @ 1..Key::OTHER) => Cause::Routine(of_routine(routine)?),
            (Kind::RunQueue | Kind::Preempted, culprit::IDLE) => Cause::Idle,
            (Kind::RunQueue | Kind::Preempted, culprit::THROTTLED) => Cause::Throttled,
            (Kind::RunQueue | Kind::Preempted, id) => CulpritId::new(id)
                .and_then(|id| self.culprits.get(&id))
                .cloned()
                .unwrap_or_default(),
            _ => Cause::Unnamed,
        };
        Event::new(key, name(key)?, cause)
    }
}

/// The name of a [`Key::routine`] that a thread can sleep in.
pub fn of_routine(routine: u32) -> Option<String> {
    match Key::from_routine(routine) {
        fault if fault.is(Kind::MinorFault) => Some("page_fault".to_owned()),
        inside => name(inside),
    }
}

fn name(key: Key) -> Option<String> {
    let id = key.id();
    let known = |name: Option<&str>, prefix: &str| {
        name.map_or_else(|| format!("{prefix}_{id}"), str::to_owned)
    };
    Some(match key.kind()? {
        Kind::Blocked => routine::BLOCKED.to_owned(),
        Kind::RunQueue => routine::RUN_QUEUE.to_owned(),
        Kind::Preempted => routine::PREEMPTED.to_owned(),
        Kind::MinorFault => routine::MINOR_FAULT.to_owned(),
        Kind::MajorFault => routine::MAJOR_FAULT.to_owned(),
        Kind::Packet => routine::RECEIVE.to_owned(),
        Kind::Counter => return None,
        _ if id == Key::OTHER => "[other]".to_owned(),
        Kind::Syscall if id == KERNEL_WORK => "kernel_worker".to_owned(),
        Kind::Syscall => known(Native::syscall_name(id, false), "syscall"),
        Kind::CompatSyscall => known(Native::syscall_name(id, true), "syscall"),
        Kind::Softirq => known(routine::SOFTIRQS.get(id as usize).copied(), "softirq"),
        Kind::Vector => known(
            Native::VECTORS.iter().find(|&&(vector, _)| vector == id).map(|&(_, name)| name),
            "vector",
        ),
        Kind::DeviceIrq => {
            let handlers =
                std::fs::read(format!("/sys/kernel/irq/{id}/actions")).unwrap_or_default();
            let handlers = text::from_bytes(handlers.trim_ascii());
            known(Some(handlers.as_str()).filter(|name| !name.is_empty()), "irq")
        }
        // It is unknown if the handler began before the thread was followed.
        Kind::Signal | Kind::SignalReturn => {
            routine::signal(id).unwrap_or_else(|| "[unknown signal]".to_owned())
        }
    })
}
