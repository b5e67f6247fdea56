//! `ktau run`: launches a command, and has `ktaud serve` profile it. It takes no privilege.

mod collector;
mod session;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ktau_core::job;
use ktau_launch::child::{self, Child, NO_DAEMON};
use ktau_launch::options::RunOptions;
use ktau_launch::service::{DEFAULT_SOCKET, Request, SOCKET_VARIABLE};
use ktau_launch::{FAILURE, signals};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use self::collector::Collector;
use self::session::{Connection, Occasion, Session};
use crate::output::complain;

const MPI_LIBRARY: &str = "libktau_mpi.so";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ktau run -- ./app --its --arguments
  mpirun -np 4 ktau run --mpi -o prof -- ./solver

SIGUSR1 makes ktau write a snapshot. Its own failures end it with status 125.")]
pub struct Options {
    /// Launch this command, and exit with its status
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    run: RunOptions,
    /// Make regions of the common MPI calls, without a rebuild
    #[arg(long)]
    mpi: bool,
    /// Where `ktaud serve` listens
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, default_value = DEFAULT_SOCKET)]
    socket: PathBuf,
    /// Known only so that they can be refused with a reason.
    #[arg(long, hide = true, alias = "usdt")]
    probe: Vec<String>,
    #[arg(long, hide = true)]
    trace: bool,
    #[arg(long, hide = true)]
    counter: Vec<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        options.probe.is_empty(),
        "probes take root, since they change code that other users run too: use `sudo ktaud \
         --probe`, or mark regions with ktau.h"
    );
    ensure!(
        !options.trace && options.counter.is_empty(),
        "`ktaud serve` offers neither traces nor counters: use `sudo ktaud`"
    );
    let preload = options.mpi.then(preload_list).transpose()?;
    let (collector, existing) = Collector::new(&options.run, &options.command)?;
    let mut child = Child::for_command(&options.command, |command: &mut Command, has_daemon| {
        command.envs(preload.map(|list| ("LD_PRELOAD", list)));
        if !has_daemon {
            command.env("PROFILEDIR", &collector.absolute).env(job::ID_VARIABLE, &collector.run.id);
        }
        Ok(())
    })?;
    let pid = Pid::from_raw(child.pid as i32).context("the command has no pid")?;
    let exit = pidfd_open(pid, PidfdFlags::empty())?;
    collector.prepare(existing)?;

    let request = Request {
        pid: child.pid,
        options: options.run.bits(options.command.first()),
        slowest: options.run.slowest,
        rank: collector.rank,
    };
    let connection = Connection::open(&options.socket, request)
        .inspect_err(|error| complain(&format!("{error:#}. Profiling wall time only")))
        .ok();
    let signals = signals::block().inspect_err(|_| collector.release())?;
    let door = connection.as_ref().map_or(NO_DAEMON, |connection| connection.door.into());
    let session = connection.map(|connection| Session::start(connection, collector.clone()));
    let session = session.transpose().inspect_err(|_| collector.release())?;
    let started = Instant::now();
    if let Err(error) = child.release(door) {
        session.into_iter().for_each(Session::abandon);
        collector.release();
        let (complaint, status) = child::cannot_run(&options.command[0], &error);
        complain(&complaint);
        return Ok(status.into());
    }

    accompany(pid, &exit, &signals, session.as_ref(), &options.run);
    let written = match session {
        Some(session) => session.finish(),
        None => collector.finish_without_daemon(child.pid, started.elapsed()),
    };
    let written = written.inspect_err(|error| complain(&format!("{error:#}")));
    Ok(ExitCode::from(match child.wait()? {
        0 if written.is_err() => FAILURE,
        status => status,
    }))
}

/// Passes signals on and asks for snapshots until the command ends. Nothing here waits for ktaud.
fn accompany(
    pid: Pid,
    exit: &OwnedFd,
    signals: &OwnedFd,
    mut session: Option<&Session>,
    options: &RunOptions,
) {
    let started = Instant::now();
    let (mut snapshot_at, stop_at) = (options.interval, options.duration.unwrap_or(Duration::MAX));
    loop {
        let wait = session.map(|_| snapshot_at.min(stop_at).saturating_sub(started.elapsed()));
        let mut watched = [exit, signals].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        let _ = poll(&mut watched, wait.and_then(|wait| Timespec::try_from(wait).ok()).as_ref());
        if !watched[0].revents().is_empty() {
            return;
        }
        while let Ok(signal) = signals::read(signals) {
            match (signal.number, session) {
                (libc::SIGUSR1, Some(session)) => session.ask(Occasion::Requested),
                (libc::SIGUSR1, None) => {}
                _ => signal.pass_on(pid),
            }
        }
        if let Some(session) = session.take_if(|_| started.elapsed() >= stop_at) {
            session.stop();
        } else if let Some(session) = session.filter(|_| started.elapsed() >= snapshot_at) {
            session.ask(Occasion::Periodic);
            snapshot_at = started.elapsed().saturating_add(options.interval);
        }
    }
}

/// `LD_PRELOAD`, with the MPI wrappers at its end.
fn preload_list() -> Result<OsString> {
    let program = std::env::current_exe().context("cannot tell where ktau is: mount /proc")?;
    let places = [".", "../lib", "../lib64"].map(|folder| program.with_file_name(folder));
    let library = places
        .iter()
        .find_map(|folder| folder.join(MPI_LIBRARY).canonicalize().ok())
        .filter(|library| library.with_file_name("libktau.so").exists())
        .with_context(|| {
            let program = program.display();
            format!(
                "--mpi needs {MPI_LIBRARY} and libktau.so: put both beside {program} or in ../lib"
            )
        })?;
    ensure!(
        !library.to_string_lossy().contains([' ', ':']),
        "cannot preload {}: install ktau under a path with no space or colon",
        library.display()
    );
    let mut list = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    list.extend([if list.is_empty() { "" } else { ":" }.as_ref(), library.as_os_str()]);
    Ok(list)
}
