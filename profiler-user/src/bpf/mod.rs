//! The loaded eBPF programs and their maps. Dropping a [`Kernel`] detaches everything, and so does
//! the daemon's death: nothing is pinned.
//!
//! Why the programs are as they are:
//!
//! - BTF tracepoints and software perf events only, so nothing needs tracefs, kprobes or fentry.
//!   Rust eBPF has no CO-RE, so `btf` reads field offsets, which become constants. The interrupt
//!   vectors use raw tracepoints, so that one loaded program serves them all.
//! - A table from thread id to state costs 8 MiB, and one load turns an untraced thread away. The
//!   task's address is checked too, since exec swaps ids.
//! - The class of a system call is read from its descriptor at entry. The `sock_send_length`
//!   tracepoints are missing from Linux 6.1, miss `accept` and `connect`, and fire after loopback
//!   packets have already nested in the call. That takes up to eight reads of kernel memory, which
//!   `cast` makes plain loads.
//! - An event counter has two buffers, and its call count selects one. It belongs to one level
//!   (task, softirq, interrupt, off the CPU), so an interrupt never meets a half-written counter of
//!   its own.
//! - Every thread starts in a slot that only ktaud sees, moves to a shared one when its client
//!   registers, and moves back at an exec.

mod btf;
mod cast;
mod config;
pub mod counters;
pub mod features;
pub mod hooks;
mod per_cpu;
mod raw;
pub mod slots;
pub mod stacks;
pub mod uprobe;
mod verify;
pub mod waits;

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, bail, ensure};
use aya::maps::{CgroupArray, HashMap, Map, MapData, Queue, RingBuf};
use aya::programs::Iter;
use aya::{Btf, Ebpf, EbpfLoader, Endianness};
use ktau_common::config::{Config, Features};
use ktau_common::group::GroupSet;
use ktau_common::id::Handle;
use ktau_common::message::{LifecycleEvent, StreamRecord};
use ktau_common::shared::Shared;
use ktau_common::task::{Control, MAX_COUNTERS, MAX_TASKS, MAX_TIDS, Task};
use ktau_core::os::clock::kernel_ns;
use rustix::mm::ProtFlags;

use self::btf::Layouts;
use self::cast::Cast;
use self::hooks::{Coverage, Wanted};
use self::raw::Mapped;
use self::slots::Slots;
use crate::arch::{Arch, Native};
use crate::os::host;

const STREAM_BYTES: u32 = 32 << 20;
/// The size of the map of wanted pids.
pub const PIDS_PER_WALK: usize = 1024;

pub struct Needs<'a> {
    /// The groups whose hooks are attached.
    pub groups: GroupSet,
    /// Some session has probes.
    pub probes: bool,
    /// Some session will stream its threads' events.
    pub stream: bool,
    /// A cgroup of version 2, whose tasks are to be adopted as they appear.
    pub cgroup: Option<BorrowedFd<'a>>,
    pub counters: &'a [counters::Counter],
    /// Read a counter in every place, which [`counters::install_at`] fills later.
    pub late_counters: bool,
    /// Some session may record stacks.
    pub stacks: bool,
    /// Some session may record waits.
    pub waits: bool,
    /// An interrupt that wakes a thread is named even if its group is not measured.
    pub names_interrupts: bool,
    /// See [`Config::groups_culprits`].
    pub groups_culprits: bool,
}

impl Default for Needs<'_> {
    fn default() -> Self {
        Self {
            groups: GroupSet::ALL,
            probes: false,
            stream: false,
            cgroup: None,
            counters: &[],
            late_counters: false,
            stacks: false,
            waits: false,
            names_interrupts: false,
            groups_culprits: false,
        }
    }
}

impl Needs<'_> {
    fn hooks(&self) -> Wanted {
        Wanted {
            groups: self.groups,
            has_probes: self.probes,
            has_cgroup: self.cgroup.is_some(),
            has_waits: self.waits,
            has_stacks: self.stacks,
            names_interrupts: self.names_interrupts,
        }
    }
}

pub struct Kernel {
    pub programs: Ebpf,
    pub coverage: Coverage,
    /// See [`cast`]. Without it the figures are the same, and calls on descriptors are costlier.
    pub reads_directly: bool,
    pub features: Features,
    /// A sentence for each thing that waits cannot tell on this kernel.
    pub gaps_in_waits: Vec<String>,
    pub slots: Slots,
    /// For the recorder of stacks to take.
    pub stack_maps: Option<stacks::StackMaps>,
    /// Loaded along with the stream, or why that failed.
    pub probe_program: Option<Result<uprobe::ProbeProgram>>,
    tasks: Mapped<Task>,
    handles: Mapped<Shared<u16>>,
    control: Mapped<Control>,
    free_handles: Queue<MapData, u32>,
    wanted: HashMap<MapData, u32, u32>,
    lifecycle: RingBuf<MapData>,
    stream: RingBuf<MapData>,
    logger: Option<aya_log::EbpfLogger<&'static dyn log::Log>>,
    /// How far this process's time namespace is ahead of the kernel's clock.
    clock_offset_ns: i64,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct PlainConfig(Config);
// SAFETY: it consists of integers.
unsafe impl aya::Pod for PlainConfig {}

impl Kernel {
    pub fn load(needs: &Needs) -> Result<Self> {
        let kernel = Self::load_as_allowed(needs);
        #[cfg(target_env = "gnu")]
        // SAFETY: it only returns free memory, of which the parsed BTF has left megabytes.
        unsafe {
            libc::malloc_trim(0)
        };
        let mut kernel = kernel?;
        // The first walk tells the programs the daemon's pid and namespace.
        kernel.adopt(&[])?;
        Ok(kernel)
    }

    fn load_as_allowed(needs: &Needs) -> Result<Self> {
        let btf = std::fs::read(host::BTF_PATH).context(host::BTF_PATH)?;
        let layouts =
            Layouts::parse(&btf).context("the kernel's BTF is in a form that ktau cannot read")?;
        let counters = if needs.late_counters { MAX_COUNTERS } else { needs.counters.len() };
        let features = features::detect(&layouts);
        log::debug!("the kernel has {features:?}");
        ensure!(!needs.probes || features.contains(Features::COOKIES), features::NO_PROBES);
        let config = Config {
            features,
            has_cgroup: needs.cgroup.is_some().into(),
            sees_syscalls: needs.hooks().sees_syscalls().into(),
            groups_culprits: needs.groups_culprits.into(),
            counters: counters as u64,
            stacks: needs.stacks.into(),
            waits: waits::describe(&layouts, needs.waits)?,
            stack_offsets: stacks::offsets(&layouts)?,
            ..config::describe(&layouts)?
        };
        let mut kernel = Self::load_best_object(&btf, &layouts, config, needs)?;
        if needs.waits {
            kernel.gaps_in_waits = features::gaps_in_waits(features, &layouts);
        }
        Ok(kernel)
    }

    fn load_best_object(
        btf: &[u8],
        layouts: &Layouts,
        config: Config,
        needs: &Needs,
    ) -> Result<Self> {
        if features::needs_baseline(config.features) {
            let baseline = Native::baseline_object().context(
                "on this architecture ktaud needs the eBPF atomics and helpers of Linux 5.18: \
                 boot a newer kernel",
            )?;
            return Self::load_object(baseline, btf, config, needs);
        }
        if let Some(cast) = Cast::find(layouts) {
            let config = Config { word_type: cast.word_type.into(), ..config };
            match Self::load_object(&cast.link(Native::object()), btf, config, needs) {
                Ok(kernel) => return Ok(Self { reads_directly: true, ..kernel }),
                Err(error) if cast::is_refused(&error) => {
                    log::debug!("trying again without direct reads: {error:#}")
                }
                Err(error) => return Err(error),
            }
        }
        Self::load_object(Native::object(), btf, config, needs)
    }

    fn load_object(object: &[u8], btf_bytes: &[u8], config: Config, needs: &Needs) -> Result<Self> {
        let config = PlainConfig(config);
        let verbose = log::log_enabled!(log::Level::Debug);
        let log_level: u8 = if verbose { aya_log::Level::Debug as u8 } else { 0 };
        let cpus = aya::util::nr_cpus()
            .map_err(|(_, error)| error)
            .context("cannot count the CPUs: mount /sys")?;
        let (btf, programs) = std::thread::scope(|scope| {
            let btf = scope.spawn(|| Btf::parse(btf_bytes, Endianness::default()));
            let mut loader = EbpfLoader::new();
            loader.btf(None).override_global("CONFIG", &config, true);
            loader.override_global(aya_log::LEVEL, &log_level, false);
            loader.map_max_entries("CPUS", cpus as u32);
            if needs.stream {
                loader.map_max_entries("STREAM", STREAM_BYTES);
            }
            if needs.waits {
                waits::enlarge_maps(&mut loader, cpus);
            }
            if needs.stacks {
                stacks::enlarge_maps(&mut loader, cpus);
            }
            let programs = loader.load(object);
            (btf.join(), programs)
        });
        let Ok(btf) = btf else { bail!("reading the kernel's BTF failed") };
        let btf = btf.context("cannot read the kernel's BTF")?;
        let mut programs = programs.context(
            "cannot create the eBPF maps. In a container, run it privileged or attach from the host",
        )?;

        let mut coverage = hooks::attach(&mut programs, &btf, needs.hooks())?;
        if needs.waits && (config.0.waits.hardirq_mask == 0 || config.0.offsets.cfs_rq_rq == 0) {
            coverage.gaps.push(waits::NO_WAKERS.to_owned());
        }
        hooks::loaded::<Iter>(&mut programs, &btf, "adopt_tasks")
            .context("cannot load the task iterator")?;
        let probe_program = needs.stream.then(|| uprobe::ProbeProgram::load(&mut programs));
        let logger = verbose.then(|| aya_log::EbpfLogger::init(&mut programs)).transpose()?;
        let stack_maps =
            Some(stacks::StackMaps::take(&mut programs, &btf, needs.stacks, needs.waits)?);

        let mut take =
            |name: &str| programs.take_map(name).with_context(|| format!("no map {name}"));
        if let Some(cgroup) = needs.cgroup {
            CgroupArray::try_from(take("CGROUP")?)?.set(0, cgroup, 0)?;
        }
        let writable = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the eBPF side declares these arrays with the same types and lengths, and each
        // type is cells that may be zero, which both sides write only through those types.
        let (tasks, handles, control) = unsafe {
            (
                Mapped::new(descriptor(take("TASKS")?)?.as_fd(), MAX_TASKS as usize, writable)?,
                Mapped::new(descriptor(take("HANDLES")?)?.as_fd(), MAX_TIDS as usize, writable)?,
                Mapped::new(descriptor(take("CONTROL")?)?.as_fd(), 1, writable)?,
            )
        };
        let slots = Slots::new(
            descriptor(take("CHUNKS")?)?,
            take("FREE_SLOTS")?.try_into()?,
            take("SPARE_SLOTS")?.try_into()?,
        );
        let kernel = Self {
            slots,
            stack_maps,
            probe_program,
            tasks,
            handles,
            control,
            free_handles: take("FREE_HANDLES")?.try_into()?,
            wanted: take("WANTED")?.try_into()?,
            lifecycle: take("LIFECYCLE")?.try_into()?,
            stream: take("STREAM")?.try_into()?,
            programs,
            coverage,
            reads_directly: false,
            features: config.0.features,
            gaps_in_waits: Vec::new(),
            logger,
            clock_offset_ns: time_namespace_offset_ns().unwrap_or(0),
        };
        counters::install(needs.counters, &kernel.programs, kernel.control())?;
        Ok(kernel)
    }

    /// The clock of the eBPF programs.
    pub fn now_ns(&self) -> u64 {
        kernel_ns(libc::CLOCK_MONOTONIC).wrapping_add_signed(-self.clock_offset_ns)
    }

    pub fn control(&self) -> &Control {
        &self.control[0]
    }

    /// Handles come from the eBPF programs, which keep them in range.
    pub fn task(&self, handle: Handle) -> &Task {
        &self.tasks[(handle.get() % MAX_TASKS) as usize]
    }

    /// Stops following a thread that is still alive.
    pub fn unfollow(&self, handle: Handle) {
        let entry = self.handles.get(self.task(handle).kernel_tid.get() as usize);
        if let Some(entry) = entry.filter(|entry| u32::from(entry.get()) == handle.get()) {
            entry.set(0);
        }
    }

    pub fn release(&mut self, handle: Handle) {
        // The queue has room for every handle.
        let _ = self.free_handles.push(handle.get(), 0);
    }

    /// Walks all tasks once, adopting those of `pids` and others as [`Control`] says. True if it
    /// adopted any.
    pub fn adopt(&mut self, pids: &[u32]) -> Result<bool> {
        let before = self.control().adopted.get();
        pids.iter().try_for_each(|pid| self.wanted.insert(pid, 1, 0))?;
        let program: &mut Iter = hooks::program(&mut self.programs, "adopt_tasks")?;
        let link = program.attach()?;
        let mut walk = program.take_link(link)?.into_file()?;
        // The kernel pauses a long walk that has printed nothing.
        while walk.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        {
        }
        for pid in pids {
            let _ = self.wanted.remove(pid);
        }
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        Ok(self.control().adopted.get() != before)
    }

    pub fn next_lifecycle_event(&mut self) -> Option<LifecycleEvent> {
        next_message(&mut self.lifecycle)
    }

    pub fn next_stream_record(&mut self) -> Option<StreamRecord> {
        next_message(&mut self.stream)
    }

    /// Descriptors that become readable when the programs want the daemon's attention.
    pub fn wakeup_fds(&self) -> Result<[OwnedFd; 2]> {
        Ok([
            self.lifecycle.as_fd().try_clone_to_owned()?,
            self.stream.as_fd().try_clone_to_owned()?,
        ])
    }
}

/// The programs are built from the same types, so bytes that are no `T` are a bug. They are
/// skipped.
fn next_message<T: bytemuck::CheckedBitPattern>(ring: &mut RingBuf<MapData>) -> Option<T> {
    loop {
        match bytemuck::checked::try_pod_read_unaligned(&ring.next()?) {
            Ok(message) => return Some(message),
            Err(error) => log::error!("a message of the eBPF programs cannot be read: {error}"),
        }
    }
}

fn descriptor(map: Map) -> Result<OwnedFd> {
    match map {
        Map::Array(data) | Map::ArrayOfMaps(data) => Ok(data.fd().as_fd().try_clone_to_owned()?),
        _ => bail!("a map of the eBPF object has the wrong type: run `cargo xtask ebpf`"),
    }
}

fn time_namespace_offset_ns() -> Option<i64> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map_while(|number| number.parse::<i64>().ok());
    Some(numbers.next()? * 1_000_000_000 + numbers.next()?)
}
