//! Loads and attaches the programs, and works out which groups that measures.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, anyhow, ensure};
use aya::programs::perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent};
use aya::programs::{BtfTracePoint, PerfEvent, Program, RawTracePoint};
use aya::{Btf, Ebpf};
use ktau_core::{Group, GroupSet};

use super::arch::VECTORS;

/// Names hooks to treat as missing, so that tests can meet a kernel that lacks them.
const WITHOUT_HOOKS: &str = "KTAU_WITHOUT_HOOKS";

/// Without one of these, nothing can be measured. Each is the name of its program too.
const ESSENTIAL: [&str; 6] =
    ["task_newtask", "sched_process_exec", "sched_switch", "sched_wakeup", "sys_enter", "sys_exit"];

/// The events that end a page fault: the program, the event's name, and the event.
const FAULT_EVENTS: [(&str, &str, SoftwareEvent); 2] = [
    ("minor_fault", "minor-faults", SoftwareEvent::PageFaultsMin),
    ("major_fault", "major-faults", SoftwareEvent::PageFaultsMaj),
];

/// What is attached.
pub struct Coverage {
    pub measured: GroupSet,
    /// A sentence for each set of groups that is not measured.
    pub gaps: Vec<String>,
    /// The CPUs that have the page-fault events, which cannot be opened on one that is offline.
    fault_cpus: Vec<u32>,
}

impl Coverage {
    /// How many CPUs have come online since, and take page faults that are not counted.
    pub fn late_cpus(&self) -> u64 {
        let online = aya::util::online_cpus().unwrap_or_default();
        let late = online.iter().filter(|cpu| !self.fault_cpus.contains(cpu));
        if self.measured.contains(Group::Except) { late.count() as u64 } else { 0 }
    }
}

struct Attacher<'a> {
    programs: &'a mut Ebpf,
    btf: &'a Btf,
    /// The programs of the set being attached.
    touched: Vec<&'static str>,
    coverage: Coverage,
}

pub fn attach(programs: &mut Ebpf, btf: &Btf) -> Result<Coverage> {
    let mut attacher = Attacher {
        programs,
        btf,
        touched: Vec::new(),
        coverage: Coverage { measured: GroupSet::ALL, gaps: Vec::new(), fault_cpus: Vec::new() },
    };
    attacher
        .tracepoints(&ESSENTIAL)
        .context("cannot trace system calls and the scheduler: the kernel needs CONFIG_FTRACE_SYSCALLS and CONFIG_BPF_EVENTS")?;
    attacher.optional(&[Group::Irq], |attacher| {
        attacher.tracepoints(&["irq_handler_entry", "irq_handler_exit"])?;
        attacher.vectors()
    });
    attacher.optional(&[Group::Bh], |attacher| {
        attacher.tracepoints(&["softirq_entry", "softirq_exit"])
    });
    attacher.optional(&[Group::Tcp, Group::Icmp], |attacher| {
        ensure!(attacher.coverage.measured.contains(Group::Bh), "packets are received in softirqs");
        attacher.tracepoints(&["netif_receive_skb", "napi_poll"])
    });
    attacher.optional(&[Group::Signal], |attacher| attacher.tracepoints(&["signal_deliver"]));
    attacher.optional(&[Group::Except], Attacher::faults);
    Ok(attacher.coverage)
}

pub fn program<'a, T>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program>,
{
    let program = programs.program_mut(name).and_then(|program| program.try_into().ok());
    program.ok_or_else(|| anyhow!("the eBPF object has no program {name}: run `cargo xtask ebpf`"))
}

/// How often the kernel skipped a program because it was already running on that CPU.
pub fn missed_runs(programs: &Ebpf) -> u64 {
    let misses = |program: &Program| {
        let path = format!("/proc/self/fdinfo/{}", program.fd().ok()?.as_fd().as_raw_fd());
        let info = std::fs::read_to_string(path).ok()?;
        info.lines()
            .find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
    };
    programs.programs().filter_map(|(_, program)| misses(program)).sum()
}

pub fn is_withheld(hook: &str) -> bool {
    std::env::var(WITHOUT_HOOKS).is_ok_and(|names| names.split(',').any(|name| name == hook))
}

fn check_offered(hook: &str) -> Result<()> {
    ensure!(!is_withheld(hook), "the hook {hook} is missing");
    Ok(())
}

impl Attacher<'_> {
    /// All of a group's hooks or none: half of a pair would only make repairs.
    fn optional(&mut self, groups: &[Group], attach: impl FnOnce(&mut Self) -> Result<()>) {
        self.touched.clear();
        let Err(error) = attach(self) else { return };
        for name in std::mem::take(&mut self.touched) {
            let _ = match self.programs.program_mut(name) {
                Some(Program::BtfTracePoint(program)) => program.unload(),
                Some(Program::RawTracePoint(program)) => program.unload(),
                Some(Program::PerfEvent(program)) => program.unload(),
                _ => Ok(()),
            };
        }
        log::debug!("{error:#}");
        let names: Vec<&str> = groups.iter().map(|group| group.name()).collect();
        self.coverage.gaps.push(format!("{} not measured: {error}", names.join(" and ")));
        self.coverage.measured =
            groups.iter().fold(self.coverage.measured, |set, &group| set.without(group));
    }

    fn tracepoints(&mut self, names: &[&'static str]) -> Result<()> {
        for &name in names {
            check_offered(name)?;
            self.touched.push(name);
            let program: &mut BtfTracePoint = program(self.programs, name)?;
            let attached = program.load(name, self.btf).and_then(|()| program.attach());
            attached.with_context(|| {
                format!("the tracepoint {name} is missing or refused its program")
            })?;
        }
        Ok(())
    }

    fn vectors(&mut self) -> Result<()> {
        for (name, suffix) in [("vector_exit", "exit"), ("vector_entry", "entry")] {
            self.touched.push(name);
            program::<RawTracePoint>(self.programs, name)?.load()?;
            for (index, (_, vector)) in VECTORS.iter().enumerate() {
                let hook = format!("{vector}_{suffix}");
                let attached = check_offered(&hook).and_then(|()| {
                    let program: &mut RawTracePoint = program(self.programs, name)?;
                    program
                        .attach(&hook)
                        .with_context(|| format!("the tracepoint {hook} is missing"))
                });
                // A kernel lacks the tracepoints of the vectors that it was built without.
                if index == 0 {
                    attached?;
                }
            }
        }
        Ok(())
    }

    fn faults(&mut self) -> Result<()> {
        let cpus = aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        for (name, hook, event) in FAULT_EVENTS {
            check_offered(hook)?;
            self.touched.push(name);
            let program: &mut PerfEvent = program(self.programs, name)?;
            program.load()?;
            for &cpu in &cpus {
                let scope = PerfEventScope::AllProcessesOneCpu { cpu };
                program
                    .attach(PerfEventConfig::Software(event), scope, SamplePolicy::Period(1), false)
                    .with_context(|| format!("the perf event {hook} cannot be opened"))?;
            }
        }
        self.coverage.fault_cpus = cpus;
        self.tracepoints(&["page_fault_user", "page_fault_kernel"])
    }
}
