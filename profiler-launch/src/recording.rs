//! What a session records, whichever collector asks for it.
//!
//! A new option is a flag in [`RunOptions`](crate::options::RunOptions), and a field here whose
//! default means that the flag was not given. That carries it to `ktaud serve` too.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use ktau_common::task::MAX_COUNTERS;
use ktau_core::model::tree::MOST_SLOWEST;
use ktau_core::{Group, GroupSet, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// These are no multiple of a kernel's tick, or of a program's.
const DEFAULT_SAMPLE_RATE: u32 = 999;
const LIGHT_SAMPLE_RATE: u32 = 99;
pub(crate) const MAX_SAMPLE_RATE: u32 = 10_000;
pub(crate) const LONGEST_COUNTER_NAME: usize = 64;
pub(crate) const NO_COUNTER_NAME: &str = "that is no name of a counter: try --counter page-faults";

/// In the service's protocol, each field has the name of its flag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Recording {
    pub no_follow: bool,
    pub on_fork: OnFork,
    /// The command starts MPI ranks, which may be too short-lived to be inspected at leisure.
    pub launches_ranks: bool,
    /// The command's own rank. Other collectors write the other ranks of its job.
    pub rank: Option<u32>,
    pub slowest: u32,
    /// In bytes, if a trace is wanted.
    #[serde(rename = "trace")]
    pub trace_limit: Option<u64>,
    #[serde(rename = "counter")]
    pub counters: Vec<String>,
    /// The bits of a [`GroupSet`], if not all groups are wanted.
    pub groups: Option<u16>,
    pub light: bool,
    pub stacks: bool,
    pub no_stacks: bool,
    pub sample_rate: Option<u32>,
    pub no_waits: bool,
    pub io: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFork {
    /// Nothing: a call that was open at the fork goes on as `NAME [in child]`
    #[default]
    Exclude,
    /// All that its parent thread had
    Include,
}

impl Recording {
    /// Those that were asked for, and those that the same system calls count towards.
    pub fn groups(&self) -> GroupSet {
        use Group::{Icmp, Signal, Socket, Syscall, Tcp};
        let asked = self.groups.map_or(GroupSet::ALL, GroupSet::from_bits);
        GroupSet::only(Group::PARTS.into_iter().filter(|&group| match group {
            Syscall => asked.contains_any(&[Syscall, Signal, Socket, Tcp, Icmp]),
            Socket => asked.contains_any(&[Socket, Tcp, Icmp]),
            _ => asked.contains(group),
        }))
    }

    pub fn samples_per_second(&self) -> u32 {
        self.sample_rate.unwrap_or(if self.light { LIGHT_SAMPLE_RATE } else { DEFAULT_SAMPLE_RATE })
    }

    /// Probes and traces count functions call by call, so stacks come with them only on request.
    pub fn has_stacks(&self, has_probes: bool) -> bool {
        let is_default = !has_probes && self.trace_limit.is_none();
        !self.no_stacks && (self.stacks || is_default)
    }

    /// Whether waits or errors are recorded.
    pub fn has_waits(&self) -> bool {
        !self.no_waits && self.groups().contains_any(&[Group::Sched, Group::Syscall])
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.light || !self.groups().contains_any(&[Group::Syscall, Group::Except]),
            "--light has no hook on system calls, faults or packets: give --groups only IRQ and BH, \
             or leave out --light"
        );
        ensure!(!self.light || !self.io, "--io needs system calls: leave out --io or --light");
        ensure!(
            !self.io || self.has_waits() && self.groups().contains(Group::Syscall),
            "--io needs system calls and waits: add SYSCALL to --groups, and leave out --no-waits"
        );
        ensure!(
            self.sample_rate.is_none_or(|rate| (1..=MAX_SAMPLE_RATE).contains(&rate)),
            "--sample-rate must be from 1 to {MAX_SAMPLE_RATE}"
        );
        ensure!(
            self.trace_limit.is_none() || self.on_fork == OnFork::Exclude,
            "a child's trace cannot hold its parent's past: leave out --trace or --on-fork include"
        );
        ensure!(self.slowest <= MOST_SLOWEST, "--slowest may be at most {MOST_SLOWEST}");
        ensure!(
            self.counters.len() <= MAX_COUNTERS,
            "at most {MAX_COUNTERS} counters can be read at once: count the others in another run"
        );
        for (index, name) in self.counters.iter().enumerate() {
            ensure!(name.len() <= LONGEST_COUNTER_NAME, NO_COUNTER_NAME);
            ensure!(
                !self.counters[..index].contains(name),
                "--counter {} is given twice: give it once",
                text::printable(name)
            );
        }
        Ok(())
    }

    /// The fields that are not as in `other`.
    pub(crate) fn differences(&self, other: &Self) -> Map<String, Value> {
        let (mut fields, others) = (self.fields(), other.fields());
        fields.retain(|name, value| others.get(name) != Some(value));
        fields
    }

    pub(crate) fn from_fields(fields: Map<String, Value>) -> Result<Self> {
        let known = Self::default().fields();
        require_none(fields.keys().filter(|name| !known.contains_key(*name)))?;
        serde_json::from_value(fields.into()).ok().context("an option has an impossible value")
    }

    fn fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => unreachable!("a struct of plain values is an object"),
        }
    }
}

/// Fails if there is any field that the daemon does not know.
pub(crate) fn require_none<'a>(unknown: impl Iterator<Item = &'a String>) -> Result<()> {
    let flags: Vec<_> = unknown.map(|name| format!("--{}", text::printable(name))).collect();
    ensure!(
        flags.is_empty(),
        "this ktaud is too old for {}: ask the administrator to restart or upgrade `ktaud serve`",
        flags.join(" and ")
    );
    Ok(())
}
