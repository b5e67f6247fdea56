//! Every way of losing or repairing data: its name, the figures that it bears on, and its meaning.

use self::Bearing::{
    Counters, Everything, Groups, Nothing, Replayed, Routines, Stacks, Streamed, Unwound,
};
use crate::Group;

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
    /// Those of the functions that were found on stacks.
    Stacks,
    Everything,
}

const OF_SYSCALLS: Bearing =
    Groups(&[Group::Syscall, Group::Signal, Group::Socket, Group::Tcp, Group::Icmp]);
const OF_FAULTS: Bearing = Groups(&[Group::Except]);
const OF_THE_KERNEL: Bearing = Groups(&Group::PARTS);

macro_rules! losses {
    ($($variant:ident = $name:literal, $bearing:expr, $explanation:literal;)*) => {
        /// A way of losing or repairing data.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Loss {
            $(#[doc = $explanation] $variant,)*
        }

        impl Loss {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in records and reports, which never changes.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub const fn bearing(self) -> Bearing {
                match self {
                    $(Self::$variant => $bearing,)*
                }
            }

            /// What happened, what that does to the figures, and what can be done about it.
            pub const fn explanation(self) -> &'static str {
                match self {
                    $(Self::$variant => $explanation,)*
                }
            }
        }
    };
}

losses! {
    // The kernel side finds these.
    SyscallsWithoutExit = "syscalls_without_exit", OF_SYSCALLS,
        "The end of a system call was missed, so it is not counted and its time is in user time. \
         A few among many do no harm.";
    SyscallsWithoutEntry = "syscalls_without_entry", OF_SYSCALLS,
        "A system call was denied, as by seccomp, or its start was missed. It is counted, with \
         no time. A few among many do no harm.";
    FaultsWithoutEnd = "faults_without_end", OF_FAULTS,
        "A page fault never completed, as on a bad address, so EXCEPT lacks it. That is normal \
         in a program that catches SIGSEGV.";
    FaultsWithoutStart = "faults_without_start", OF_FAULTS,
        "The start of a page fault was missed, so EXCEPT lacks its time. A few among many do no \
         harm.";
    IrqsUnpaired = "irqs_unpaired", Groups(&[Group::Irq]),
        "Half of an interrupt was missed, so its time is in what it interrupted. A few among \
         many do no harm.";
    SoftirqsUnpaired = "softirqs_unpaired", Groups(&[Group::Bh, Group::Tcp, Group::Icmp]),
        "Half of a softirq was missed, so its time is in what it interrupted. A few among many \
         do no harm.";
    SwitchesUnpaired = "switches_unpaired", Groups(&[Group::Sched]),
        "A thread was not seen to leave or regain its CPU, so part of that wait is in user or \
         SYSCALL time, not SCHED. Wall time is right; switches_unpaired_ns bounds the error.";
    SwitchesUnpairedNs = "switches_unpaired_ns", Nothing,
        "Unpaired switches have kept at most this many nanoseconds, in all, out of SCHED. Compare \
         that with the waits that matter to you.";
    WakeupsMissed = "wakeups_missed", Routines,
        "The kernel hid a wake-up, so the wait for a CPU after it counts as blocked. SCHED's total \
         is right; a kernel with CONFIG_SCHED_INFO and group scheduling tells the two apart.";
    RoutinesFolded = "routines_folded", Routines,
        "A thread met too many kinds of kernel event, and the rest are the routine [other]. \
         Groups are exact; profile for a shorter time to see every routine.";
    CulpritsFolded = "culprits_folded", Nothing,
        "A thread waited behind too many different tasks, and the rest have no name. All times \
         are exact; profile for a shorter time to see every culprit.";
    KernelEventsLost = "kernel_events_lost", OF_THE_KERNEL,
        "New threads came faster than ktaud made room, so their first kernel events are missing \
         and count as user time. Start threads more slowly, or leave ktaud a free CPU.";
    StreamRecordsLost = "stream_records_lost", Streamed,
        "Events came faster than ktaud read them, so probed functions and traces lack calls or \
         kernel time. Thread totals are right; probe fewer or slower functions.";
    CounterReadsFailed = "counter_reads_failed", Counters,
        "A perf counter could not be read, as on a CPU that came online later, so counters may \
         be too low. Times are right; run again with all CPUs online.";

    // The engine finds these.
    StopsWithoutStart = "stops_without_start", Nothing,
        "A region was stopped that was not open, and the stop was ignored. That is normal for \
         one that began before ktaud attached; otherwise pair each stop with a start.";
    CallsWithoutStop = "calls_without_stop", Unwound,
        "A call was left by a longjmp, an exception or a missing stop, so it ends later than it \
         did. The report marks such functions [unwound]; stop a region on every way out.";
    CallsOverflowed = "calls_overflowed", Everything,
        "A thread had no room for more call paths, and further calls are in the row [overflow]. \
         Use fewer distinct names, or leave regions out with KTAU_EXCLUDE.";
    BoundariesReentered = "boundaries_reentered", Everything,
        "A signal handler began or ended a region while ktau was busy with another, so its cost \
         is in the interrupted function. A few among many do no harm.";
    BadArguments = "bad_arguments", Nothing,
        "The program gave ktau a bad argument, such as a null or empty name, and that call was \
         ignored. The warnings say which.";
    NamesCut = "names_cut", Nothing,
        "A name was longer than 4 KiB and was cut. It stays distinct, and no figure changes.";
    HooksReplaced = "hooks_replaced", Everything,
        "Another profiler took Python's hook from ktau, so functions lack the calls that a thread \
         made meanwhile. Run without the other profiler, or on Python 3.12 or later.";
    HookCallsMissed = "hook_calls_missed", Everything,
        "Python's hook had no memory for a call, or saw a function end out of turn, so its cost \
         is in another. Look for a greenlet tracer that does not call the one before it.";
    ChildrenTerminated = "children_terminated", Everything,
        "multiprocessing killed a child, as `with Pool()` does, before it could write its \
         profile. Close and join the pool, or profile with ktaud.";

    // A collector finds these.
    ProgramRunsMissed = "program_runs_missed", OF_THE_KERNEL,
        "The kernel skipped one of ktaud's hooks, for any task on the machine, so a kernel event \
         may be missing. A few among many do no harm.";
    CpusWithoutFaultHooks = "cpus_without_fault_hooks", OF_FAULTS,
        "A CPU came online during the run, and its page faults count as user time. Start ktaud \
         again with all CPUs online.";
    NoticesLost = "notices_lost", Everything,
        "ktaud fell behind the starts and ends of threads, so some may be missing or misnamed. \
         Run again, and leave ktaud a free CPU.";
    ThreadsNotFollowed = "threads_not_followed", Everything,
        "There were more threads than ktaud could follow, and these are in no figure. Profile \
         fewer processes at once.";
    ThreadsNotRecorded = "threads_not_recorded", Everything,
        "These threads could not record regions, so the functions lack their calls. The warnings \
         say why.";
    ProcessesRecordingElsewhere = "processes_recording_elsewhere", Everything,
        "These processes recorded their regions for another ktaud or for themselves, so the \
         functions lack some or all of their calls. Profile a process with one at a time.";
    ProfilesCut = "profiles_cut", Everything,
        "Profiling of the run, or of one of its processes, stopped early, so the rest is in no \
         figure. The warnings say why.";
    ThreadsFolded = "threads_folded", Everything,
        "Too many threads ended to keep each apart, and these share the row [other threads]. \
         Sums over all threads are right; profile for a shorter time to see each.";
    ClientRecordsDamaged = "client_records_damaged", Everything,
        "A thread's call tree made no sense, and functions are missing from it. Look for a stray \
         write to memory in the program.";
    WarningsDropped = "warnings_dropped", Nothing,
        "There were too many warnings to keep, which changes no figure. Fix the first ones to \
         see the rest.";
    ProbeExitsUnpaired = "probe_exits_unpaired", Everything,
        "A probed function returned that was not seen to begin, and that call is not counted. \
         That is normal for calls open at the attach, and for fibers that change threads.";
    ProbesPlacedLate = "probes_placed_late", Everything,
        "A new process or library may have run before its probes were in place, so its first calls \
         may be missing. For processes use --probe-system-wide. For a library give its whole path \
         too, as in --probe /opt/app/plugin.so:run.";
    TotalsInconsistent = "totals_inconsistent", Everything,
        "A total disagrees with the kernel's own clocks, so some figures are wrong. The warnings \
         say which; profile again, and report it as a bug in ktau if it stays.";

    // The reading of a profile by TAU finds this.
    TauRowsRepaired = "tau_rows_repaired", Everything,
        "A row of a profile by TAU had an impossible figure, which was replaced by what the other \
         rows imply. The warnings give file and line.";

    // These are of stacks.
    StackEventsLost = "stack_events_lost", Stacks,
        "New stacks came faster than ktaud could take them, so these events and samples hang \
         under [unknown]. The threads' totals are whole.";
    StacksFolded = "stacks_folded", Stacks,
        "There were too many distinct stacks, so these events and samples lie in a frame \
         [folded] under the callers that were kept. Profile less at a time for the rest.";
    PythonFramesUnread = "python_frames_unread", Stacks,
        "These events and samples lie under a frame [unread Python], in place of their Python \
         functions. That is normal in the first moments of an interpreter, until ktaud finds it.";

    // These are of waits.
    WaitEventsLost = "wait_events_lost", Nothing,
        "Waits, errors or I/O calls came faster than ktaud could take them. These waits lack their \
         object or waker, and the tables of errors and I/O lack these calls. Blocked time is whole.";
    WaitsFolded = "waits_folded", Nothing,
        "A thread waited for too many different things, and the shortest of these waits have the \
         object [other]. All times are exact; profile for a shorter time to see each.";
    IoFolded = "io_folded", Nothing,
        "A thread used too many files and peers, and these calls have the object [other]. All sums \
         are exact; profile for a shorter time to see each.";

    // These are of histories and triggers.
    ThreadsSummed = "threads_summed", Nothing,
        "Many threads ended, and the shortest share one row for each program and cgroup. Sums by \
         function, program and cgroup are right; choose a shorter window to see more of them.";
    IntervalsDropped = "intervals_dropped", Everything,
        "These intervals did not fit even when joined, and are in no figure. Raise --history-size, \
         or choose a window after them.";
    IntervalsDamaged = "intervals_damaged", Everything,
        "The files of these intervals are cut short or corrupt, as after a power cut, and are in \
         no figure. Choose a window without them.";
    CapturesDropped = "captures_dropped", Nothing,
        "Triggers fired more often than captures are kept, or a capture could not be written. The \
         profile is whole; raise --max-captures or the trigger's limit.";

    // These are of traces.
    TraceTimestampsRepeated = "trace_timestamps_repeated", Nothing,
        "Two events of the trace have the same time, which changes no figure.";
    TraceEventsDropped = "trace_events_dropped", Replayed,
        "The trace reached its limit or ktaud fell behind, so a replay lacks these events. The \
         live profile is whole; raise --trace-limit, or trace less.";
    TraceTimestampsOutOfOrder = "trace_timestamps_out_of_order", Replayed,
        "Time went back in the trace, and the event was moved to the one before it, so calls \
         around it are inexact. The warnings say where.";
    TraceExitsMismatched = "trace_exits_mismatched", Replayed,
        "An exit in the trace was not of the innermost call, so calls around it are inexact. The \
         warnings say where.";
    TraceExitsWithoutEntry = "trace_exits_without_entry", Replayed,
        "An exit in the trace had no entry, so that call is not counted. The warnings say where.";
    TraceRecordsDamaged = "trace_records_damaged", Replayed,
        "Corrupt records of the trace were skipped, so calls or kernel time are missing. Copy \
         the trace again.";
    TracesRemoved = "traces_removed", Everything,
        "The trace was removed while it was being recorded, so the directory lacks part of what \
         was asked for. Run again, and leave the output directory be.";
    TracesCut = "traces_cut", Replayed,
        "The trace ends early, as after a kill or a full disk, and the figures end there too. \
         Copy or record it again for the rest.";
}
