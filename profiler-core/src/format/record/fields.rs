//! The order of each type's fields in a record. New fields go at the end, after the `;`.

use super::error::{DecodeError, require};
use super::wire::{Reader, Wire, put_list, put_section};
use crate::model::cost::{Amount, Calibration, Cost};
use crate::model::event::{Cause, Event, EventId, EventTable};
use crate::model::histogram::Histogram;
use crate::model::io::{Failure, Transfer};
use crate::model::losses::Losses;
use crate::model::mpi::{CollectiveSite, Members, Messages, Mpi, Sizes, Traffic};
use crate::model::profile::{
    AllocationSite, CallTree, Function, FunctionKind, LabelTotal, Node, OpenMp, Origin, Profile,
    Role, Run, SlowCall, Thread, UserEvent,
};
use crate::model::stacks::{Stacks, Unwinding};
use crate::model::waits::{CallWaits, Reason, Single, Step, Wait, WaitKind, Waits, Waker};
use crate::{GroupSet, Key};

macro_rules! structs {
    ($($name:ident { $($field:ident)* $(; $($added:ident)*)? })*) => {$(
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                put_section(out, |out| { $(self.$field.put(out);)* $($(self.$added.put(out);)*)? });
            }

            fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                let mut section = reader.section()?;
                Ok(Self {
                    $($field: Wire::take(&mut section)?,)*
                    $($($added: section.added_field()?,)*)?
                })
            }
        }
    )*};
}

structs! {
    Profile { run losses warnings events threads }
    Run {
        id host kernel_release command started_unix_ns duration_ns finished measured calibration
        counters slowest steal_ns
    }
    Calibration {
        boundary_ps trap_ps syscall_probes_ps fault_probes_ps syscall_unseen_ps fault_unseen_ps;
        skipped_call_ps
    }
    Thread {
        node context thread rank pid tid inner_ids parent_pid name affinity role partial ktau_ns
        losses metadata user_events labels allocation_sites tree;
        lifetime_ns cpu_ns command_line stacks peak_rss_bytes waits errors io mpi cgroup place
    }
    Stacks { tree unwinding }
    Unwinding { all whole }
    Waits { rows longest longest_syscalls of_calls }
    Wait { reason calls time_ns max_ns chain }
    Reason { stack routine kind object woken_by is_idle }
    Waker { name is_interrupt pid tid is_followed function }
    Step { reason time_ns queued_ns }
    Single { started_unix_ns wait }
    CallWaits { started_unix_ns wall_ns rows }
    Failure { routine errno calls }
    Transfer { object routine calls bytes time_ns }
    UserEvent { name count min max sum sum_of_squares }
    LabelTotal { name calls total }
    AllocationSite { file line count bytes }
    CallTree { functions nodes }
    Function {
        name file line separate kind labels probed throttled errors unwound polls suspended_ns
        first_call_ns longest_gap_ns durations slowest hidden_callees;
        object origin throttled_at_ns skipped_calls openmp
    }
    SlowCall { started_unix_ns node cost }
    Mpi { world messages sizes collectives }
    Messages { function peer calls sent received }
    Traffic { messages bytes }
    Sizes { function bucket sent received }
    CollectiveSite { name file line members synchronizes calls inside_ns before }
    Members { first last size }
}

/// A cost is no section and cannot grow, so its later fields follow it here. Most nodes have none.
impl Wire for Node {
    fn put(&self, out: &mut Vec<u8>) {
        put_section(out, |out| {
            self.parent.put(out);
            self.function.put(out);
            self.calls.put(out);
            self.open.put(out);
            self.own.put(out);
            let Cost { samples, skipped_calls, hook_ns, kernel_samples, .. } = self.own;
            let added = [samples, skipped_calls, hook_ns, kernel_samples];
            let used = added.iter().rposition(|&field| field != 0).map_or(0, |last| last + 1);
            for field in &added[..used] {
                field.put(out);
            }
        });
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let section = &mut reader.section()?;
        let mut node = Self {
            parent: Wire::take(section)?,
            function: Wire::take(section)?,
            calls: Wire::take(section)?,
            open: Wire::take(section)?,
            own: Wire::take(section)?,
        };
        node.own.samples = section.added_field()?;
        node.own.skipped_calls = section.added_field()?;
        node.own.hook_ns = section.added_field()?;
        node.own.kernel_samples = section.added_field()?;
        Ok(node)
    }
}

const UNKNOWN_VARIANT: DecodeError = DecodeError::Invalid("a kind is unknown");

impl Wire for GroupSet {
    fn put(&self, out: &mut Vec<u8>) {
        self.bits().put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        u16::take(reader).map(Self::from_bits)
    }
}

impl Wire for Losses {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().len().put(out);
        for (name, times) in self.iter() {
            (name.to_owned(), times).put(out);
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut losses = Self::default();
        for (name, times) in Vec::<(String, u64)>::take(reader)? {
            losses.add_named(&name, times);
        }
        Ok(losses)
    }
}

impl Wire for FunctionKind {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Function => 0,
            Self::Marker => 1,
            Self::Wrapper => 2,
            Self::General => 3,
        });
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let kinds = [Self::Function, Self::Marker, Self::Wrapper, Self::General];
        kinds.get(usize::take(reader)?).copied().ok_or(UNKNOWN_VARIANT)
    }
}

impl Wire for OpenMp {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Construct => 0,
            Self::Wait => 1,
        });
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        [Self::Construct, Self::Wait].get(usize::take(reader)?).copied().ok_or(UNKNOWN_VARIANT)
    }
}

impl Wire for Origin {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Calls => 0,
            Self::Frame => 1,
            Self::InlinedFrame => 2,
        });
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let origins = [Self::Calls, Self::Frame, Self::InlinedFrame];
        origins.get(usize::take(reader)?).copied().ok_or(UNKNOWN_VARIANT)
    }
}

/// A kind that a later version has added reads as [`WaitKind::Other`].
impl Wire for WaitKind {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::ALL.get(usize::take(reader)?).copied().unwrap_or_default())
    }
}

impl Wire for Role {
    fn put(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Program => out.push(0),
            Self::KernelWorker => out.push(1),
            Self::Overflow(threads) => (2_u8, threads).put(out),
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match u8::take(reader)? {
            0 => Ok(Self::Program),
            1 => Ok(Self::KernelWorker),
            2 => Wire::take(reader).map(Self::Overflow),
            _ => Err(UNKNOWN_VARIANT),
        }
    }
}

impl Wire for Cause {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Unnamed => out.push(0),
            Self::Routine(name) => {
                out.push(1);
                name.put(out);
            }
            Self::Task { name, pid } => {
                out.push(2);
                name.put(out);
                pid.put(out);
            }
            Self::Idle => out.push(3),
            Self::Throttled => out.push(4),
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match u8::take(reader)? {
            0 => Ok(Self::Unnamed),
            1 => Wire::take(reader).map(Self::Routine),
            2 => Wire::take(reader).map(|(name, pid)| Self::Task { name, pid }),
            3 => Ok(Self::Idle),
            4 => Ok(Self::Throttled),
            _ => Err(UNKNOWN_VARIANT),
        }
    }
}

impl Wire for Event {
    fn put(&self, out: &mut Vec<u8>) {
        put_section(out, |out| {
            self.shape().0.put(out);
            self.name.put(out);
            self.cause.put(out);
        });
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let section = &mut reader.section()?;
        Self::new(Key(u32::take(section)?), String::take(section)?, Cause::take(section)?)
            .ok_or(UNKNOWN_VARIANT)
    }
}

impl Wire for EventTable {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self.events(), out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut table = Self::default();
        for index in 0..EventId::take(reader)? {
            require(table.intern(Event::take(reader)?) == index, "an event is listed twice")?;
        }
        Ok(table)
    }
}

impl Wire for Amount {
    fn put(&self, out: &mut Vec<u8>) {
        self.calls.put(out);
        self.exclusive_ns.put(out);
        // The nested time, which is mostly zero.
        self.time_ns.wrapping_sub(self.exclusive_ns).put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (calls, exclusive_ns) = <(u64, u64)>::take(reader)?;
        Ok(Self { calls, exclusive_ns, time_ns: exclusive_ns.wrapping_add(u64::take(reader)?) })
    }
}

impl Wire for Cost {
    fn put(&self, out: &mut Vec<u8>) {
        self.user_ns.put(out);
        self.boundaries.put(out);
        self.traps.put(out);
        put_list(self.events(), out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut cost = Self::of_user_ns(u64::take(reader)?);
        (cost.boundaries, cost.traps) = Wire::take(reader)?;
        let mut previous = None;
        let count = usize::take(reader)?;
        cost.reserve(count.min(reader.0.len()));
        for _ in 0..count {
            let (id, amount) = <(EventId, Amount)>::take(reader)?;
            require(previous.replace(id) < Some(id), "a cost's events are out of order")?;
            cost.add_event(id, amount);
        }
        Ok(cost)
    }
}

impl Wire for Histogram {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self.buckets(), out);
        self.range_ns.put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::new(Vec::take(reader)?, Wire::take(reader)?))
    }
}
