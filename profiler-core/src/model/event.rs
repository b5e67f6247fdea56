//! Kernel events with their names, and what each adds to the groups and routines.

use std::collections::HashMap;

use crate::{Class, Group, Key, Kind};

/// A [`Key`] whose id is replaced by names, so that it means the same on every machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    pub kind: Kind,
    pub class: Class,
    /// Entered from user mode: one call of KERNEL.
    pub outermost: bool,
    /// A packet whose time a system call of the same class covers already. Or a further share of a
    /// wait for the CPU, whose call has been counted already.
    pub nested: bool,
    /// `read`, `NET_RX`, `blocked`, `SIGUSR1`, `cycles`, ...
    pub name: String,
    pub cause: Cause,
}

/// Why a thread was off the CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    #[default]
    Unnamed,
    /// Blocked in this system call, or in `page_fault`.
    Routine(String),
    /// This task held the CPU. Another user's task may come with no name and pid 0.
    Task { name: String, pid: u32 },
    /// Its CPU was idle and had to wake up.
    Idle,
    /// Its cgroup had used up its CPU quota.
    Throttled,
}

/// Which of an event's three figures count towards one group, and under which routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share<'a> {
    pub group: Group,
    /// A prefix and a name. `None` where a deeper group names the routine.
    pub routine: Option<(&'static str, &'a str)>,
    pub group_calls: bool,
    pub routine_calls: bool,
    pub group_time: bool,
    /// True for exactly one share of each kernel event: the innermost.
    pub exclusive: bool,
}

impl Event {
    /// The event for `key`, or `None` if no kernel event has such a key.
    pub fn new(key: Key, name: impl Into<String>, cause: Cause) -> Option<Self> {
        Some(Self {
            kind: key.kind()?,
            class: key.class(),
            outermost: key.is_outermost(),
            nested: key.is_nested(),
            name: name.into(),
            cause,
        })
    }

    /// A key with this event's kind, class and flags, and an id of 0.
    pub fn shape(&self) -> Key {
        Key::new(self.kind, 0)
            .with_class(self.class)
            .outermost_if(self.outermost)
            .nested_if(self.nested)
    }

    /// What the event adds to the nine groups, outermost first. Empty for a counter.
    pub fn shares(&self) -> impl Iterator<Item = Share<'_>> {
        let whole = |group: Group, prefix: &'static str| Share {
            group,
            routine: Some((prefix, self.name.as_str())),
            group_calls: true,
            routine_calls: true,
            group_time: true,
            exclusive: true,
        };
        let around = |group: Group| Share { exclusive: false, ..whole(group, "") };
        let by_class = match self.class {
            Class::Tcp => whole(Group::Tcp, "tcp:"),
            Class::Icmp => whole(Group::Icmp, "icmp:"),
            Class::Plain | Class::Socket => whole(Group::Socket, "socket:"),
        };
        let only = |share| [Some(share), None, None];
        let shares = match self.kind {
            Kind::Syscall | Kind::CompatSyscall => match self.class {
                Class::Plain => only(whole(Group::Syscall, "")),
                Class::Socket => [Some(around(Group::Syscall)), Some(by_class), None],
                Class::Tcp | Class::Icmp => [
                    Some(around(Group::Syscall)),
                    Some(Share { routine: None, ..around(Group::Socket) }),
                    Some(by_class),
                ],
            },
            Kind::DeviceIrq | Kind::Vector => only(whole(Group::Irq, "")),
            Kind::Softirq => only(whole(Group::Bh, "")),
            Kind::Packet => only(Share { group_time: !self.nested, ..by_class }),
            Kind::RunQueue | Kind::Preempted if self.nested => {
                only(Share { group_calls: false, routine_calls: false, ..whole(Group::Sched, "") })
            }
            Kind::Blocked | Kind::Preempted => only(whole(Group::Sched, "")),
            // The switch out was counted when the thread blocked.
            Kind::RunQueue => only(Share { group_calls: false, ..whole(Group::Sched, "") }),
            Kind::MinorFault | Kind::MajorFault => only(whole(Group::Except, "")),
            Kind::Signal => only(whole(Group::Signal, "")),
            Kind::SignalReturn => [
                Some(Share { routine: Some(("", "rt_sigreturn")), ..around(Group::Syscall) }),
                Some(Share {
                    group_calls: false,
                    routine_calls: false,
                    ..whole(Group::Signal, "")
                }),
                None,
            ],
            Kind::Counter => [None; 3],
        };
        shares.into_iter().flatten()
    }
}

/// An index into an [`EventTable`].
pub type EventId = u32;

/// The distinct events of a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventTable {
    events: Vec<Event>,
    ids: HashMap<Event, EventId>,
}

impl EventTable {
    /// The id of `event`, which is added if it is new.
    pub fn intern(&mut self, event: Event) -> EventId {
        *self.ids.entry(event).or_insert_with_key(|event| {
            self.events.push(event.clone());
            (self.events.len() - 1) as EventId
        })
    }

    pub fn get(&self, id: EventId) -> Option<&Event> {
        self.events.get(id as usize)
    }

    /// The events, in the order of their ids.
    pub fn events(&self) -> &[Event] {
        &self.events
    }
}
