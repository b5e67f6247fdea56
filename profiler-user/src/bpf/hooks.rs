//! Loads and attaches the programs, and works out which groups that measures.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, anyhow, ensure};
use aya::programs::perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent};
use aya::programs::{BtfTracePoint, PerfEvent, Program, RawTracePoint};
use aya::{Btf, Ebpf};
use aya_obj::btf::BtfKind;
use ktau_core::{Group, GroupSet};

use super::verify;
use crate::arch::{Arch, Native};

/// Names hooks that a debug build treats as missing, so that tests can meet a kernel without them.
#[cfg(debug_assertions)]
const WITHOUT_HOOKS: &str = "KTAU_WITHOUT_HOOKS";

/// These follow threads from birth to death. Each tracepoint's name is that of its program too.
const LIFECYCLE: [&str; 3] = ["task_newtask", "sched_process_exec", "sched_switch"];

/// These only add detail to waits. A kernel may lack them, and may skip them where they nest.
const WAIT_DETAILS: [&[&str]; 3] =
    [&["netif_rx"], &["block_rq_complete"], &["contention_end", "contention_begin"]];

/// The events that end a page fault: the program, the event's name, and the event.
const FAULT_EVENTS: [(&str, &str, SoftwareEvent); 2] = [
    ("minor_fault", "minor-faults", SoftwareEvent::PageFaultsMin),
    ("major_fault", "major-faults", SoftwareEvent::PageFaultsMaj),
];

/// The event that begins one, on a machine that has no tracepoints for that.
const FAULT_START: (&str, &str, SoftwareEvent) =
    ("page_fault", "page-faults", SoftwareEvent::PageFaults);

/// What to attach.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub groups: GroupSet,
    pub has_probes: bool,
    pub has_cgroup: bool,
    pub has_waits: bool,
    pub has_stacks: bool,
    pub names_interrupts: bool,
}

impl Wanted {
    /// The programs that will be loaded and take milliseconds to verify, the slowest first.
    fn slow_programs(self) -> Vec<&'static str> {
        let has = |group| self.groups.contains(group);
        let sets: [(bool, &[&str]); 10] = [
            (true, &["sched_switch", "adopt_tasks", "task_newtask", "sched_process_exec"]),
            (self.sees_syscalls(), &["sys_enter", "sys_exit"]),
            (has(Group::Signal), &["signal_deliver"]),
            (self.has_stacks, &["sample"]),
            (has(Group::Except), &["page_fault_user", "page_fault", "major_fault", "minor_fault"]),
            (has(Group::Irq), &["irq_handler_entry", "irq_handler_exit"]),
            (has(Group::Irq) && !Native::VECTORS.is_empty(), &["vector_entry", "vector_exit"]),
            (has(Group::Sched), &["sched_exit_tp", "sched_migrate_task", "sched_wakeup_new"]),
            (has(Group::Sched) && self.has_waits, &["sched_waking"]),
            (has(Group::Tcp), &["softirq_exit", "netif_receive_skb", "napi_poll"]),
        ];
        sets.into_iter().filter(|set| set.0).flat_map(|set| set.1).copied().collect()
    }

    /// Probes need to hear of each library that is mapped, whichever groups are measured.
    pub fn sees_syscalls(self) -> bool {
        self.has_probes || self.groups.contains(Group::Syscall)
    }
}

/// What a profile must say if it was asked for these groups alone.
pub fn warning_of_omitted(asked: GroupSet) -> Option<String> {
    let warning = "the time of the groups that were not asked for is counted with the program's own \
                   time on the CPU, or in a measured group around it";
    Group::PARTS.into_iter().any(|group| !asked.contains(group)).then(|| warning.to_owned())
}

/// What is attached.
pub struct Coverage {
    pub measured: GroupSet,
    /// Whether the system-call tracepoints have their programs.
    pub sees_syscalls: bool,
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

pub fn attach(programs: &mut Ebpf, btf: &Btf, wanted: Wanted) -> Result<Coverage> {
    verify::load_ahead(programs, btf, &wanted.slow_programs());
    let coverage = Coverage {
        measured: wanted.groups,
        sees_syscalls: wanted.sees_syscalls(),
        gaps: Vec::new(),
        fault_cpus: Vec::new(),
    };
    let mut attacher = Attacher { programs, btf, touched: Vec::new(), coverage };
    attacher.scheduler(wanted.groups).context(
        "cannot trace the scheduler: the kernel needs CONFIG_BPF_EVENTS and its eBPF JIT",
    )?;
    if wanted.sees_syscalls() {
        attacher
            .tracepoints(&["sys_enter", "sys_exit"])
            .context("cannot trace system calls: the kernel needs CONFIG_FTRACE_SYSCALLS")?;
    } else {
        attacher
            .in_place_of_syscalls(wanted)
            .context("cannot do without tracing system calls here: add SYSCALL to --groups")?;
    }
    attacher.optional(&[Group::Irq], |attacher| {
        attacher.tracepoints(&["irq_handler_entry", "irq_handler_exit"])?;
        attacher.vectors()
    });
    // Packets are received in softirqs.
    attacher.optional(&[Group::Bh, Group::Tcp, Group::Icmp], |attacher| {
        attacher.tracepoints(&["softirq_entry", "softirq_exit"])
    });
    attacher.optional(&[Group::Tcp, Group::Icmp], |attacher| {
        attacher.tracepoints(&["netif_receive_skb", "napi_poll"])
    });
    attacher.optional(&[Group::Signal], |attacher| attacher.tracepoints(&["signal_deliver"]));
    attacher.optional(&[Group::Except], Attacher::faults);
    if wanted.has_waits && wanted.groups.contains(Group::Sched) {
        attacher.waits(wanted).context("cannot trace wake-ups: try --no-waits")?;
    }
    Ok(attacher.coverage)
}

pub fn program<'a, T>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program>,
{
    let program = programs.program_mut(name).and_then(|program| program.try_into().ok());
    program.ok_or_else(|| anyhow!("the eBPF object has no program {name}: run `cargo xtask ebpf`"))
}

/// As [`program`], once it is loaded.
pub fn loaded<'a, T>(programs: &'a mut Ebpf, btf: &Btf, name: &str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program>,
{
    programs.program_mut(name).map(|it| verify::load(name, it, btf)).transpose()?;
    program(programs, name)
}

/// How often the kernel skipped a program because it was already running on that CPU.
pub fn missed_runs(programs: &Ebpf) -> u64 {
    let misses = |program: &Program| {
        let path = format!("/proc/self/fdinfo/{}", program.fd().ok()?.as_fd().as_raw_fd());
        let info = std::fs::read_to_string(path).ok()?;
        info.lines()
            .find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
    };
    let is_detail = |name: &str| {
        name.starts_with("note_") || WAIT_DETAILS.iter().any(|names| names.contains(&name))
    };
    let counted = programs.programs().filter(|(name, _)| !is_detail(name));
    counted.filter_map(|(_, program)| misses(program)).sum()
}

#[cfg(debug_assertions)]
pub fn is_withheld(hook: &str) -> bool {
    std::env::var(WITHOUT_HOOKS).is_ok_and(|names| names.split(',').any(|name| name == hook))
}

#[cfg(not(debug_assertions))]
pub fn is_withheld(_hook: &str) -> bool {
    false
}

/// `IRQ, BH and TCP`
fn listed(groups: &[Group]) -> String {
    let names: Vec<&str> = groups.iter().map(|group| group.name()).collect();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn check_offered(hook: &str) -> Result<()> {
    ensure!(!is_withheld(hook), "the hook {hook} is missing");
    Ok(())
}

impl Attacher<'_> {
    /// All of a group's hooks or none: half of a pair would only make repairs.
    fn optional(&mut self, groups: &[Group], attach: impl FnOnce(&mut Self) -> Result<()>) {
        let measured = self.coverage.measured;
        let groups: Vec<Group> =
            groups.iter().copied().filter(|&it| measured.contains(it)).collect();
        if groups.is_empty() {
            return;
        }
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
        self.coverage.gaps.push(format!("{} not measured: {error}", listed(&groups)));
        self.coverage.measured =
            groups.iter().fold(self.coverage.measured, |set, &group| set.without(group));
    }

    fn scheduler(&mut self, groups: GroupSet) -> Result<()> {
        self.tracepoints(&LIFECYCLE)?;
        if groups.contains(Group::Sched) {
            self.tracepoints(&["sched_wakeup_new", "sched_migrate_task"])?;
            // Without it, a test stands in for a kernel that hides wake-ups.
            if !is_withheld("sched_wakeup") {
                self.tracepoints(&["sched_wakeup"])?;
            }
        }
        // Without it, a switch that `sched_switch` is not shown is counted as a loss.
        let exists = self.btf.id_by_type_name_kind("btf_trace_sched_exit_tp", BtfKind::Typedef);
        if exists.is_ok() && !is_withheld("sched_exit_tp") {
            self.tracepoints(&["sched_exit_tp"])?;
        }
        Ok(())
    }

    fn waits(&mut self, wanted: Wanted) -> Result<()> {
        let measured = self.coverage.measured;
        let sees_softirqs = measured.contains_any(&[Group::Bh, Group::Tcp, Group::Icmp]);
        // A packet's sender is forgotten at the end of the softirq that receives it.
        let details = WAIT_DETAILS.into_iter().filter(|it| sees_softirqs || **it != ["netif_rx"]);
        let mut results = Vec::from_iter(details.map(|names| self.tracepoints(names)));
        if wanted.names_interrupts && !sees_softirqs {
            results.push(self.first_of("note_softirq", &["softirq_entry"]));
        }
        if wanted.names_interrupts && !measured.contains(Group::Irq) {
            results.push(self.first_of("note_device_irq", &["irq_handler_entry"]));
            results.push(self.each_vector("note_vector", "entry"));
        }
        for error in results.into_iter().filter_map(Result::err) {
            log::debug!("{error:#}");
        }
        self.tracepoints(&["sched_waking"])
    }

    /// Rare tracepoints that do what `sys_enter` does besides accounting.
    fn in_place_of_syscalls(&mut self, wanted: Wanted) -> Result<()> {
        // It was renamed in Linux 6.15.
        self.first_of("timer_created", &["hrtimer_setup", "hrtimer_init"])?;
        self.first_of("percpu_allocated", &["percpu_alloc_percpu"])?;
        if wanted.has_cgroup {
            self.first_of("cgroup_joined", &["cgroup_attach_task"])?;
        }
        Ok(())
    }

    /// Attaches a raw program to the first of these tracepoints that the kernel has.
    fn first_of(&mut self, name: &str, hooks: &[&str]) -> Result<()> {
        let program: &mut RawTracePoint = loaded(self.programs, self.btf, name)?;
        let is_attached = hooks.iter().any(|hook| program.attach(hook).is_ok());
        ensure!(is_attached, "the tracepoint {} is missing", hooks.join(" or "));
        Ok(())
    }

    fn tracepoints(&mut self, names: &[&'static str]) -> Result<()> {
        for &name in names {
            check_offered(name)?;
            self.touched.push(name);
            let program = loaded::<BtfTracePoint>(self.programs, self.btf, name);
            let attached = program.and_then(|program| Ok(program.attach()?));
            attached.with_context(|| {
                format!("the tracepoint {name} is missing or refused its program")
            })?;
        }
        Ok(())
    }

    fn vectors(&mut self) -> Result<()> {
        self.each_vector("vector_exit", "exit")?;
        self.each_vector("vector_entry", "entry")
    }

    fn each_vector(&mut self, name: &'static str, suffix: &str) -> Result<()> {
        if Native::VECTORS.is_empty() {
            return Ok(());
        }
        self.touched.push(name);
        loaded::<RawTracePoint>(self.programs, self.btf, name)?;
        for (index, (_, vector)) in Native::VECTORS.iter().enumerate() {
            let hook = format!("{vector}_{suffix}");
            let attached = check_offered(&hook).and_then(|()| {
                let program: &mut RawTracePoint = program(self.programs, name)?;
                program.attach(&hook).with_context(|| format!("the tracepoint {hook} is missing"))
            });
            // A kernel lacks the tracepoints of the vectors that it was built without.
            if index == 0 {
                attached?;
            }
        }
        Ok(())
    }

    fn faults(&mut self) -> Result<()> {
        let cpus = aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let start = Native::FAULT_TRACEPOINTS.is_empty().then_some(FAULT_START);
        for (name, hook, event) in FAULT_EVENTS.into_iter().chain(start) {
            check_offered(hook)?;
            self.touched.push(name);
            let program: &mut PerfEvent = loaded(self.programs, self.btf, name)?;
            for &cpu in &cpus {
                let scope = PerfEventScope::AllProcessesOneCpu { cpu };
                program
                    .attach(PerfEventConfig::Software(event), scope, SamplePolicy::Period(1), false)
                    .with_context(|| format!("the perf event {hook} cannot be opened"))?;
            }
        }
        self.coverage.fault_cpus = cpus;
        self.tracepoints(Native::FAULT_TRACEPOINTS)
    }
}
