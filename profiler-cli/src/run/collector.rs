//! Writes a run's output directory, with the user's own credentials.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use ktau_core::clock::kernel_ns;
use ktau_core::cost::Cost;
use ktau_core::profile::{Profile, Run, Thread};
use ktau_core::trace::Block;
use ktau_core::tree::TreeBuilder;
use ktau_core::{job, output, summary, tau, text};
use ktau_launch::destination::{Destination, trace_failure};
use ktau_launch::options::{self, RunOptions, variable};

use crate::output::complain;

pub struct Collector {
    pub destination: Destination,
    pub rank: Option<u32>,
    /// What is known of the run without a daemon.
    run: Run,
    /// The file of the trace, or what went wrong with it.
    trace: Option<io::Result<File>>,
}

impl Collector {
    pub fn new(options: &RunOptions, command: &[OsString]) -> Self {
        let (destination, system) = (Destination::new(options), rustix::system::uname());
        let run = Run {
            id: destination.run_id.clone(),
            host: text::from_bytes(system.nodename().to_bytes()),
            kernel_release: text::from_bytes(system.release().to_bytes()),
            command: options::words(command),
            started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
            ..Run::default()
        };
        Self { destination, rank: options::inherited_rank(command), run, trace: None }
    }

    pub fn prepare(&self) -> Result<()> {
        match self.destination.prepare() {
            Err(error @ output::Error::Occupied { .. })
                if self.rank.is_some() && job::id(variable).is_none() =>
            {
                let name = job::ID_VARIABLE;
                bail!("{error}. If it is this very job, give all ranks the same {name}")
            }
            prepared => Ok(prepared?),
        }
    }

    /// Of a job's ranks the first that has no daemon speaks, since rank 0 may well have one.
    pub fn explain_lack_of_daemon(&self, cause: &anyhow::Error) {
        match self.rank {
            None => complain(&format!("{cause:#}. Profiling wall time only")),
            Some(rank) if self.destination.is_first_without_daemon() => complain(&format!(
                "rank {rank} on {}: {cause:#}. Profiling wall time only, as will any other such rank",
                text::printable(&self.run.host)
            )),
            Some(_) => {}
        }
    }

    pub fn create_trace(&mut self) -> Result<()> {
        self.trace = Some(Ok(self.destination.create_trace()?));
        Ok(())
    }

    pub fn has_trace(&self) -> bool {
        self.trace.is_some()
    }

    /// A failure ends the trace, and becomes a warning of the profile.
    pub fn append_to_trace(&mut self, encoded: &[u8]) {
        let completed = match Block::from_encoded(encoded) {
            Some(Block::Run { mut overview, ranks_elsewhere }) => {
                self.complete(&mut overview);
                Some(Block::Run { overview, ranks_elsewhere }.encode())
            }
            _ => None,
        };
        if let Some(Ok(file)) = &mut self.trace
            && let Err(error) = file.write_all(completed.as_deref().unwrap_or(encoded))
        {
            self.trace = Some(Err(error));
        }
    }

    /// Adds what the daemon is not told.
    pub fn complete(&self, profile: &mut Profile) {
        let Run { id, host, command, .. } = self.run.clone();
        (profile.run.id, profile.run.host, profile.run.command) = (id, host, command);
        if let Some(Err(error)) = &self.trace {
            profile.warnings.push(trace_failure(error));
        }
    }

    /// Writes the last profile, and its summary.
    pub fn finish(&self, profile: &Profile) -> Result<()> {
        self.destination.write(profile, false)?;
        self.summarise(Some(profile));
        Ok(())
    }

    /// A linked program has written its own profile. Any other gets one of its wall time.
    pub fn finish_without_daemon(&self, pid: u32, elapsed: Duration) -> Result<()> {
        let duration_ns = elapsed.as_nanos() as u64;
        let mut tree = TreeBuilder::default();
        tree.node_mut(0).own = Cost::of_user_ns(duration_ns);
        let program = self.run.command.first().and_then(|program| Path::new(program).file_name());
        let thread = Thread {
            node: self.rank.unwrap_or(0),
            rank: self.rank,
            pid,
            tid: pid,
            name: program.unwrap_or_default().to_string_lossy().into_owned(),
            tree: tree.finish(),
            ..Thread::default()
        };
        if self.destination.directory.join(tau::file_name(&thread)).exists() {
            self.summarise(None);
            return Ok(());
        }
        self.finish(&Profile {
            run: Run { duration_ns, finished: true, ..self.run.clone() },
            threads: vec![thread],
            ..Profile::default()
        })
    }

    /// One rank speaks for a job. The others' losses and warnings are in the report.
    fn summarise(&self, profile: Option<&Profile>) {
        if self.rank.is_none_or(|rank| rank == 0) {
            let summary = profile.map(summary::render).unwrap_or_default();
            let _ = io::stderr().write_all(summary.as_bytes());
            let what = if self.rank.is_some() { "rank 0" } else { "the profile" };
            let shown = self.destination.shown();
            complain(&format!("wrote {what} to {shown}; `ktau report {shown}` shows more"));
        }
    }
}
