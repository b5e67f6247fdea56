//! Names a kind of kernel span in 32 bits.
//!
//! A key says which routine ran, on what sort of socket, and inside what. That is enough to tell
//! what the kernel span adds to each of the ten groups, so one counter update serves them all.
//!
//! ```text
//! bit 28      27         26..25  24..20  19..0
//!     nested  outermost  class   kind    id
//! ```

/// What happened. The numbers are stored in records and traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Kind {
    /// The id is the system call's number.
    Syscall = 1,
    /// The id is the system call's number in the 32-bit ABI.
    CompatSyscall = 2,
    /// The id is the interrupt line.
    DeviceIrq = 3,
    /// The id is the CPU's interrupt vector.
    Vector = 4,
    /// The id is the softirq's number.
    Softirq = 5,
    /// One received TCP or ICMP packet.
    Packet = 6,
    /// The id is the [`Key::routine`] that the thread slept in, or 0.
    Blocked = 7,
    /// Woken, and waiting for a CPU. The id is a [`culprit`].
    RunQueue = 8,
    /// Taken off its CPU while runnable. The id is a [`culprit`].
    Preempted = 9,
    MinorFault = 10,
    MajorFault = 11,
    /// A delivery, which takes no time. The id is the signal.
    Signal = 12,
    /// The system call that ends a handler. The id is the signal.
    SignalReturn = 13,
    /// A count with no time, which belongs to no group: a perf event, or allocations.
    Counter = 14,
}

impl Kind {
    pub const fn from_number(number: u8) -> Option<Self> {
        Some(match number {
            1 => Self::Syscall,
            2 => Self::CompatSyscall,
            3 => Self::DeviceIrq,
            4 => Self::Vector,
            5 => Self::Softirq,
            6 => Self::Packet,
            7 => Self::Blocked,
            8 => Self::RunQueue,
            9 => Self::Preempted,
            10 => Self::MinorFault,
            11 => Self::MajorFault,
            12 => Self::Signal,
            13 => Self::SignalReturn,
            14 => Self::Counter,
            _ => return None,
        })
    }
}

/// What a system call operated on, or what a packet carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Class {
    #[default]
    Plain = 0,
    /// A socket that is neither TCP nor ICMP.
    Socket = 1,
    Tcp = 2,
    Icmp = 3,
}

/// Ids of [`Kind::RunQueue`] and [`Kind::Preempted`]: why the thread had to wait.
pub mod culprit {
    /// Nobody saw who held the CPU, or the share was tiny and the slot filling up.
    pub const UNNAMED: u32 = 0;
    /// The CPU was idle, and the wait was its wake-up.
    pub const IDLE: u32 = 1;
    /// The thread's cgroup had used up its CPU quota.
    pub const THROTTLED: u32 = 2;
    /// A table was full, which is counted.
    pub const FOLDED: u32 = super::Key::OTHER;
    /// This id and those above it stand for the task that held the CPU.
    pub const FIRST_TASK: u32 = 3;
}

/// See the [module](self). No valid key is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(transparent)]
pub struct Key(pub u32);

impl Key {
    pub const NONE: Self = Self(0);
    /// The id of whatever has no room for its own.
    pub const OTHER: u32 = (1 << Self::KIND_SHIFT) - 1;

    const KIND_SHIFT: u32 = 20;
    pub(crate) const CLASS_SHIFT: u32 = 25;
    const OUTERMOST: u32 = 1 << 27;
    const NESTED: u32 = 1 << 28;
    const ROUTINE_ID_BITS: u32 = 12;

    #[inline(always)]
    pub const fn new(kind: Kind, id: u32) -> Self {
        Self((kind as u32) << Self::KIND_SHIFT).with_id(id)
    }

    #[inline(always)]
    #[must_use]
    pub const fn with_id(self, id: u32) -> Self {
        Self(self.0 & !Self::OTHER | if id < Self::OTHER { id } else { Self::OTHER })
    }

    #[inline(always)]
    #[must_use]
    pub const fn with_kind(self, kind: Kind) -> Self {
        Self(self.0 & !(0x1f << Self::KIND_SHIFT) | (kind as u32) << Self::KIND_SHIFT)
    }

    #[inline(always)]
    #[must_use]
    pub const fn with_class(self, class: Class) -> Self {
        Self(self.0 & !(3 << Self::CLASS_SHIFT) | (class as u32) << Self::CLASS_SHIFT)
    }

    /// Marks a kernel span that was entered from user mode.
    #[inline(always)]
    #[must_use]
    pub const fn outermost_if(self, outermost: bool) -> Self {
        if outermost { Self(self.0 | Self::OUTERMOST) } else { self }
    }

    /// Marks a packet received during a system call of its class, whose time covers it already. Or
    /// marks a further share of a wait for the CPU, whose call has been counted already.
    #[inline(always)]
    #[must_use]
    pub const fn nested_if(self, nested: bool) -> Self {
        if nested { Self(self.0 | Self::NESTED) } else { self }
    }

    #[inline(always)]
    pub const fn is_none(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub const fn id(self) -> u32 {
        self.0 & Self::OTHER
    }

    #[inline(always)]
    pub(crate) const fn kind_number(self) -> u32 {
        self.0 >> Self::KIND_SHIFT & 0x1f
    }

    pub const fn kind(self) -> Option<Kind> {
        Kind::from_number(self.kind_number() as u8)
    }

    #[inline(always)]
    pub const fn is(self, kind: Kind) -> bool {
        self.kind_number() == kind as u32
    }

    #[inline(always)]
    pub const fn class(self) -> Class {
        match self.0 >> Self::CLASS_SHIFT & 3 {
            0 => Class::Plain,
            1 => Class::Socket,
            2 => Class::Tcp,
            _ => Class::Icmp,
        }
    }

    #[inline(always)]
    pub const fn is_wait_for_cpu(self) -> bool {
        self.is(Kind::RunQueue) || self.is(Kind::Preempted)
    }

    /// Every key that a wait behind this culprit can have.
    pub fn waits_behind(culprit: u32) -> impl Iterator<Item = Self> {
        let keys = [Kind::RunQueue, Kind::Preempted].map(|kind| Self::new(kind, culprit));
        keys.into_iter().flat_map(|key| [key, key.nested_if(true)])
    }

    pub const fn is_outermost(self) -> bool {
        self.0 & Self::OUTERMOST != 0
    }

    #[inline(always)]
    pub const fn is_nested(self) -> bool {
        self.0 & Self::NESTED != 0
    }

    /// The kind and id alone, small enough to be the id of another key.
    #[inline(always)]
    pub const fn routine(self) -> u32 {
        const LARGEST: u32 = (1 << Key::ROUTINE_ID_BITS) - 1;
        let id = if self.id() < LARGEST { self.id() } else { LARGEST };
        self.kind_number() << Self::ROUTINE_ID_BITS | id
    }

    /// The inverse of [`Key::routine`].
    pub const fn from_routine(routine: u32) -> Self {
        const LARGEST: u32 = (1 << Key::ROUTINE_ID_BITS) - 1;
        let id = if routine & LARGEST == LARGEST { Self::OTHER } else { routine & LARGEST };
        Self((routine >> Self::ROUTINE_ID_BITS & 0x1f) << Self::KIND_SHIFT | id)
    }
}
