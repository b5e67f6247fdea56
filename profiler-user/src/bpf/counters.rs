//! Opens perf counters on every CPU, and hands them to the eBPF programs.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};
use aya::Ebpf;
use aya::maps::Map;
use ktau_common::task::{Control, SwitchGain};
use perf_event::Builder;
use perf_event::events::{Hardware, Software};

use super::raw;

#[derive(Clone, Copy)]
enum Source {
    Hardware(Hardware),
    Software(Software),
}

/// An event that `--counter` can name.
#[derive(Clone, Copy)]
pub struct Counter {
    pub name: &'static str,
    source: Source,
}

/// By the names that `perf list` gives them.
const COUNTERS: [(&str, Source); 17] = [
    ("cycles", Source::Hardware(Hardware::CPU_CYCLES)),
    ("instructions", Source::Hardware(Hardware::INSTRUCTIONS)),
    ("cache-references", Source::Hardware(Hardware::CACHE_REFERENCES)),
    ("cache-misses", Source::Hardware(Hardware::CACHE_MISSES)),
    ("branches", Source::Hardware(Hardware::BRANCH_INSTRUCTIONS)),
    ("branch-misses", Source::Hardware(Hardware::BRANCH_MISSES)),
    ("stalled-cycles-frontend", Source::Hardware(Hardware::STALLED_CYCLES_FRONTEND)),
    ("stalled-cycles-backend", Source::Hardware(Hardware::STALLED_CYCLES_BACKEND)),
    ("ref-cycles", Source::Hardware(Hardware::REF_CPU_CYCLES)),
    ("cpu-clock", Source::Software(Software::CPU_CLOCK)),
    // A CPU's clock, taken while a thread runs there, is that thread's.
    ("task-clock", Source::Software(Software::CPU_CLOCK)),
    ("page-faults", Source::Software(Software::PAGE_FAULTS)),
    ("minor-faults", Source::Software(Software::PAGE_FAULTS_MIN)),
    ("major-faults", Source::Software(Software::PAGE_FAULTS_MAJ)),
    ("context-switches", Source::Software(Software::CONTEXT_SWITCHES)),
    ("cpu-migrations", Source::Software(Software::CPU_MIGRATIONS)),
    ("alignment-faults", Source::Software(Software::ALIGNMENT_FAULTS)),
];

impl FromStr for Counter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = COUNTERS.into_iter().find(|&(name, _)| name == text);
        known
            .map(|(name, source)| Self { name, source })
            .ok_or_else(|| format!("choose among {}", COUNTERS.map(|(name, _)| name).join(", ")))
    }
}

impl AsRef<str> for Counter {
    fn as_ref(&self) -> &str {
        self.name
    }
}

impl Counter {
    /// Can be read, and never counts.
    pub const IDLE: Self = Self { name: "dummy", source: Source::Software(Software::DUMMY) };

    pub fn is_hardware(self) -> bool {
        matches!(self.source, Source::Hardware(_))
    }

    fn switch_gain(self) -> SwitchGain {
        match self.source {
            Source::Software(Software::CONTEXT_SWITCHES) => SwitchGain::One,
            Source::Software(Software::CPU_MIGRATIONS) => SwitchGain::OneIfMigrated,
            _ => SwitchGain::Nothing,
        }
    }

    fn open_on(self, cpu: u32) -> io::Result<perf_event::Counter> {
        let mut builder = match self.source {
            Source::Hardware(event) => Builder::new(event),
            Source::Software(event) => Builder::new(event),
        };
        // Pinned, since a share of a multiplexed counter says nothing of one call.
        builder.any_pid().one_cpu(cpu as usize).include_kernel().include_hv();
        let mut counter = builder.pinned(true).enabled(true).build()?;
        counter.read().map_err(|_| io::Error::from_raw_os_error(libc::EBUSY))?;
        Ok(counter)
    }

    fn explain(self, error: &io::Error) -> anyhow::Error {
        let name = self.name;
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL) => anyhow!(
                "this machine lacks the counter {name}; virtual machines often have no hardware \
                 counters. Leave it out, or count a software event such as page-faults"
            ),
            Some(libc::EBUSY) => anyhow!(
                "the counter {name} is not available: all of the CPU's counters are in use. Ask \
                 for fewer, or stop the tool that holds them"
            ),
            _ => anyhow!(
                "cannot open the counter {name}: {error}. It needs CAP_PERFMON and a kernel with \
                 CONFIG_PERF_EVENTS"
            ),
        }
    }
}

/// The events last for as long as the maps of `programs` do.
pub fn install(counters: &[Counter], programs: &Ebpf, control: &Control) -> Result<()> {
    (counters.iter().enumerate())
        .try_for_each(|(index, &counter)| install_at(index, counter, programs, control))
}

/// Replaces whatever counter is in that place.
pub fn install_at(
    index: usize,
    counter: Counter,
    programs: &Ebpf,
    control: &Control,
) -> Result<()> {
    let Some(Map::PerfEventArray(map)) = programs.map(&format!("COUNTER_{index}")) else {
        bail!("the eBPF object has no room for {}: run `cargo xtask ebpf`", counter.name);
    };
    control.switch_gains[index].set(counter.switch_gain());
    let cpus = aya::util::online_cpus().map_err(|(_, error)| error);
    for cpu in cpus.context("cannot list the CPUs: mount /sys")? {
        let event = counter.open_on(cpu).map_err(|error| counter.explain(&error))?;
        raw::set(map.fd().as_fd(), cpu, event.as_raw_fd() as u32)
            .map_err(|error| counter.explain(&error))?;
    }
    Ok(())
}
