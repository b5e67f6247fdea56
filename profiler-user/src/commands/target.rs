//! What a run profiles, checked before anything is loaded.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ktau_core::text;
use ktau_launch::child::Child;
use ktau_launch::instrument::Instrumenter;
use ktau_launch::options;
use rustix::process::{Pid, PidfdFlags};

use crate::commands::cli::ProfileArgs;
use crate::model::Subject;
use crate::os::user::User;

const CGROUP2_MAGIC: i64 = 0x6367_7270;

pub enum Target {
    Command(Child),
    /// Each with a descriptor that becomes readable when it ends.
    Processes(Vec<(u32, OwnedFd)>),
    Cgroup(Cgroup),
    Machine,
}

pub struct Cgroup {
    path: PathBuf,
    /// Only in version 2 can the eBPF programs see a task come in.
    unified: Option<File>,
}

impl Target {
    /// Call it before any thread is started.
    pub fn find(
        args: &ProfileArgs,
        user: Option<&User>,
        instrumenter: Option<&Instrumenter>,
    ) -> Result<Self> {
        ensure!(
            !args.command.is_empty() || !args.run.tools.any(),
            "--mpi, --openmp and --kokkos load libraries when a program starts: give the command \
             after `--`"
        );
        if args.all {
            Ok(Self::Machine)
        } else if let Some(path) = &args.cgroup {
            Cgroup::open(path).map(Self::Cgroup)
        } else if args.pid.is_empty() {
            let libraries = args.run.tools.libraries()?;
            Child::for_command(&args.command, |command, _| {
                libraries.give_to(command);
                instrumenter.inspect(|it| it.give_to(command));
                user.map_or(Ok(()), |user| user.hand_over(command))
            })
            .map(Self::Command)
        } else {
            let found = args.pid.iter().map(|&pid| Ok((pid, process(pid)?)));
            found.collect::<Result<_>>().map(Self::Processes)
        }
    }

    pub fn cgroup_descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Self::Cgroup(cgroup) = self {
            cgroup.unified.as_ref().map(File::as_fd)
        } else {
            None
        }
    }

    pub fn subject(&self, args: &ProfileArgs) -> Subject {
        match self {
            Self::Command(_) => Subject::Command(args.command.clone()),
            _ => Subject::Running(self.running()),
        }
    }

    /// The named processes, or a cgroup's.
    pub fn running(&self) -> Vec<u32> {
        match self {
            Self::Processes(processes) => processes.iter().map(|&(pid, _)| pid).collect(),
            Self::Cgroup(cgroup) => cgroup.members().unwrap_or_default(),
            Self::Command(_) | Self::Machine => Vec::new(),
        }
    }

    /// The command line for the report's header.
    pub fn describe(&self, args: &ProfileArgs) -> Vec<String> {
        match self {
            Self::Command(_) => options::words(&args.command),
            Self::Processes(processes) => {
                let line = processes
                    .first()
                    .and_then(|(pid, _)| fs::read(format!("/proc/{pid}/cmdline")).ok());
                let line = line.unwrap_or_default();
                line.split(|&byte| byte == 0)
                    .filter(|word| !word.is_empty())
                    .map(text::from_bytes)
                    .collect()
            }
            Self::Cgroup(cgroup) => vec!["--cgroup".to_owned(), cgroup.path.display().to_string()],
            Self::Machine => vec!["--all".to_owned()],
        }
    }
}

pub fn process(pid: u32) -> Result<OwnedFd> {
    ensure!(
        pid != std::process::id(),
        "{pid} is this ktaud: give the pid of the program to profile"
    );
    let missing = || anyhow!("no such process: {pid}. `pgrep -a NAME` finds a program's pid");
    let status = procfs::process::Process::new(pid as i32)
        .and_then(|found| found.status())
        .map_err(|_| missing())?;
    ensure!(
        status.tgid as u32 == pid,
        "{pid} is a thread of process {0}: use --pid {0}",
        status.tgid
    );
    rustix::process::pidfd_open(Pid::from_raw(pid as i32).ok_or_else(missing)?, PidfdFlags::empty())
        .map_err(|_| missing())
}

impl Cgroup {
    /// `path` is a directory, or a name as in /proc/PID/cgroup.
    fn open(path: &Path) -> Result<Self> {
        let name = path.strip_prefix("/").unwrap_or(path);
        let places = [
            path.to_owned(),
            Path::new("/sys/fs/cgroup").join(name),
            Path::new("/sys/fs/cgroup/unified").join(name),
        ];
        let Some(path) = places.into_iter().find(|place| place.join("cgroup.procs").exists())
        else {
            bail!(
                "no such cgroup: {}. `cat /proc/PID/cgroup` names the cgroup of a process",
                path.display()
            );
        };
        let directory =
            File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let is_unified = rustix::fs::fstatfs(&directory)?.f_type == CGROUP2_MAGIC;
        Ok(Self { path, unified: is_unified.then_some(directory) })
    }

    /// The processes in it and below it, or `None` once it has been removed.
    pub fn members(&self) -> Option<Vec<u32>> {
        let (mut members, mut folders) = (Vec::new(), vec![self.path.clone()]);
        while let Some(folder) = folders.pop() {
            let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            members.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()));
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            folders.extend(
                entries
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                    .map(|entry| entry.path()),
            );
        }
        members.retain(|&pid| pid != 0 && pid != std::process::id());
        self.path.exists().then_some(members)
    }
}
