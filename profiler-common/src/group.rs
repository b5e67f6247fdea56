//! The ten merge groups.

use crate::key::{Class, Key, Kind};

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

    /// These groups, and KERNEL, which is the sum of whichever are measured.
    pub fn only(groups: impl IntoIterator<Item = Group>) -> Self {
        let groups = groups.into_iter().chain([Group::Kernel]);
        Self(groups.fold(0, |bits, group| bits | 1 << group as u16))
    }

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

    pub fn contains_any(self, groups: &[Group]) -> bool {
        groups.iter().any(|&group| self.contains(group))
    }

    /// The innermost class around `class` that has its group in this set.
    pub fn measured_class(self, class: Class) -> Class {
        match class {
            Class::Tcp if self.contains(Group::Tcp) => class,
            Class::Icmp if self.contains(Group::Icmp) => class,
            Class::Socket | Class::Tcp | Class::Icmp if self.contains(Group::Socket) => {
                Class::Socket
            }
            _ => Class::Plain,
        }
    }

    fn measures(self, kind: Kind, class: Class) -> bool {
        match kind {
            Kind::Syscall | Kind::CompatSyscall => {
                self.contains(Group::Syscall) || self.measured_class(class) != Class::Plain
            }
            Kind::DeviceIrq | Kind::Vector => self.contains(Group::Irq),
            Kind::Softirq => self.contains(Group::Bh),
            Kind::Packet => self.measured_class(class) == class,
            Kind::Blocked | Kind::RunQueue | Kind::Preempted => self.contains(Group::Sched),
            Kind::MinorFault | Kind::MajorFault => self.contains(Group::Except),
            Kind::Signal => self.contains(Group::Signal),
            Kind::SignalReturn => self.contains_any(&[Group::Signal, Group::Syscall]),
            Kind::Counter => true,
        }
    }
}

/// Keeps time out of the groups that are not measured. It stays with whatever lies around it.
///
/// This is applied to every kernel span, and so is two small tables. All zeros keeps everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct KeyFilter {
    /// A bit for each kind and class.
    dropped: u64,
    /// For each class, the two bits to flip in it.
    class_changes: u64,
}

impl KeyFilter {
    pub fn new(measured: GroupSet) -> Self {
        let mut filter = Self::default();
        for class in [Class::Plain, Class::Socket, Class::Tcp, Class::Icmp] {
            let change = class as u64 ^ measured.measured_class(class) as u64;
            filter.class_changes |= change << (2 * class as u32);
            for kind in (0..=u8::MAX).filter_map(Kind::from_number) {
                let bit = Self::bit_of(Key::new(kind, 0).with_class(class));
                filter.dropped |= u64::from(!measured.measures(kind, class)) << bit;
            }
        }
        filter
    }

    #[inline(always)]
    pub fn keeps(self, key: Key) -> bool {
        self.dropped >> Self::bit_of(key) & 1 == 0
    }

    /// Turns a call on a TCP socket into one on any socket, or into a plain one.
    #[inline(always)]
    pub fn reclassify(self, key: Key) -> Key {
        let change = self.class_changes >> (2 * key.class() as u32) & 3;
        Key(key.0 ^ (change as u32) << Key::CLASS_SHIFT)
    }

    #[inline(always)]
    fn bit_of(key: Key) -> u32 {
        (key.kind_number() * 4 + key.class() as u32) % u64::BITS
    }
}
