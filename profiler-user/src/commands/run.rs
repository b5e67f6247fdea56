//! One run: launch or attach, follow, and write the profile.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ktau_core::format::summary;
use ktau_core::units;
use ktau_launch::FAILURE;
use ktau_launch::child::{self, Child};
use ktau_launch::destination::Destination;
use ktau_launch::instrument::{Identity, Instrumenter, Instrumenting};
use ktau_launch::recording::Recording;
use ktau_launch::schedule::{Due, Schedule};
use tokio::io::unix::AsyncFd;

use super::cli::ProfileArgs;
use super::target::Target;
use crate::aggregate::TriggerSetup;
use crate::bpf::Needs;
use crate::bpf::counters::Counter;
use crate::bpf::uprobe::ProbeProgram;
use crate::log::{self, say};
use crate::model::Occasion;
use crate::os::signals::{self, Signal};
use crate::os::user::User;
use crate::os::{host, resources};
use crate::probes::{Plan, Probing};
use crate::session::event_loop::{self, EventLoop};
use crate::session::writer::{Output, Writer};
use crate::session::{Config, Profiler, Session};
use crate::tracker::{Targets, Tracker};

/// How often a cgroup's members are listed, for those that the eBPF programs cannot see come in.
const CGROUP_POLL: Duration = Duration::from_millis(500);

struct Profiling {
    profiler: Profiler,
    session: Session,
    writer: Writer,
    output: Output,
    /// Probes that are planned and not yet placed, and then their prober.
    planned: Option<(Plan, ProbeProgram)>,
    probing: Option<Probing>,
}

/// Returns the status to exit with.
pub fn run(args: &ProfileArgs) -> Result<u8> {
    let recording = args.run.recording(&args.command)?;
    host::require()?;
    let user = User::invoking();
    let instrumenter = Instrumenter::new(&args.run.instrument, &args.command)?;
    let target = Target::find(args, user.as_ref(), instrumenter.as_ref())?;
    let signals = signals::block()?;
    resources::raise();

    let instrumenting = match (instrumenter, &target) {
        (Some(instrumenter), Target::Command(child)) => {
            let (only, identity) =
                (recording.no_follow.then_some(child.pid), identity(user.as_ref()));
            Some(instrumenter.start(&args.command, identity, only, log::say_line)?)
        }
        _ => None,
    };
    let plan = Plan::make(&args.probes.options(!recording.no_follow), &target.subject(args))?;
    ensure!(
        plan.is_none() || !recording.light,
        "probes need the hooks on system calls, which --light leaves out: use marks or \
         --instrument, or give --groups SCHED in place of --light"
    );
    let mut output = Output { destination: Destination::new(&args.run), user };
    if args.history.retention().is_some() {
        output.destination.continue_history();
    }
    output.prepare()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let profiling = Profiling::begin(args, recording, &target, plan, output.clone())
            .inspect_err(|_| output.release())?;
        let signals = event_loop::watch(signals)?;
        match target {
            Target::Command(child) => launch(profiling, child, instrumenting, args, &signals).await,
            target => attach(profiling, target, args, &signals).await,
        }
    })
}

/// Whom a launched command runs as.
pub fn identity(user: Option<&User>) -> Identity {
    user.map_or_else(Identity::own, |user| Identity { uid: user.uid, gid: user.gid })
}

impl Profiling {
    fn begin(
        args: &ProfileArgs,
        mut recording: Recording,
        target: &Target,
        plan: Option<Plan>,
        output: Output,
    ) -> Result<Self> {
        let counters =
            recording.counters.iter().map(|name| name.parse().map_err(anyhow::Error::msg));
        let is_traced = recording.trace_limit.is_some();
        let (retention, triggers) = (args.history.retention(), args.history.trigger.clone());
        let history =
            retention.map(|it| output.open_history(recording.groups(), it)).transpose()?;
        let (recent_waits, waits) = std::sync::mpsc::channel();
        let mut profiler = Profiler::load(&Needs {
            stream: plan.is_some() || is_traced || !triggers.is_empty(),
            counters: &counters.collect::<Result<Vec<Counter>>>()?,
            cgroup: target.cgroup_descriptor(),
            stacks: recording.has_stacks(plan.is_some()),
            waits: recording.has_waits(),
            probes: plan.is_some(),
            groups: recording.groups(),
            names_interrupts: recording.light,
            groups_culprits: history.is_some(),
            ..Needs::default()
        })?;
        let program = if plan.is_some() { profiler.take_probe_program()? } else { None };
        recording.no_follow &= !matches!(target, Target::Machine | Target::Cgroup(_));
        let (session, mut profiles) = profiler.begin(Config {
            recording,
            run_id: output.destination.run_id.clone(),
            command: target.describe(args),
            takes_clients: !matches!(target, Target::Machine),
            // The command runs as the user, who can read the output.
            is_guarded: output.user.is_some() && matches!(target, Target::Command(_)),
            probes: plan.as_ref().map(|plan| plan.catalog.clone()),
            by_interval: history.is_some(),
            recent_waits: (!triggers.is_empty()).then_some(recent_waits),
            ..Config::default()
        })?;
        if !triggers.is_empty() {
            let captures = output.open_captures(args.history.max_captures.into())?;
            let clock = (Instant::now(), profiler.tracker.kernel.now_ns());
            profiles.watch_for(TriggerSetup { triggers, captures, waits, clock });
        }
        let trace = is_traced.then(|| output.create_trace()).transpose()?;
        let writer = Writer::start(profiles, output.clone(), trace, history)?;
        Ok(Self { profiler, session, writer, output, planned: plan.zip(program), probing: None })
    }

    fn tracker(&mut self) -> &mut Tracker {
        &mut self.profiler.tracker
    }

    fn adopt(&mut self, targets: Targets) -> Result<()> {
        self.profiler.tracker.adopt(self.session.id, targets)
    }

    fn snapshot(&mut self, occasion: Occasion) {
        self.profiler.tracker.snapshot(self.session.id, occasion);
    }

    /// Call it once the targets are followed.
    fn place_probes(&mut self, launched: bool) -> Result<()> {
        if let Some((plan, program)) = self.planned.take() {
            let (tracker, session) = (&mut self.profiler.tracker, &self.session);
            let pids = tracker.pids(session.id);
            let probing = Probing::start(plan, program, session.entries.clone(), &pids, launched)
                .inspect_err(|_| self.output.release())?;
            tracker.watch_code(session.id, probing.watcher());
            self.probing = Some(probing);
        }
        Ok(())
    }

    /// Runs the event loop until `ended` is done, the time is up, or a closure returns true.
    async fn follow(
        &mut self,
        args: &ProfileArgs,
        signals: &AsyncFd<OwnedFd>,
        ended: impl Future<Output = ()>,
        mut on_signal: impl FnMut(Signal) -> bool,
        mut after_turn: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let mut event_loop = EventLoop::new(&self.profiler)?;
        let mut schedule = Schedule::start(&args.run, self.writer.pace.clone());
        let timer = tokio::time::sleep(schedule.remaining());
        tokio::pin!(ended, timer);
        loop {
            tokio::select! {
                () = &mut ended => return Ok(()),
                () = &mut timer => {
                    match schedule.take_due() {
                        Some(Due::End) => return Ok(()),
                        Some(Due::Snapshot) => self.snapshot(Occasion::Periodic),
                        None => {}
                    }
                    timer.set(tokio::time::sleep(schedule.remaining()));
                }
                signal = signals::next(signals) => match signal? {
                    Signal { number: libc::SIGUSR1, .. } => self.snapshot(Occasion::Requested),
                    signal if on_signal(signal) => return Ok(()),
                    _ => {}
                },
                () = self.writer.watched() => self.snapshot(Occasion::Live),
                () = event_loop.wait(&self.profiler.tracker) => {
                    event_loop.turn(self.tracker());
                    if after_turn(self)? {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Writes the profile and the summary, and only then takes the programs down. `followed` is
    /// how [`Profiling::follow`] ended.
    fn finish(mut self, followed: Result<()>) -> Result<()> {
        if let Err(error) = &followed {
            self.session.report_early_end(&format!("ktaud failed: {error:#}"));
        }
        let placed = self.probing.take().map(Probing::stop);
        self.profiler.tracker.close_discovery();
        self.profiler.tracker.end_and_wait(self.session.id);
        drop(self.session);
        let profile = self.writer.finish()?;
        log::print(&summary::render(&profile));
        let directory = self.output.destination.shown();
        say!(
            "wrote {} to {directory}; `ktau report {directory}` shows more",
            units::counted(profile.threads.len() as u64, "thread")
        );
        if let Some(placed) = placed {
            placed.remove();
        }
        followed
    }
}

async fn launch(
    mut profiling: Profiling,
    mut child: Child,
    instrumenting: Option<Instrumenting>,
    args: &ProfileArgs,
    signals: &AsyncFd<OwnedFd>,
) -> Result<u8> {
    let exit = event_loop::watch(child.pidfd()?)?;
    profiling.adopt(Targets::Launched(child.pid))?;
    profiling.place_probes(true)?;
    if let Err(error) = child.release(profiling.tracker().discovery_number().into()) {
        profiling.output.release();
        let (complaint, status) = child::cannot_run(&args.command[0], &error);
        say!("{complaint}");
        return Ok(status);
    }
    let pass_on = |signal: Signal| {
        child.pass_on(signal);
        false
    };
    let mut has_ended = false;
    let ended = async { has_ended = exit.readable().await.is_ok() };
    let followed = profiling.follow(args, signals, ended, pass_on, |_| Ok(false)).await;
    if has_ended {
        profiling.session.await_command(&mut profiling.profiler.tracker, child.pid);
    }
    let written = profiling.finish(followed).inspect_err(|error| say!("{error:#}"));
    instrumenting.iter().flat_map(Instrumenting::unmet).for_each(|unmet| say!("{unmet}"));
    // After --duration or a failure, the command goes on without the profiler.
    loop {
        tokio::select! {
            _ = exit.readable() => break,
            signal = signals::next(signals) => match signal? {
                Signal { number: libc::SIGUSR1, .. } => {}
                signal => child.pass_on(signal),
            },
        }
    }
    Ok(match child.wait()? {
        0 if written.is_err() => FAILURE,
        status => status,
    })
}

async fn attach(
    mut profiling: Profiling,
    target: Target,
    args: &ProfileArgs,
    signals: &AsyncFd<OwnedFd>,
) -> Result<u8> {
    let (mut exits, mut cgroup) = (Vec::new(), None);
    match target {
        Target::Processes(processes) => {
            profiling.adopt(Targets::Running(&args.pid))?;
            for (pid, exit) in processes {
                exits.push(event_loop::watch(exit)?);
                let is_followed = profiling.tracker().follower_of(pid).is_some();
                if !is_followed {
                    profiling.output.release();
                }
                ensure!(is_followed, "process {pid} has ended, so there is nothing to attach to");
            }
        }
        Target::Cgroup(found) => {
            profiling.adopt(Targets::Running(&found.members().unwrap_or_default()))?;
            profiling.tracker().kernel.control().watch_cgroup.set(1);
            cgroup = Some((found, Instant::now()));
        }
        _ => profiling.adopt(Targets::Everything)?,
    }
    let session = profiling.session.id;
    profiling.tracker().await_waking(session);
    profiling.place_probes(false)?;
    let processes = units::counted(profiling.tracker().pids(session).len() as u64, "process");
    match args.run.duration.map(|length| length.as_nanos().try_into().unwrap_or(u64::MAX)) {
        Some(ns) => say!("attached to {processes} for {}", units::duration(ns)),
        None => say!("attached to {processes}; Ctrl-C ends the profile"),
    }

    let mut have_ended = false;
    let ended = async {
        if exits.is_empty() {
            std::future::pending::<()>().await;
        }
        for exit in &exits {
            let _ = exit.readable().await;
        }
        have_ended = true;
    };
    let poll_cgroup = |profiling: &mut Profiling| {
        let Some((cgroup, polled)) =
            cgroup.as_mut().filter(|(_, polled)| polled.elapsed() >= CGROUP_POLL)
        else {
            return Ok(false);
        };
        *polled = Instant::now();
        let Some(mut members) = cgroup.members() else { return Ok(true) };
        members.retain(|&pid| profiling.tracker().follower_of(pid).is_none());
        profiling.adopt(Targets::Running(&members)).map(|()| false)
    };
    let followed = profiling.follow(args, signals, ended, |_| true, poll_cgroup).await;
    if have_ended {
        for &pid in &args.pid {
            profiling.tracker().await_exit(pid);
        }
    }
    profiling.finish(followed).map(|()| 0)
}
