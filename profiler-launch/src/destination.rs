//! Where a collector writes, and under which names.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ktau_core::format::output::{self, Existing};
use ktau_core::format::tau::TauOptions;
use ktau_core::format::trace;
use ktau_core::model::profile::Profile;
use ktau_core::os::clock::kernel_ns;
use ktau_core::os::job;
use ktau_core::text;

use crate::options::RunOptions;
use crate::tools::Tools;
use crate::trace_file::TraceFile;

const DEFAULT_DIRECTORY: &str = "ktau-out";
/// With more threads than this, a periodic snapshot is the record alone, which `ktau` reads.
const PERIODIC_TAU_THREADS: usize = 256;

#[derive(Clone)]
pub struct Destination {
    pub directory: PathBuf,
    /// The job's id, or else a new one.
    pub run_id: String,
    existing: Existing,
    /// Tells this collector's files from those of the run's others.
    collector: String,
    pub host: String,
    tau: TauOptions,
    pub tools: Tools,
}

impl Destination {
    pub fn new(options: &RunOptions) -> Self {
        let inherited = std::env::var_os("PROFILEDIR").filter(|name| !name.is_empty());
        let named = options.output.clone().or(inherited.map(PathBuf::from));
        let existing = match &named {
            _ if options.profile.overwrite => Existing::Overwrite,
            Some(_) => Existing::Refuse,
            None => Existing::MoveAside,
        };
        let (pid, now_ns) = (std::process::id(), kernel_ns(libc::CLOCK_REALTIME));
        let host = text::from_bytes(rustix::system::uname().nodename().to_bytes());
        Self {
            directory: named.unwrap_or(DEFAULT_DIRECTORY.into()),
            run_id: job::id_of_this_process().unwrap_or(job::own_id(now_ns, pid)),
            existing,
            collector: format!("{host}-{pid}-{now_ns}"),
            host,
            tau: options.profile.tau(),
            tools: options.tools,
        }
    }

    /// Makes this run the one whose history the directory holds, if any.
    pub fn continue_history(&mut self) {
        if self.existing != Existing::Overwrite
            && let Some(run_id) = ktau_history::run_to_continue(&self.directory)
        {
            self.run_id = run_id;
        }
    }

    /// The directory, safe on a terminal.
    pub fn shown(&self) -> String {
        text::printable(&self.directory.display().to_string())
    }

    pub fn prepare(&self) -> Result<(), output::Error> {
        output::prepare(&self.directory, &self.run_id, self.existing)
    }

    /// For a run that never began.
    pub fn release(&self) {
        let _ = fs::remove_file(self.trace_path());
        let _ = fs::remove_file(self.no_daemon_path());
        output::release(&self.directory, &self.run_id);
    }

    /// Notes that this collector has no daemon. False if another of the run has done so before.
    pub fn is_first_without_daemon(&self) -> bool {
        let made = File::create_new(self.no_daemon_path());
        !made.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }

    pub fn write(&self, profile: &Profile, is_periodic: bool) -> Result<(), output::Error> {
        output::write_record(&self.directory, &self.collector, profile)?;
        if !is_periodic || profile.threads.len() <= PERIODIC_TAU_THREADS {
            self.write_tau(profile)?;
        }
        Ok(())
    }

    pub(crate) fn write_tau(&self, profile: &Profile) -> Result<(), output::Error> {
        output::write_tau(&self.directory, profile, &self.tau)
    }

    pub fn create_trace(&self) -> Result<TraceFile> {
        let path = self.trace_path();
        TraceFile::create(&path).with_context(|| {
            format!("cannot create {}; choose a writable place with -o", path.display())
        })
    }

    /// Whether the trace is in the directory that the profile is written to.
    pub(crate) fn holds(&self, trace: &TraceFile) -> bool {
        // A later run moves the files of this one aside, and this one writes there from then on.
        let is_moved_aside = || {
            output::run_id(&self.directory).is_ok_and(|id| id.is_some_and(|id| id != self.run_id))
        };
        !trace.is_deleted() && (self.trace_path().exists() || is_moved_aside())
    }

    fn no_daemon_path(&self) -> PathBuf {
        output::own_path(&self.directory, &self.run_id, "no-daemon")
    }

    fn trace_path(&self) -> PathBuf {
        let name = format!("{}{}", self.collector, trace::SUFFIX);
        output::own_path(&self.directory, &self.run_id, &name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn giving_up_spares_the_trace_of_another_host_with_the_same_pid() {
        let directory = tempfile::tempdir().unwrap();
        let [here, there] = ["here-7-1", "there-7-1"].map(|collector| Destination {
            directory: directory.path().to_owned(),
            run_id: "job".to_owned(),
            existing: Existing::Refuse,
            collector: collector.replace('7', &std::process::id().to_string()),
            host: String::new(),
            tau: TauOptions::default(),
            tools: Tools::default(),
        });
        for destination in [&here, &there] {
            destination.prepare().unwrap();
            destination.create_trace().unwrap();
        }
        assert!(here.is_first_without_daemon());
        here.release();
        let traces = output::paths_of_run(directory.path(), "job", trace::SUFFIX).unwrap();
        assert_eq!(traces, [there.trace_path()]);
        assert_eq!(output::run_id(directory.path()).unwrap().as_deref(), Some("job"));
        there.release();
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }
}
