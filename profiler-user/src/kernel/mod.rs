//! The loaded eBPF programs and their maps. Dropping a [`Kernel`] detaches everything, and so does
//! the daemon's death: nothing is pinned.

pub mod arch;
mod btf;
mod cast;
mod config;
pub mod counters;
pub mod hooks;
pub mod host;
mod raw;
pub mod slots;
pub mod uprobe;

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, bail};
use aya::maps::{CgroupArray, HashMap, Map, MapData, Queue, RingBuf};
use aya::programs::Iter;
use aya::{Btf, Ebpf, EbpfLoader, Endianness};
use ktau_common::config::Config;
use ktau_common::message::{Notice, Streamed};
use ktau_common::shared::Shared;
use ktau_common::task::{Control, Handle, MAX_COUNTERS, MAX_TASKS, MAX_TIDS, Task};
use ktau_core::clock::kernel_ns;
use rustix::mm::ProtFlags;

use self::btf::Layouts;
use self::cast::Cast;
use self::hooks::Coverage;
use self::raw::Mapped;
use self::slots::Slots;

const STREAM_BYTES: u32 = 32 << 20;
/// The size of the map of wanted pids.
pub const PIDS_PER_WALK: usize = 1024;

#[derive(Default)]
pub struct Needs<'a> {
    /// Some session will stream its threads' events.
    pub stream: bool,
    /// A cgroup of version 2, whose tasks are to be adopted as they appear.
    pub cgroup: Option<BorrowedFd<'a>>,
    pub counters: &'a [counters::Counter],
    /// Read a counter in every place, which [`counters::install_at`] fills later.
    pub late_counters: bool,
}

pub struct Kernel {
    pub programs: Ebpf,
    pub coverage: Coverage,
    /// See [`cast`]. Without it the figures are the same, and calls on descriptors are dearer.
    pub reads_directly: bool,
    pub slots: Slots,
    /// Loaded along with the stream, or why that failed.
    pub probe_program: Option<Result<uprobe::ProbeProgram>>,
    tasks: Mapped<Task>,
    handles: Mapped<Shared<u16>>,
    control: Mapped<Control>,
    free_handles: Queue<MapData, Handle>,
    wanted: HashMap<MapData, u32, u32>,
    notices: RingBuf<MapData>,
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
        kernel
    }

    fn load_as_allowed(needs: &Needs) -> Result<Self> {
        let btf = std::fs::read(host::BTF_PATH).context(host::BTF_PATH)?;
        let layouts =
            Layouts::parse(&btf).context("the kernel's BTF is in a form that ktau cannot read")?;
        let counters = if needs.late_counters { MAX_COUNTERS } else { needs.counters.len() };
        let config = Config {
            has_cgroup: needs.cgroup.is_some().into(),
            counters: counters as u64,
            ..config::describe(&layouts)?
        };
        if let Some(cast) = Cast::find(&layouts) {
            let config = Config { word_type: cast.word_type.into(), ..config };
            match Self::load_object(&cast.link(arch::OBJECT), &btf, config, needs) {
                Ok(kernel) => return Ok(Self { reads_directly: true, ..kernel }),
                Err(error) => log::debug!("trying again without direct reads: {error:#}"),
            }
        }
        Self::load_object(arch::OBJECT, &btf, config, needs)
    }

    fn load_object(object: &[u8], btf_bytes: &[u8], config: Config, needs: &Needs) -> Result<Self> {
        let config = PlainConfig(config);
        let verbose = log::log_enabled!(log::Level::Debug);
        let log_level: u8 = if verbose { aya_log::Level::Debug as u8 } else { 0 };
        let (btf, programs) = std::thread::scope(|scope| {
            let btf = scope.spawn(|| Btf::parse(btf_bytes, Endianness::default()));
            let mut loader = EbpfLoader::new();
            loader.btf(None).override_global("CONFIG", &config, true);
            loader.override_global(aya_log::LEVEL, &log_level, false);
            if needs.stream {
                loader.map_max_entries("STREAM", STREAM_BYTES);
            }
            let programs = loader.load(object);
            (btf.join(), programs)
        });
        let Ok(btf) = btf else { bail!("reading the kernel's BTF failed") };
        let btf = btf.context("cannot read the kernel's BTF")?;
        let mut programs = programs.context(
            "cannot create the eBPF maps. In a container, run it privileged or attach from the host",
        )?;

        counters::install(needs.counters, &programs)?;
        let coverage = hooks::attach(&mut programs, &btf)?;
        hooks::program::<Iter>(&mut programs, "adopt_tasks")?
            .load("task", &btf)
            .context("cannot load the task iterator")?;
        let probe_program = needs.stream.then(|| uprobe::ProbeProgram::load(&mut programs));
        let logger = verbose.then(|| aya_log::EbpfLogger::init(&mut programs)).transpose()?;

        let mut take =
            |name: &str| programs.take_map(name).with_context(|| format!("no map {name}"));
        if let Some(cgroup) = needs.cgroup {
            CgroupArray::try_from(take("CGROUP")?)?.set(0, cgroup, 0)?;
        }
        let writable = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the eBPF side declares these arrays with the same types and lengths, and each
        // type is integers in cells.
        let (tasks, handles, control) = unsafe {
            (
                Mapped::new(descriptor(take("TASKS")?)?.as_fd(), MAX_TASKS as usize, writable)?,
                Mapped::new(descriptor(take("HANDLES")?)?.as_fd(), MAX_TIDS as usize, writable)?,
                Mapped::new(descriptor(take("CONTROL")?)?.as_fd(), 1, writable)?,
            )
        };
        let mut slots = Slots::new(descriptor(take("CHUNKS")?)?, take("FREE_SLOTS")?.try_into()?);
        slots.supply(0)?;
        Ok(Self {
            slots,
            probe_program,
            tasks,
            handles,
            control,
            free_handles: take("FREE_HANDLES")?.try_into()?,
            wanted: take("WANTED")?.try_into()?,
            notices: take("NOTICES")?.try_into()?,
            stream: take("STREAM")?.try_into()?,
            programs,
            coverage,
            reads_directly: false,
            logger,
            clock_offset_ns: time_namespace_offset_ns().unwrap_or(0),
        })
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
        &self.tasks[(handle % MAX_TASKS) as usize]
    }

    /// Stops following a thread that is still alive.
    pub fn unfollow(&self, handle: Handle) {
        let entry = self.handles.get(self.task(handle).kernel_tid.get() as usize);
        if let Some(entry) = entry.filter(|entry| Handle::from(entry.get()) == handle) {
            entry.set(0);
        }
    }

    pub fn release(&mut self, handle: Handle) {
        // The queue has room for every handle.
        let _ = self.free_handles.push(handle, 0);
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
        pids.iter().for_each(|pid| _ = self.wanted.remove(pid));
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        Ok(self.control().adopted.get() != before)
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        // SAFETY: only the eBPF programs write the ring, and only notices.
        self.notices.next().map(|item| unsafe { item.as_ptr().cast::<Notice>().read_unaligned() })
    }

    pub fn next_streamed(&mut self) -> Option<Streamed> {
        // SAFETY: only the eBPF programs write the ring, and only these records.
        self.stream.next().map(|item| unsafe { item.as_ptr().cast::<Streamed>().read_unaligned() })
    }

    /// Descriptors that become readable when the programs want the daemon's attention.
    pub fn doorbells(&self) -> Result<[OwnedFd; 2]> {
        Ok([self.notices.as_fd().try_clone_to_owned()?, self.stream.as_fd().try_clone_to_owned()?])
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
