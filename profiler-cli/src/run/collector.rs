//! Writes a run's output directory, with the user's own credentials.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use ktau_core::format::trace::Block;
use ktau_core::format::{output, summary, tau};
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::{Profile, Run, Thread};
use ktau_core::model::tree::TreeBuilder;
use ktau_core::os::clock::kernel_ns;
use ktau_core::os::job;
use ktau_core::text;
use ktau_launch::destination::Destination;
use ktau_launch::options::{self, RunOptions};
use ktau_launch::trace_file::TraceFile;

use crate::output::complain;

pub struct Collector {
    pub destination: Destination,
    pub rank: Option<u32>,
    /// What is known of the run without a daemon.
    run: Run,
    pub trace: Option<TraceFile>,
}

impl Collector {
    pub fn new(options: &RunOptions, command: &[OsString], rank: Option<u32>) -> Self {
        let (destination, system) = (Destination::new(options), rustix::system::uname());
        let run = Run {
            id: destination.run_id.clone(),
            host: text::from_bytes(system.nodename().to_bytes()),
            kernel_release: text::from_bytes(system.release().to_bytes()),
            command: options::words(command),
            started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
            ..Run::default()
        };
        Self { destination, rank, run, trace: None }
    }

    pub fn prepare(&self) -> Result<()> {
        match self.destination.prepare() {
            Err(error @ output::Error::Occupied { .. })
                if self.rank.is_some() && job::id_of_this_process().is_none() =>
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

    /// A failure ends the trace, and the publisher reports it.
    pub fn append_to_trace(&self, encoded: &[u8]) {
        let completed = match Block::from_encoded(encoded) {
            Some(Block::Run { mut overview, ranks_elsewhere }) => {
                self.complete(&mut overview);
                Some(Block::Run { overview, ranks_elsewhere }.encode())
            }
            _ => None,
        };
        if let Some(file) = &self.trace {
            let _ = file.append(completed.as_deref().unwrap_or(encoded)).and(file.flush());
        }
    }

    /// Adds what the daemon is not told.
    pub fn complete(&self, profile: &mut Profile) {
        let Run { id, host, command, .. } = self.run.clone();
        (profile.run.id, profile.run.host, profile.run.command) = (id, host, command);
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
        let mut profile = Profile {
            run: Run { duration_ns, finished: true, ..self.run.clone() },
            threads: vec![thread],
            ..Profile::default()
        };
        self.destination.tools.warn_of_unused(&mut profile);
        self.destination.write(&profile, false)?;
        self.summarise(Some(&profile));
        Ok(())
    }

    /// One rank speaks for a job. The others' losses and warnings are in the report.
    pub fn summarise(&self, profile: Option<&Profile>) {
        if self.rank.is_none_or(|rank| rank == 0) {
            let summary = profile.map(summary::render).unwrap_or_default();
            let _ = io::stderr().write_all(summary.as_bytes());
            let what = if self.rank.is_some() { "rank 0" } else { "the profile" };
            let shown = self.destination.shown();
            complain(&format!("wrote {what} to {shown}; `ktau report {shown}` shows more"));
        }
    }
}
