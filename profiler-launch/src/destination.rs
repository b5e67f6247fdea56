//! Where a collector writes, and under which names.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ktau_core::clock::kernel_ns;
use ktau_core::output::{self, Existing};
use ktau_core::profile::Profile;
use ktau_core::tau::TauOptions;
use ktau_core::{job, text, trace};

use crate::options::{RunOptions, variable};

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
    tau: TauOptions,
}

impl Destination {
    pub fn new(options: &RunOptions) -> Self {
        let inherited = std::env::var_os("PROFILEDIR").filter(|name| !name.is_empty());
        let named = options.output.clone().or(inherited.map(PathBuf::from));
        let existing = match &named {
            _ if options.overwrite => Existing::Overwrite,
            Some(_) => Existing::Refuse,
            None => Existing::MoveAside,
        };
        let (pid, now_ns) = (std::process::id(), kernel_ns(libc::CLOCK_REALTIME));
        let host = text::from_bytes(rustix::system::uname().nodename().to_bytes());
        let depth = variable("TAU_CALLPATH_DEPTH").and_then(|depth| depth.trim().parse().ok());
        Self {
            directory: named.unwrap_or(DEFAULT_DIRECTORY.into()),
            run_id: job::id(variable).or_else(launcher_id).unwrap_or(job::own_id(now_ns, pid)),
            existing,
            collector: format!("{host}-{pid}-{now_ns}"),
            tau: TauOptions { layout: options.layout, callpath_depth: depth },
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
            output::write_tau(&self.directory, profile, &self.tau)?;
        }
        Ok(())
    }

    /// A file that is ready for the first block.
    pub fn create_trace(&self) -> Result<File> {
        let path = self.trace_path();
        File::create_new(&path)
            .and_then(|mut file| trace::write_header(&mut file).map(|()| file))
            .with_context(|| {
                format!("cannot create {}; choose a writable place with -o", path.display())
            })
    }

    fn no_daemon_path(&self) -> PathBuf {
        output::own_path(&self.directory, &self.run_id, "no-daemon")
    }

    fn trace_path(&self) -> PathBuf {
        let name = format!("{}{}", self.collector, trace::SUFFIX);
        output::own_path(&self.directory, &self.run_id, &name)
    }
}

/// The warning for a trace whose file has failed.
pub fn trace_failure(error: &io::Error) -> String {
    format!(
        "the trace is cut short, since it could not be written: {error}. Choose a place with room \
         with -o"
    )
}

/// MPICH's launcher gives its ranks no id, but those of one host are children of one process.
fn launcher_id() -> Option<String> {
    variable("PMI_FD").or_else(|| variable("PMI_PORT"))?;
    let parent = std::os::unix::process::parent_id();
    let stat = fs::read_to_string(format!("/proc/{parent}/stat")).ok()?;
    let start_time = stat.rsplit_once(") ")?.1.split(' ').nth(19)?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("pmi-{}-{parent}-{start_time}", boot.trim()))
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
            tau: TauOptions::default(),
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
