//! One run: launch or attach, follow, and write the profile.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ktau_common::task::option;
use ktau_core::profile::Run;
use ktau_core::{job, summary, units};
use ktau_launch::child::{self, Child};
use ktau_launch::destination::Destination;
use ktau_launch::observe;
use ktau_launch::options::{self, OnFork, variable};
use rustix::process::{Pid, PidfdFlags};
use tokio::io::unix::AsyncFd;

use crate::attend::{self, Attendant};
use crate::calibrate::{self, Untraced};
use crate::cli::ProfileArgs;
use crate::kernel::uprobe::ProbeProgram;
use crate::kernel::{Kernel, Needs, host};
use crate::ledger::allowance::Allowances;
use crate::ledger::{Entry, Ledger, Occasion};
use crate::probes::{Placed, Plan, Probing};
use crate::signals::{self, Signal};
use crate::target::Target;
use crate::tracer::{SessionId, Settings, Targets, Tracer};
use crate::user::User;
use crate::writer::{Output, Writer};
use crate::{FAILURE, say};

/// How often a cgroup's members are listed, for those that the eBPF programs cannot see come in.
const CGROUP_POLL: Duration = Duration::from_millis(500);

struct Profiling {
    tracer: Tracer,
    session: SessionId,
    writer: Writer,
    output: Output,
    /// Probes that are planned and not yet placed, and then their prober.
    planned: Option<(Plan, ProbeProgram)>,
    probing: Option<Probing>,
}

/// Returns the status to exit with.
pub fn run(args: &ProfileArgs) -> Result<u8> {
    observe::check(args.observe.trace, &args.observe.counter, args.on_fork)?;
    host::require()?;
    let user = User::invoking();
    let target = Target::find(args, user.as_ref())?;
    let signals = signals::block()?;
    attend::take_liberties();

    let plan = Plan::make(args, &target)?;
    let output = Output { destination: Destination::new(args), user };
    output.prepare()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let profiling = Profiling::begin(args, &target, plan, output.clone())
            .inspect_err(|_| output.release())?;
        let signals = attend::watch(signals)?;
        match target {
            Target::Command(child) => launch(profiling, child, args, &signals).await,
            target => attach(profiling, target, args, &signals).await,
        }
    })
}

fn settings(args: &ProfileArgs, user: Option<&User>) -> Settings {
    let has_probes = !args.probe.is_empty() || !args.usdt.is_empty();
    let options = [
        (args.all || args.cgroup.is_some(), option::FOLLOW),
        // The command runs as the user, who can read the output.
        (user.is_some() && !args.command.is_empty(), option::GUARDED),
        (has_probes, option::PROMPT | option::ANNOUNCE | option::STREAM),
    ];
    let observed = observe::bits(args.observe.trace, !args.observe.counter.is_empty());
    Settings {
        options: options
            .into_iter()
            .filter(|&(wanted, _)| wanted)
            .fold(args.bits(&args.command) | observed, |bits, (_, bit)| bits | bit),
        slowest: args.slowest,
        takes_clients: !args.all,
        names_only_of: None,
        rank: options::inherited_rank(&args.command),
        allowances: Allowances::default(),
    }
}

impl Profiling {
    fn begin(
        args: &ProfileArgs,
        target: &Target,
        plan: Option<Plan>,
        output: Output,
    ) -> Result<Self> {
        let untraced = Untraced::measure();
        let mut tracer = Tracer::new(Kernel::load(&Needs {
            stream: plan.is_some() || args.observe.trace,
            counters: &args.observe.counter,
            cgroup: target.cgroup_descriptor(),
            late_counters: false,
        })?)?;
        let program = tracer.kernel.probe_program.take().filter(|_| plan.is_some()).transpose()?;
        let calibration = calibrate::measure(&mut tracer, &untraced).and_then(|mut calibration| {
            if let Some(program) = &program {
                calibration.trap_ps = calibrate::trap_ps(&mut tracer, program)?;
            }
            Ok(calibration)
        });
        let (run, warnings) = calibrate::describe_run(&tracer.kernel, &calibration);
        let run = Run {
            id: output.destination.run_id.clone(),
            command: target.describe(args),
            counters: args.observe.counter.iter().map(|counter| counter.name.to_owned()).collect(),
            slowest: args.slowest,
            ..run
        };
        let settings = settings(args, output.user.as_ref());
        let mut ledger = Ledger::new(run, tracer.kernel.now_ns(), job::rank(variable).is_some());
        if let Some(plan) = &plan {
            ledger.expect_probes(plan.catalog.clone(), args.on_fork == OnFork::Include);
        }
        if args.observe.trace {
            let allowance = settings.allowances.trace.clone();
            ledger.trace_to(output.create_trace()?, args.observe.trace_limit, allowance);
        }
        let writer = Writer::start(ledger, output.clone())?;
        for warning in warnings {
            let _ = writer.entries.send(Entry::Warning(warning));
        }
        let session = tracer.begin(settings, writer.entries.clone())?;
        Ok(Self { tracer, session, writer, output, planned: plan.zip(program), probing: None })
    }

    /// Call it once the targets are followed.
    fn place_probes(&mut self, launched: bool) -> Result<()> {
        if let Some((plan, program)) = self.planned.take() {
            let probing = Probing::start(
                plan,
                program,
                self.writer.entries.clone(),
                &self.tracer.pids(self.session),
                launched,
            );
            let probing = probing.inspect_err(|_| self.output.release())?;
            self.tracer.watch_code(self.session, probing.watcher());
            self.probing = Some(probing);
        }
        Ok(())
    }

    /// Serves the tracer until `ended` is done, the time is up, or `on_signal` says to stop.
    async fn follow(
        &mut self,
        args: &ProfileArgs,
        signals: &AsyncFd<OwnedFd>,
        ended: impl Future<Output = ()>,
        mut on_signal: impl FnMut(Signal) -> bool,
        mut on_tick: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let mut attendant = Attendant::new(&self.tracer)?;
        let time_up = tokio::time::sleep(args.duration.unwrap_or(Duration::MAX));
        let mut next_snapshot = Instant::now() + args.interval;
        tokio::pin!(ended, time_up);
        loop {
            tokio::select! {
                () = &mut ended => return Ok(()),
                () = &mut time_up => return Ok(()),
                signal = signals::next(signals) => match signal? {
                    Signal { number: libc::SIGUSR1, .. } => self.tracer.snapshot(self.session, Occasion::Requested),
                    signal if on_signal(signal) => return Ok(()),
                    _ => {}
                },
                () = tokio::time::sleep_until(next_snapshot.into()) => {
                    if self.writer.claim_periodic() {
                        self.tracer.snapshot(self.session, Occasion::Periodic);
                    }
                    next_snapshot = Instant::now() + args.interval;
                }
                () = self.writer.watched() => self.tracer.snapshot(self.session, Occasion::Live),
                () = attendant.wait() => {
                    attendant.attend(&mut self.tracer);
                    if on_tick(self)? {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Writes the profile and the summary, and only then takes the programs down.
    fn finish(mut self) -> Result<()> {
        let placed = self.probing.take().map(Probing::stop);
        self.tracer.close_door();
        self.tracer.end(self.session);
        let profile = self.writer.finish()?;
        crate::print(&summary::render(&profile));
        let directory = self.output.destination.shown();
        say!(
            "wrote {} to {directory}; `ktau report {directory}` shows more",
            units::counted(profile.threads.len() as u64, "thread")
        );
        placed.into_iter().for_each(Placed::remove);
        Ok(())
    }
}

async fn launch(
    mut profiling: Profiling,
    mut child: Child,
    args: &ProfileArgs,
    signals: &AsyncFd<OwnedFd>,
) -> Result<u8> {
    let pid = Pid::from_raw(child.pid as i32).context("the command has no pid")?;
    let exit = attend::watch(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)?;
    profiling.tracer.adopt(profiling.session, Targets::Launched(child.pid))?;
    profiling.place_probes(true)?;
    if let Err(error) = child.release(profiling.tracer.door_number().into()) {
        profiling.output.release();
        let (complaint, status) = child::cannot_run(&args.command[0], &error);
        say!("{complaint}");
        return Ok(status);
    }
    let pass_on = |signal: Signal| {
        signal.pass_on(pid);
        false
    };
    let mut has_ended = false;
    let ended = async { has_ended = exit.readable().await.is_ok() };
    let followed = profiling.follow(args, signals, ended, pass_on, |_| Ok(false)).await;
    if has_ended {
        profiling.tracer.await_end_of(child.pid);
        if let Some(warning) = profiling.tracer.survivors_warning(profiling.session) {
            let _ = profiling.writer.entries.send(Entry::Warning(warning));
        }
    }
    let written = followed.and(profiling.finish()).inspect_err(|error| say!("{error:#}"));
    // After --duration or a failure, the command goes on without the profiler.
    loop {
        tokio::select! {
            _ = exit.readable() => break,
            signal = signals::next(signals) => match signal? {
                Signal { number: libc::SIGUSR1, .. } => {}
                signal => { pass_on(signal); }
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
    let session = profiling.session;
    let (mut exits, mut cgroup) = (Vec::new(), None);
    match target {
        Target::Processes(processes) => {
            profiling.tracer.adopt(session, Targets::Running(&args.pid))?;
            for (pid, exit) in processes {
                exits.push(attend::watch(exit)?);
                let is_followed = profiling.tracer.follower_of(pid).is_some();
                if !is_followed {
                    profiling.output.release();
                }
                ensure!(is_followed, "process {pid} has ended, so there is nothing to attach to");
            }
        }
        Target::Cgroup(found) => {
            profiling
                .tracer
                .adopt(session, Targets::Running(&found.members().unwrap_or_default()))?;
            profiling.tracer.kernel.control().watch_cgroup.set(1);
            cgroup = Some((found, Instant::now()));
        }
        _ => profiling.tracer.adopt(session, Targets::Everything)?,
    }
    profiling.place_probes(false)?;
    let processes = units::counted(profiling.tracer.pids(session).len() as u64, "process");
    say!("attached to {processes}; Ctrl-C ends the profile");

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
        members.retain(|&pid| profiling.tracer.follower_of(pid).is_none());
        profiling.tracer.adopt(session, Targets::Running(&members)).map(|()| false)
    };
    let followed = profiling.follow(args, signals, ended, |_| true, poll_cgroup).await;
    if have_ended {
        args.pid.iter().for_each(|&pid| profiling.tracer.await_end_of(pid));
    }
    profiling.finish().and(followed).map(|()| 0)
}
