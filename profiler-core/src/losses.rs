//! What each way of losing or repairing data means: in words, and for which figures.

use ktau_common::accounting::Repair;

use crate::Group;
use crate::engine::{Harvest, Loss};
use crate::profile::Profile;
use crate::roster::{THREADS_FOLDED, THREADS_NOT_RECORDED};
use crate::text::printable;
use crate::trace::EVENTS_DROPPED;
use crate::units::count;

/// The losses that only ktaud finds.
pub const PROGRAM_RUNS_MISSED: &str = "program_runs_missed";
pub const CPUS_WITHOUT_FAULT_HOOKS: &str = "cpus_without_fault_hooks";
pub const NOTICES_LOST: &str = "notices_lost";
pub const THREADS_NOT_FOLLOWED: &str = "threads_not_followed";
pub const WARNINGS_DROPPED: &str = "warnings_dropped";
pub const PROBE_EXITS_UNPAIRED: &str = "probe_exits_unpaired";
pub const PROBES_PLACED_LATE: &str = "probes_placed_late";

/// The losses that only the reading of a trace finds.
pub const TIMESTAMPS_REPEATED: &str = "trace_timestamps_repeated";
pub const TIMESTAMPS_OUT_OF_ORDER: &str = "trace_timestamps_out_of_order";
pub const EXITS_MISMATCHED: &str = "trace_exits_mismatched";
pub const EXITS_WITHOUT_ENTRY: &str = "trace_exits_without_entry";
pub const RECORDS_DAMAGED: &str = "trace_records_damaged";
pub const TRACES_CUT: &str = "traces_cut";

/// The figures that a loss may have made too low.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    Nothing,
    Groups(&'static [Group]),
    /// Single routines, but not their groups.
    Routines,
    Counters,
    /// Those of the functions that were left without a stop.
    Unwound,
    /// Those that come from a trace.
    Replayed,
    /// Those that come from a trace or from probes.
    Streamed,
    Everything,
}

/// What happened, what that does to the figures, and what can be done about it.
type Meaning = (Bearing, &'static str);

const OF_SYSCALLS: Bearing =
    Bearing::Groups(&[Group::Syscall, Group::Signal, Group::Socket, Group::Tcp, Group::Icmp]);
const OF_FAULTS: Bearing = Bearing::Groups(&[Group::Except]);
const OF_THE_KERNEL: Bearing = Bearing::Groups(&Group::PARTS);

/// A line for each kind of loss or repair that happened, with what it means. Safe on a terminal.
pub fn explained_lines(profile: &Profile) -> impl Iterator<Item = String> {
    profile.losses.iter().filter(|&(_, &times)| times > 0).map(|(kind, &times)| {
        format!("lost or repaired: {} {}. {}", count(times), printable(kind), meaning(kind).1)
    })
}

/// Every kind of loss or repair that this version knows.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    (Repair::ALL.map(|(_, name)| name).into_iter())
        .chain(Loss::ALL.map(|(_, name)| name))
        .chain(OTHERS.iter().map(|other| other.0))
}

pub fn bearing(kind: &str) -> Bearing {
    meaning(kind).0
}

fn meaning(kind: &str) -> Meaning {
    let repair = Repair::ALL.into_iter().find(|&(_, name)| name == kind);
    let loss = Loss::ALL.into_iter().find(|&(_, name)| name == kind);
    match (repair, loss) {
        (Some((repair, _)), _) => of_kernel(repair),
        (_, Some((loss, _))) => of_engine(loss),
        _ => of_others(kind).unwrap_or((
            Bearing::Everything,
            "This version of ktau does not know that loss, so any figure may be off. \
             Report with the version that made the profile.",
        )),
    }
}

fn of_kernel(repair: Repair) -> Meaning {
    match repair {
        Repair::SyscallWithoutExit => (
            OF_SYSCALLS,
            "The end of a system call was missed, so it is not counted and its time is in user \
             time. A few among many do no harm.",
        ),
        Repair::SyscallWithoutEntry => (
            OF_SYSCALLS,
            "A system call was denied, as by seccomp, or its start was missed. It is counted, \
             with no time. A few among many do no harm.",
        ),
        Repair::FaultWithoutEnd => (
            OF_FAULTS,
            "A page fault never completed, as on a bad address, so EXCEPT lacks it. That is \
             normal in a program that catches SIGSEGV.",
        ),
        Repair::FaultWithoutStart => (
            OF_FAULTS,
            "The start of a page fault was missed, so EXCEPT lacks its time. A few among many do \
             no harm.",
        ),
        Repair::UnpairedIrq => (
            Bearing::Groups(&[Group::Irq]),
            "Half of an interrupt was missed, so its time is in what it interrupted. A few among \
             many do no harm.",
        ),
        Repair::UnpairedSoftirq => (
            Bearing::Groups(&[Group::Bh, Group::Tcp, Group::Icmp]),
            "Half of a softirq was missed, so its time is in what it interrupted. A few among \
             many do no harm.",
        ),
        Repair::UnpairedSwitch => (
            Bearing::Groups(&[Group::Sched]),
            "A thread was not seen to leave or regain its CPU, so part of that wait is in user or \
             SYSCALL time, not SCHED. Wall time is right; if one wait matters, run again.",
        ),
        Repair::RoutineFolded => (
            Bearing::Routines,
            "A thread met too many kinds of kernel event, and the rest are the routine [other]. \
             Groups are exact; profile a shorter stretch to see every routine.",
        ),
        Repair::CulpritFolded => (
            Bearing::Nothing,
            "A thread waited behind too many different tasks, and the rest have no name. All \
             times are exact; profile a shorter stretch to see every culprit.",
        ),
        Repair::StayLost => (
            OF_THE_KERNEL,
            "New threads came faster than ktaud made room, so their first kernel events are \
             missing and count as user time. Start threads more slowly, or leave ktaud a free CPU.",
        ),
        Repair::StreamRecordLost => (
            Bearing::Streamed,
            "Events came faster than ktaud read them, so probed functions and traces lack calls \
             or kernel time. Thread totals are right; probe fewer or slower functions.",
        ),
        Repair::CounterUnread => (
            Bearing::Counters,
            "A perf counter could not be read, as on a CPU that came online later, so counters \
             may be too low. Times are right; run again with all CPUs online.",
        ),
    }
}

fn of_engine(loss: Loss) -> Meaning {
    match loss {
        Loss::StrayStop => (
            Bearing::Nothing,
            "A region was stopped that was not open, and the stop was ignored. That is normal for \
             one that began before ktaud attached; otherwise pair each stop with a start.",
        ),
        Loss::Unwound => (
            Bearing::Unwound,
            "A call was left by a longjmp, an exception or a missing stop, so it ends later than \
             it did. The report marks such functions [unwound]; stop a region on every way out.",
        ),
        Loss::Overflowed => (
            Bearing::Everything,
            "A thread had no room for more call paths, and further calls are in the row \
             [overflow]. Use fewer distinct names, or leave regions out with KTAU_EXCLUDE.",
        ),
        Loss::Reentered => (
            Bearing::Everything,
            "A signal handler began or ended a region while ktau was busy with another, so its \
             cost is in the interrupted function. A few among many do no harm.",
        ),
        Loss::BadInput => (
            Bearing::Nothing,
            "The program gave ktau a bad argument, such as a null or empty name, and that call \
             was ignored. The warnings say which.",
        ),
        Loss::NameCut => (
            Bearing::Nothing,
            "A name was longer than 4 KiB and was cut. It stays distinct, and no figure changes.",
        ),
    }
}

fn of_others(kind: &str) -> Option<Meaning> {
    OTHERS.iter().find(|other| other.0 == kind).map(|&(_, bearing, text)| (bearing, text))
}

/// The losses of the collector, and then those of traces.
const OTHERS: &[(&str, Bearing, &str)] = &[
    (
        PROGRAM_RUNS_MISSED,
        OF_THE_KERNEL,
        "The kernel skipped one of ktaud's hooks, for any task on the machine, so a kernel \
         event may be missing. A few among many do no harm.",
    ),
    (
        CPUS_WITHOUT_FAULT_HOOKS,
        OF_FAULTS,
        "A CPU came online during the run, and its page faults count as user time. Start \
         ktaud again with all CPUs online.",
    ),
    (
        NOTICES_LOST,
        Bearing::Everything,
        "ktaud fell behind the starts and ends of threads, so some may be missing or \
         misnamed. Run again, and leave ktaud a free CPU.",
    ),
    (
        THREADS_NOT_FOLLOWED,
        Bearing::Everything,
        "There were more threads than ktaud could follow, and these are in no figure. \
         Profile fewer processes at once.",
    ),
    (
        THREADS_NOT_RECORDED,
        Bearing::Everything,
        "These threads could not record regions, so the functions lack their calls. The \
         warnings say why.",
    ),
    (
        THREADS_FOLDED,
        Bearing::Everything,
        "Too many threads ended to keep each apart, and these share the row [other threads]. \
         Sums over all threads are right; profile a shorter stretch to see each.",
    ),
    (
        Harvest::DAMAGED,
        Bearing::Everything,
        "A thread's call tree made no sense, and functions are missing from it. Look for a \
         stray write to memory in the program.",
    ),
    (
        WARNINGS_DROPPED,
        Bearing::Nothing,
        "There were too many warnings to keep, which changes no figure. Mend the first ones \
         to see the rest.",
    ),
    (
        PROBE_EXITS_UNPAIRED,
        Bearing::Everything,
        "A probed function returned that was not seen to begin, and that call is not counted. \
         That is normal for calls open at the attach, and for fibers that change threads.",
    ),
    (
        PROBES_PLACED_LATE,
        Bearing::Everything,
        "A library ran before its probes were in place, so its first calls may be missing. \
         Give its whole path, as in --probe /opt/app/plugin.so:run.",
    ),
    (
        TIMESTAMPS_REPEATED,
        Bearing::Nothing,
        "Two events of the trace have the same time, which changes no figure.",
    ),
    (
        EVENTS_DROPPED,
        Bearing::Replayed,
        "The trace reached its limit or ktaud fell behind, so a replay lacks these events. \
         The live profile is whole; raise --trace-limit, or trace less.",
    ),
    (
        TIMESTAMPS_OUT_OF_ORDER,
        Bearing::Replayed,
        "Time went back in the trace, and the event was moved to the one before it, so calls \
         around it are inexact. The warnings say where.",
    ),
    (
        EXITS_MISMATCHED,
        Bearing::Replayed,
        "An exit in the trace was not of the innermost call, so calls around it are inexact. \
         The warnings say where.",
    ),
    (
        EXITS_WITHOUT_ENTRY,
        Bearing::Replayed,
        "An exit in the trace had no entry, so that call is not counted. The warnings say where.",
    ),
    (
        RECORDS_DAMAGED,
        Bearing::Replayed,
        "Corrupt records of the trace were skipped, so calls or kernel time are missing. Copy \
         the trace again.",
    ),
    (
        TRACES_CUT,
        Bearing::Replayed,
        "The trace ends early, as after a kill or a full disk, and the figures end there too. \
         Copy or record it again for the rest.",
    ),
];
