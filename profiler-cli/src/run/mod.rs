//! `ktau run`: launches a command, and has `ktaud serve` profile it. It takes no privilege.

mod collector;
mod mpi;
mod session;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ktau_core::job;
use ktau_launch::child::{self, Child, NO_DAEMON};
use ktau_launch::observe::{self, ObserveOptions};
use ktau_launch::options::RunOptions;
use ktau_launch::service::{self, DEFAULT_SOCKET, Request, SOCKET_VARIABLE};
use ktau_launch::{FAILURE, signals};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use self::collector::Collector;
use self::session::{Connection, Occasion, Session};
use crate::output::complain;

#[derive(clap::Args)]
#[command(override_usage = "ktau run [OPTIONS] -- <COMMAND>...")]
#[command(after_help = "\
Examples:
  ktau run -- ./app --its --arguments
  mpirun -np 4 ktau run --mpi -o prof -- ./solver

SIGUSR1 makes ktau write a snapshot. Its own failures end it with status 125.")]
pub struct Options {
    /// Launch this command, and exit with its status
    #[arg(last = true, required_unless_present_any = ["probe", "pid", "cgroup", "all"])]
    command: Vec<OsString>,
    #[command(flatten)]
    run: RunOptions,
    /// Make regions of the common MPI calls, without a rebuild
    #[arg(long)]
    mpi: bool,
    /// Where `ktaud serve` listens
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, default_value = DEFAULT_SOCKET)]
    socket: PathBuf,
    #[command(flatten)]
    root_only: RootOnly,
    #[command(flatten)]
    observe: ObserveOptions<String>,
}

// The rest of ktaud's options, known so that they can be refused with a reason.
#[derive(clap::Args)]
struct RootOnly {
    #[arg(long, hide = true, aliases = ["usdt", "list"])]
    probe: Vec<String>,
    /// Without probes it does nothing, as with ktaud.
    #[arg(long = "keep-hot", hide = true)]
    _keep_hot: bool,
    #[arg(short, long, hide = true)]
    pid: Vec<String>,
    #[arg(long, hide = true)]
    cgroup: Option<OsString>,
    #[arg(long, hide = true)]
    all: bool,
}

impl RootOnly {
    fn refuse(&self) -> Result<()> {
        ensure!(
            self.probe.is_empty(),
            "probes take root, since they change code that other users run too: give the option to \
             `sudo ktaud`, or mark regions with ktau.h"
        );
        ensure!(
            self.pid.is_empty() && self.cgroup.is_none() && !self.all,
            "`ktaud serve` follows only the commands that `ktau run` launches: give the command \
             after `--`, or attach with `sudo ktaud`"
        );
        Ok(())
    }
}

/// Who makes the profile.
enum Keeper {
    Daemon(Session),
    Alone(Box<Collector>),
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.root_only.refuse()?;
    observe::check(options.observe.trace, &options.observe.counter, options.run.on_fork)?;
    let preload = options.mpi.then(mpi::preload_list).transpose()?;
    let mut collector = Collector::new(&options.run, &options.command);
    let destination = collector.destination.clone();
    // The command may change its working directory.
    let absolute = std::path::absolute(&destination.directory).context("-o names no directory")?;
    let mut child = Child::for_command(&options.command, |command: &mut Command, has_daemon| {
        command.envs(preload.map(|list| ("LD_PRELOAD", list)));
        if !has_daemon {
            command.env("PROFILEDIR", &absolute).env(job::ID_VARIABLE, &destination.run_id);
        }
        Ok(())
    })?;
    let pid = Pid::from_raw(child.pid as i32).context("the command has no pid")?;
    let exit = pidfd_open(pid, PidfdFlags::empty())?;
    collector.prepare()?;

    let connection =
        connect(options, &mut collector, child.pid).inspect_err(|_| destination.release())?;
    let signals = signals::block().inspect_err(|_| destination.release())?;
    let door = connection.as_ref().map_or(NO_DAEMON, |connection| connection.door.into());
    let keeper = match connection {
        Some(connection) => Keeper::Daemon(
            Session::start(connection, collector).inspect_err(|_| destination.release())?,
        ),
        None => Keeper::Alone(Box::new(collector)),
    };
    let started = Instant::now();
    if let Err(error) = child.release(door) {
        if let Keeper::Daemon(session) = keeper {
            session.abandon();
        }
        destination.release();
        let (complaint, status) = child::cannot_run(&options.command[0], &error);
        complain(&complaint);
        return Ok(status.into());
    }

    let written = match keeper {
        Keeper::Daemon(session) => {
            accompany(pid, &exit, &signals, Some(&session), &options.run);
            session.finish()
        }
        Keeper::Alone(collector) => {
            accompany(pid, &exit, &signals, None, &options.run);
            collector.finish_without_daemon(child.pid, started.elapsed())
        }
    };
    let written = written.inspect_err(|error| complain(&format!("{error:#}")));
    Ok(ExitCode::from(match child.wait()? {
        0 if written.is_err() => FAILURE,
        status => status,
    }))
}

/// `None` if the run goes on without a daemon, which it does unless it is for a trace or counters.
fn connect(options: &Options, collector: &mut Collector, pid: u32) -> Result<Option<Connection>> {
    let ObserveOptions { trace, trace_limit, counter } = &options.observe;
    if *trace {
        collector.create_trace()?;
    }
    let request = Request {
        version: service::VERSION,
        pid,
        options: options.run.bits(&options.command),
        slowest: options.run.slowest,
        rank: collector.rank,
        trace_limit: trace.then_some(*trace_limit),
        counters: counter.clone(),
    };
    match Connection::open(&options.socket, &request) {
        Ok(connection) => Ok(Some(connection)),
        Err(error) if *trace || !counter.is_empty() => {
            bail!("{error:#}. The command was not started, since --trace and --counter need ktaud")
        }
        Err(error) => {
            collector.explain_lack_of_daemon(&error);
            Ok(None)
        }
    }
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
