//! The ways in which the kernel side loses or repairs a thread's data.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    SyscallWithoutExit,
    SyscallWithoutEntry,
    FaultWithoutEnd,
    FaultWithoutStart,
    UnpairedIrq,
    UnpairedSoftirq,
    UnpairedSwitch,
    /// Counts nanoseconds: the most that unpaired switches can have kept out of SCHED.
    UnpairedSwitchNs,
    RoutineFolded,
    CulpritFolded,
    SpanLost,
    StreamRecordLost,
    CounterUnread,
    WakeupMissed,
}

impl Repair {
    pub const ALL: [Self; 14] = [
        Self::SyscallWithoutExit,
        Self::SyscallWithoutEntry,
        Self::FaultWithoutEnd,
        Self::FaultWithoutStart,
        Self::UnpairedIrq,
        Self::UnpairedSoftirq,
        Self::UnpairedSwitch,
        Self::UnpairedSwitchNs,
        Self::RoutineFolded,
        Self::CulpritFolded,
        Self::SpanLost,
        Self::StreamRecordLost,
        Self::CounterUnread,
        Self::WakeupMissed,
    ];
}
