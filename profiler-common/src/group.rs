//! The ten merge groups.

/// A part of the kernel that time is attributed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    Syscall,
    Irq,
    Bh,
    Sched,
    Except,
    Signal,
    Socket,
    Tcp,
    Icmp,
    /// All of the others, each instant once.
    Kernel,
}

impl Group {
    /// The nine groups whose exclusive times add up to [`Group::Kernel`].
    pub const PARTS: [Self; 9] = [
        Self::Syscall,
        Self::Irq,
        Self::Bh,
        Self::Sched,
        Self::Except,
        Self::Signal,
        Self::Socket,
        Self::Tcp,
        Self::Icmp,
    ];

    pub const ALL: [Self; 10] = {
        let [a, b, c, d, e, f, g, h, i] = Self::PARTS;
        [a, b, c, d, e, f, g, h, i, Self::Kernel]
    };

    pub const fn name(self) -> &'static str {
        match self {
            Self::Syscall => "SYSCALL",
            Self::Irq => "IRQ",
            Self::Bh => "BH",
            Self::Sched => "SCHED",
            Self::Except => "EXCEPT",
            Self::Signal => "SIGNAL",
            Self::Socket => "SOCKET",
            Self::Tcp => "TCP",
            Self::Icmp => "ICMP",
            Self::Kernel => "KERNEL",
        }
    }

    /// The group of this name, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|group| group.name().eq_ignore_ascii_case(name))
    }
}

/// A set of groups, such as those that a run could measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSet(u16);

impl GroupSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Group::ALL.len()) - 1);

    pub const fn from_bits(bits: u16) -> Self {
        Self(bits & Self::ALL.0)
    }

    pub const fn bits(self) -> u16 {
        self.0
    }

    pub const fn contains(self, group: Group) -> bool {
        self.0 & (1 << group as u16) != 0
    }

    #[must_use]
    pub const fn without(self, group: Group) -> Self {
        Self(self.0 & !(1 << group as u16))
    }

    #[must_use]
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
