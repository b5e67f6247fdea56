//! Writes a run's output directory, with the user's own credentials.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ktau_core::clock::kernel_ns;
use ktau_core::cost::Cost;
use ktau_core::output::{self, Existing, TauOptions};
use ktau_core::profile::{Profile, Run, Thread};
use ktau_core::tree::TreeBuilder;
use ktau_core::{job, summary, tau, text};
use ktau_launch::options::{self, PERIODIC_TAU_THREADS, RunOptions, variable};

use crate::output::complain;

#[derive(Clone)]
pub struct Collector {
    /// For a command that may change its working directory.
    pub absolute: PathBuf,
    pub shown: String,
    /// What is known of the run without a daemon.
    pub run: Run,
    pub rank: Option<u32>,
    tau: TauOptions,
}

impl Collector {
    pub fn new(options: &RunOptions, command: &[OsString]) -> Result<(Self, Existing)> {
        let ((directory, existing), system) = (options.directory(), rustix::system::uname());
        let collector = Self {
            absolute: std::path::absolute(&directory).context("-o names no directory")?,
            shown: text::printable(&directory.display().to_string()),
            run: Run {
                id: options::run_id(),
                host: text::from_bytes(system.nodename().to_bytes()),
                kernel_release: text::from_bytes(system.release().to_bytes()),
                command: command.iter().map(|w| text::from_bytes(w.as_encoded_bytes())).collect(),
                started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
                ..Run::default()
            },
            // A batch script has a rank of its own, which says nothing of a launcher's children.
            rank: job::rank(variable).filter(|_| !options::launches_ranks(command.first())),
            tau: options.tau(),
        };
        Ok((collector, existing))
    }

    pub fn prepare(&self, existing: Existing) -> Result<()> {
        match output::prepare(&self.absolute, &self.run.id, existing) {
            Err(error @ output::Error::Occupied { .. })
                if self.rank.is_some() && job::id(variable).is_none() =>
            {
                let name = job::ID_VARIABLE;
                bail!("{error}. If it is this very job, give all ranks the same {name}")
            }
            prepared => Ok(prepared?),
        }
    }

    /// For a run that has written nothing.
    pub fn release(&self) {
        output::release(&self.absolute, &self.run.id);
    }

    /// Adds what the daemon is not told.
    pub fn complete(&self, profile: &mut Profile) {
        let Run { id, host, command, .. } = self.run.clone();
        (profile.run.id, profile.run.host, profile.run.command) = (id, host, command);
    }

    pub fn write(&self, profile: &Profile, is_periodic: bool) -> Result<()> {
        let Run { host, started_unix_ns, .. } = &self.run;
        let name = format!("{host}-{}-{started_unix_ns}", std::process::id());
        output::write_record(&self.absolute, &name, profile)?;
        if !is_periodic || profile.threads.len() <= PERIODIC_TAU_THREADS {
            output::write_tau(&self.absolute, profile, &self.tau)?;
        }
        Ok(())
    }

    /// One rank speaks for a job. The others' losses and warnings are in the report.
    pub fn summarise(&self, profile: Option<&Profile>) {
        if self.rank.is_none_or(|rank| rank == 0) {
            let summary = profile.map(summary::render).unwrap_or_default();
            let _ = std::io::stderr().write_all(summary.as_bytes());
            let what = if self.rank.is_some() { "rank 0" } else { "the profile" };
            complain(&format!("wrote {what} to {0}; `ktau report {0}` shows more", self.shown));
        }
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
        if self.absolute.join(tau::file_name(&thread)).exists() {
            self.summarise(None);
            return Ok(());
        }
        let profile = Profile {
            run: Run { duration_ns, finished: true, ..self.run.clone() },
            threads: vec![thread],
            ..Profile::default()
        };
        self.write(&profile, false).map(|()| self.summarise(Some(&profile)))
    }
}
