//! `ktau run`: launches a command, and has `ktaud serve` profile it. It takes no privilege.

mod collector;
mod session;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use ktau_core::os::job;
use ktau_launch::child::{self, Child, NO_DAEMON};
use ktau_launch::instrument::{self, Identity, Instrumenter, Instrumenting};
use ktau_launch::options::RunOptions;
use ktau_launch::publisher::Occasion;
use ktau_launch::recording::Recording;
use ktau_launch::schedule::{Due, Schedule};
use ktau_launch::service::{self, DEFAULT_SOCKET, Request, SOCKET_VARIABLE};
use ktau_launch::{FAILURE, signals};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::collector::Collector;
use self::session::{Connection, Session};
use crate::output::complain;

#[derive(clap::Args)]
#[command(override_usage = "ktau run [OPTIONS] -- <COMMAND>...")]
#[command(after_help = "\
Examples:
  ktau run -- ./app --its --arguments
  ktau run --instrument '*' -- ./app
  mpirun -np 4 ktau run --mpi -o prof -- ./solver

SIGUSR1 makes ktau write a snapshot. Its own failures end it with status 125.")]
pub struct Options {
    /// Launch this command, and exit with its status
    #[arg(last = true, required_unless_present_any = ["probe", "pid", "cgroup", "all"])]
    command: Vec<OsString>,
    #[command(flatten)]
    run: RunOptions,
    /// Show which functions --instrument can patch, of its own patterns or of this one, and run nothing
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, action = clap::ArgAction::Append)]
    list: Option<Vec<String>>,
    /// Where `ktaud serve` listens
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, default_value = DEFAULT_SOCKET)]
    socket: PathBuf,
    #[command(flatten)]
    root_only: RootOnly,
}

// The rest of ktaud's options, known so that they can be refused with a reason.
#[derive(clap::Args)]
struct RootOnly {
    #[arg(long, hide = true, alias = "usdt")]
    probe: Vec<String>,
    /// Without probes these two do nothing, as with ktaud.
    #[arg(long = "keep-hot", hide = true)]
    _keep_hot: bool,
    #[arg(long = "probe-system-wide", hide = true)]
    _probe_system_wide: bool,
    #[arg(short, long, hide = true)]
    pid: Vec<String>,
    #[arg(long, hide = true)]
    cgroup: Option<OsString>,
    #[arg(long, hide = true)]
    all: bool,
    #[arg(long, hide = true, aliases = ["history-size", "trigger", "max-captures"])]
    history: Vec<OsString>,
}

impl RootOnly {
    fn refuse(&self) -> Result<()> {
        ensure!(
            self.probe.is_empty(),
            "probes take root, since they change code that other users run too: give the option to \
             `sudo ktaud`, use --instrument, or mark regions with ktau.h"
        );
        ensure!(
            self.history.is_empty(),
            "`ktaud serve` keeps no history and watches for no trigger: give the option to \
             `sudo ktaud`"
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
enum Profiler {
    Daemon(Session),
    Alone(Box<Collector>),
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.root_only.refuse()?;
    if let Some(listed) = &options.list {
        let patterns = if listed.is_empty() { &options.run.instrument } else { listed };
        return instrument::list(patterns, &options.command, Identity::own())
            .map(|()| ExitCode::SUCCESS);
    }
    let instrumenter = Instrumenter::new(&options.run.instrument, &options.command)?;
    let recording = options.run.recording(&options.command)?;
    let libraries = options.run.tools.libraries()?;
    let mut collector = Collector::new(&options.run, &options.command, recording.rank);
    let destination = collector.destination.clone();
    // The command may change its working directory.
    let absolute = std::path::absolute(&destination.directory).context("-o names no directory")?;
    let mut child = Child::for_command(&options.command, |command: &mut Command, has_daemon| {
        libraries.give_to(command);
        instrumenter.as_ref().inspect(|it| it.give_to(command));
        if !has_daemon {
            command.env("PROFILEDIR", &absolute).env(job::ID_VARIABLE, &destination.run_id);
        }
        Ok(())
    })?;
    let exit = child.pidfd()?;
    signals::survive_file_size_limit();
    // One rank speaks for a job.
    let (only, speaks) =
        (recording.no_follow.then_some(child.pid), recording.rank.unwrap_or(0) == 0);
    let say = |line: &str| {
        if speaks {
            complain(line)
        }
    };
    let start = |it: Instrumenter| it.start(&options.command, Identity::own(), only, say);
    let instrumenting = instrumenter.map(start).transpose()?;
    collector.prepare()?;

    let connection = connect(options, recording, &mut collector, child.pid)
        .inspect_err(|_| destination.release())?;
    let signals = signals::block().inspect_err(|_| destination.release())?;
    let discovery = connection.as_ref().map_or(NO_DAEMON, |connection| connection.discovery.into());
    let profiler = match connection {
        Some(connection) => Profiler::Daemon(
            Session::start(connection, collector).inspect_err(|_| destination.release())?,
        ),
        None => Profiler::Alone(Box::new(collector)),
    };
    let started = Instant::now();
    if let Err(error) = child.release(discovery) {
        if let Profiler::Daemon(session) = profiler {
            session.abandon();
        }
        destination.release();
        let (complaint, status) = child::cannot_run(&options.command[0], &error);
        complain(&complaint);
        return Ok(status.into());
    }

    let written = match profiler {
        Profiler::Daemon(session) => {
            let schedule = Schedule::start(&options.run, session.pace.clone());
            await_exit(&child, &exit, &signals, Some((&session, schedule)));
            session.finish()
        }
        Profiler::Alone(collector) => {
            await_exit(&child, &exit, &signals, None);
            collector.finish_without_daemon(child.pid, started.elapsed())
        }
    };
    let written = written.inspect_err(|error| complain(&format!("{error:#}")));
    instrumenting.iter().flat_map(Instrumenting::unmet).for_each(|unmet| say(&unmet));
    Ok(ExitCode::from(match child.wait()? {
        0 if written.is_err() => FAILURE,
        status => status,
    }))
}

/// `None` if the run goes on without a daemon, which it does unless it is for a trace or counters.
fn connect(
    options: &Options,
    recording: Recording,
    collector: &mut Collector,
    pid: u32,
) -> Result<Option<Connection>> {
    if recording.trace_limit.is_some() {
        collector.trace = Some(collector.destination.create_trace()?);
    }
    let needs_daemon = recording.trace_limit.is_some() || !recording.counters.is_empty();
    let request = Request { version: service::VERSION, pid, recording };
    match Connection::open(&options.socket, &request) {
        Ok(connection) => Ok(Some(connection)),
        Err(error) if needs_daemon => {
            bail!("{error:#}. The command was not started, since --trace and --counter need ktaud")
        }
        Err(error) => {
            collector.explain_lack_of_daemon(&error);
            Ok(None)
        }
    }
}

/// Passes signals on and asks for snapshots until the command ends. Nothing here waits for ktaud.
fn await_exit(
    child: &Child,
    exit: &OwnedFd,
    signals: &OwnedFd,
    mut profiling: Option<(&Session, Schedule)>,
) {
    loop {
        let wait = profiling.as_ref().and_then(|(_, it)| Timespec::try_from(it.remaining()).ok());
        let mut watched = [exit, signals].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        let _ = poll(&mut watched, wait.as_ref());
        if !watched[0].revents().is_empty() {
            return;
        }
        while let Ok(signal) = signals::read(signals) {
            match (signal.number, &profiling) {
                (libc::SIGUSR1, Some((session, _))) => session.ask(Occasion::Requested),
                (libc::SIGUSR1, None) => {}
                _ => child.pass_on(signal),
            }
        }
        let Some((session, schedule)) = &mut profiling else { continue };
        match schedule.take_due() {
            Some(Due::Snapshot) => session.ask(Occasion::Periodic),
            Some(Due::End) => {
                session.stop();
                profiling = None;
            }
            None => {}
        }
    }
}
