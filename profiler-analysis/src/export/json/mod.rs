//! JSON, format 1. It is written a thread at a time, so that any job fits in memory.

mod cost;
mod function;
mod mpi;
mod thread;
mod value;
mod waits;

use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::model::profile::Profile;
use serde_json::json;

pub(crate) use self::cost::CostJson;
use self::thread::ThreadJson;
pub(crate) use self::value::{losses_json, write_value};

pub(crate) const FORMAT: u32 = 1;

/// Writes the opening, then parts, then the end.
pub struct JsonWriter<W> {
    out: W,
    with_paths: bool,
    separator: &'static str,
}

impl<W: Write> JsonWriter<W> {
    /// Writes all of `overview` but its threads.
    pub fn begin(mut out: W, overview: &Profile, with_paths: bool) -> io::Result<Self> {
        let run = &overview.run;
        let measured = Group::ALL.into_iter().filter(|&group| run.measured.contains(group));
        let description = json!({
            "id": run.id,
            "host": run.host,
            "kernel_release": run.kernel_release,
            "command": run.command,
            "started_unix_ns": run.started_unix_ns,
            "duration_ns": run.duration_ns,
            "finished": run.finished,
            "measured": measured.map(Group::name).collect::<Vec<_>>(),
            "counters": run.counters,
            "slowest": run.slowest,
            "steal_ns": run.steal_ns,
            "calibration": run.calibration.map(|calibration| json!({
                "boundary_ps": calibration.boundary_ps,
                "trap_ps": calibration.trap_ps,
                "syscall_probes_ps": calibration.syscall_probes_ps,
                "fault_probes_ps": calibration.fault_probes_ps,
                "syscall_unseen_ps": calibration.syscall_unseen_ps,
                "fault_unseen_ps": calibration.fault_unseen_ps,
                "skipped_call_ps": calibration.skipped_call_ps,
            })),
        });
        write!(out, "{{\"format\":{FORMAT}")?;
        let fields = [
            ("run", description),
            ("losses", losses_json(&overview.losses)),
            ("warnings", json!(overview.warnings)),
        ];
        for (key, value) in fields {
            write!(out, ",\n\"{key}\":")?;
            write_value(&mut out, &value)?;
        }
        write!(out, ",\n\"threads\":[")?;
        Ok(Self { out, with_paths, separator: "\n" })
    }

    /// Writes the threads of `part`, with what that part measured.
    pub fn part(&mut self, part: &Profile) -> io::Result<()> {
        for thread in &part.threads {
            self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
            write_value(&mut self.out, &ThreadJson { part, thread, with_paths: self.with_paths })?;
        }
        Ok(())
    }

    pub fn end(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")
    }
}
