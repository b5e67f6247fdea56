//! What a cost's `user_ns` stands for. It is whatever the measured groups leave of wall time.

use crate::{Group, GroupSet};

/// The groups that can begin in user mode. The time of any other stays within one of these.
const OUTERMOST: [Group; 5] = [Group::Syscall, Group::Irq, Group::Bh, Group::Sched, Group::Except];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    User,
    /// User time and the kernel's unmeasured groups.
    OnCpu,
    /// The same, and the time off the CPU.
    OnOrOffCpu,
    /// The kernel was not measured at all.
    Wall,
}

impl Remainder {
    pub fn of(measured: GroupSet) -> Self {
        if OUTERMOST.into_iter().all(|group| measured.contains(group)) {
            Self::User
        } else if measured.contains(Group::Sched) {
            Self::OnCpu
        } else if measured.contains(Group::Kernel) {
            Self::OnOrOffCpu
        } else {
            Self::Wall
        }
    }

    /// One word, for a column or to go before "time".
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::OnCpu | Self::OnOrOffCpu => "undivided",
            Self::Wall => "wall",
        }
    }

    /// What can follow "its time is".
    pub fn meaning(self) -> &'static str {
        match self {
            Self::User => "in user code",
            Self::OnCpu => "on the CPU, not divided into user and kernel",
            Self::OnOrOffCpu | Self::Wall => "on or off the CPU, not divided",
        }
    }
}
