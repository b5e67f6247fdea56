//! The maps and the timer with which the programs record stacks. See [`ktau_common::stack`].

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use aya::programs::PerfEvent;
use aya::{Btf, Ebpf, EbpfLoader};
use ktau_common::id::Handle;
use ktau_common::stack::costs::CostCache;
use ktau_common::stack::trie::{self, Bucket};
use ktau_common::stack::{
    BUFFERS_PER_CPU, CACHED_THREADS, PROCESSES, ProcessCode, SENT_STACKS, StackOffsets, ThreadStack,
};
use ktau_common::task::MAX_TASKS;
use perf_event::events::Software;

use super::btf::Layouts;
use super::hooks;
use super::raw::{Mapped, map_array};
use super::waits::WaitTables;
use crate::arch::{Arch, Native};

const RING_BYTES: u32 = 8 << 20;

pub struct StackMaps {
    /// Every run has this, for command lines.
    pub records: RingBuf<MapData>,
    /// Without stacks, each of these has one entry that nothing reads.
    pub tables: StackTables,
    /// `None` if the programs were loaded without stacks.
    pub sample_program: Option<SampleProgram>,
    pub waits: Option<WaitTables>,
}

/// The tables that the daemon shares with the programs.
pub struct StackTables {
    threads: Mapped<ThreadStack>,
    costs: Mapped<CostCache>,
    processes: Mapped<ProcessCode>,
    pub trie: Mapped<Bucket>,
}

// SAFETY: the tables hold only cells, which other CPUs change at any time as it is.
unsafe impl Send for StackTables {}
// SAFETY: as above.
unsafe impl Sync for StackTables {}

impl StackTables {
    pub fn thread(&self, handle: Handle) -> &ThreadStack {
        &self.threads[handle.get() as usize % self.threads.len()]
    }

    pub fn cost_cache(&self, handle: Handle) -> Option<&CostCache> {
        self.costs.get(handle.get() as usize)
    }

    /// Changes the salt of a process's ids, so that the programs send each of its stacks anew.
    pub fn forget_stacks(&self, pid: u32) {
        let salt = &self.process(pid).salt;
        salt.set(ktau_common::stack::mix(salt.get(), 1));
    }

    pub fn process(&self, pid: u32) -> &ProcessCode {
        &self.processes[pid as usize % self.processes.len()]
    }
}

pub struct SampleProgram(OwnedFd);

/// A timer on each CPU, which stops when this is dropped.
///
/// A timer for each thread would have to be set at every context switch, which in a virtual machine
/// costs more than the switch.
pub struct SampleTimers {
    events: RefCell<Vec<perf_event::Counter>>,
    users: Cell<usize>,
}

impl SampleTimers {
    /// One more session wants them to run, or one fewer.
    pub fn set_wanted(&self, is_wanted: bool) {
        let users = if is_wanted { self.users.get() + 1 } else { self.users.get() - 1 };
        self.users.set(users);
        for event in self.events.borrow_mut().iter_mut() {
            // It fails only for a CPU that has gone offline.
            let _ = if users > 0 { event.enable() } else { event.disable() };
        }
    }
}

impl SampleProgram {
    pub fn open(&self, period_ns: u64) -> Result<SampleTimers> {
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let events = cpus.into_iter().map(|cpu| {
            let mut builder = perf_event::Builder::new(Software::CPU_CLOCK);
            // The program must see the interrupts that land in the kernel too, to disown them.
            builder.any_pid().one_cpu(cpu as usize).include_kernel().sample_period(period_ns);
            let mut event = builder.build()?;
            event.set_bpf(self.0.as_raw_fd())?;
            Ok(event)
        });
        Ok(SampleTimers {
            events: RefCell::new(events.collect::<Result<_>>()?),
            users: Cell::new(0),
        })
    }
}

/// Gives the maps their sizes for a run with stacks.
pub(super) fn enlarge_maps(loader: &mut EbpfLoader, cpus: usize) {
    loader
        .map_max_entries("STACK_RECORDS", RING_BYTES)
        .map_max_entries("STACK_THREADS", MAX_TASKS)
        .map_max_entries("STACK_COSTS", CACHED_THREADS)
        .map_max_entries("STACK_PROCESSES", PROCESSES)
        .map_max_entries("STACK_TRIE", trie::BUCKETS)
        .map_max_entries("STACKS_SENT", SENT_STACKS)
        .map_max_entries("STACK_BUFFERS", cpus as u32 * BUFFERS_PER_CPU);
}

impl StackMaps {
    /// `has_stacks` says that [`enlarge_maps`] was called, and `has_waits` likewise for waits.
    pub(super) fn take(
        programs: &mut Ebpf,
        btf: &Btf,
        has_stacks: bool,
        has_waits: bool,
    ) -> Result<Self> {
        let records = programs.take_map("STACK_RECORDS").context("no map STACK_RECORDS")?;
        let mut sample_program = None;
        if has_stacks {
            let program: &mut PerfEvent = hooks::loaded(programs, btf, "sample")
                .context("cannot load the program that samples user time")?;
            sample_program = Some(SampleProgram(program.fd()?.as_fd().try_clone_to_owned()?));
        }
        let length = |enlarged| if has_stacks { enlarged } else { 1 };
        // SAFETY: the eBPF side declares these arrays with the same types, which are cells of
        // integers, and they were given these lengths.
        let tables = unsafe {
            StackTables {
                threads: map_array(programs, "STACK_THREADS", length(MAX_TASKS))?,
                costs: map_array(programs, "STACK_COSTS", length(CACHED_THREADS))?,
                processes: map_array(programs, "STACK_PROCESSES", length(PROCESSES))?,
                trie: map_array(programs, "STACK_TRIE", length(trie::BUCKETS))?,
            }
        };
        let waits = has_waits.then(|| WaitTables::map(programs)).transpose()?;
        Ok(Self { records: records.try_into()?, tables, sample_program, waits })
    }
}

pub(super) fn offsets(layouts: &Layouts) -> Result<StackOffsets> {
    let offset = |path: &str| {
        let bits = layouts.bit_offset(path);
        bits.map(|bits| bits / 8).with_context(|| format!("the kernel has no field {path}"))
    };
    Ok(StackOffsets {
        task_mm: offset("task_struct.mm")?,
        task_thread_pointer: offset(Native::THREAD_POINTER_FIELD)?,
        task_fs: offset("task_struct.fs")?,
        fs_root_mount: offset("fs_struct.root.mnt")?,
        fs_root_dentry: offset("fs_struct.root.dentry")?,
        mm_start_code: offset("mm_struct.start_code")?,
        mm_end_code: offset("mm_struct.end_code")?,
        mm_start_brk: offset("mm_struct.start_brk")?,
        mm_brk: offset("mm_struct.brk")?,
        mm_start_stack: offset("mm_struct.start_stack")?,
        mm_arg_start: offset("mm_struct.arg_start")?,
        mm_arg_end: offset("mm_struct.arg_end")?,
        mm_exe_file: offset("mm_struct.exe_file")?,
        mm_vdso: offset("mm_struct.context.vdso")?,
        file_mount: offset("file.f_path.mnt")?,
        file_dentry: offset("file.f_path.dentry")?,
        dentry_parent: offset("dentry.d_parent")?,
        dentry_name: offset("dentry.d_name.name")?,
        vfsmount_root: offset("vfsmount.mnt_root")?,
        mount_vfsmount: offset("mount.mnt")?,
        mount_parent: offset("mount.mnt_parent")?,
        mount_mountpoint: offset("mount.mnt_mountpoint")?,
    })
}
