//! `ktaud serve`: profiles the commands that ordinary users start with `ktau run`.
//!
//! One loop owns the tracer, and never reads from or waits for a client. Each client has a thread
//! of its own for that, in [`guest`], which gives the loop [`Order`]s.

mod admission;
mod guest;
mod socket;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_common::task::option;
use ktau_core::clock::kernel_ns;
use ktau_core::cost::Calibration;
use ktau_core::profile::Run;
use ktau_launch::service::{self, DEFAULT_SOCKET, Reply, Request, SOCKET_VARIABLE};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::socket::Socket;
use crate::attend::{self, Attendant};
use crate::calibrate::{self, Untraced};
use crate::kernel::{Kernel, Needs, host};
use crate::ledger::{Entry, Ledger, Occasion};
use crate::tracer::{SessionId, Settings, Targets, Tracer};
use crate::{say, signals};

/// How long a daemon that is stopping waits for clients to take their last records.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, default_value = DEFAULT_SOCKET)]
    socket: PathBuf,
    /// How many `ktau run` one user may have at once
    #[arg(long, value_name = "N", default_value_t = 512)]
    max_sessions: usize,
    /// How many living threads of one user are followed at once
    #[arg(long, value_name = "N", default_value_t = 8192)]
    max_threads: usize,
    /// Give users the names and pids of others' tasks that took their CPU
    #[arg(long)]
    name_others: bool,
}

/// What a client's thread wants of the tracer.
enum Order {
    Begin(Applicant, mpsc::Sender<Result<Admitted>>),
    Snapshot(Ticket),
    /// With the launched process, if that has ended.
    End(Ticket, Option<u32>),
}

/// Names a session for good. Its number alone starts again with each load of the programs.
#[derive(Clone, Copy)]
struct Ticket {
    load: u64,
    session: SessionId,
}

struct Applicant {
    uid: u32,
    /// With the pid as this daemon sees it.
    request: Request,
    entries: mpsc::Sender<Entry>,
}

struct Admitted {
    ticket: Ticket,
    door: u32,
    ledger: Ledger,
}

/// What exists only while somebody is profiled.
struct Loaded {
    attendant: Attendant,
    tracer: Tracer,
    calibration: Result<Calibration>,
    /// The user and the ledger of each session.
    sessions: HashMap<SessionId, (u32, mpsc::Sender<Entry>)>,
}

struct Server<'a> {
    options: &'a Options,
    loaded: Option<Loaded>,
    /// How often the programs have been unloaded.
    load: u64,
    /// For each user, a value that every one of their clients' threads holds.
    seats: HashMap<u32, Arc<()>>,
}

pub fn run(options: &Options) -> Result<u8> {
    host::require()?;
    let signals = signals::block()?;
    attend::take_liberties();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(
        Server { options, loaded: None, load: 0, seats: HashMap::new() }.serve(signals),
    )?;
    Ok(0)
}

impl Server<'_> {
    async fn serve(mut self, signals: OwnedFd) -> Result<()> {
        let (signals, socket) = (attend::watch(signals)?, Socket::bind(&self.options.socket)?);
        let (orders, mut received) = unbounded_channel();
        say!("serving on {}", self.options.socket.display());
        loop {
            tokio::select! {
                signal = signals::next(&signals) => if signal?.number != libc::SIGUSR1 { break },
                stream = socket.accept() => self.seat(stream, &orders),
                Some(order) = received.recv() => self.obey(order),
                () = work_for(self.loaded.as_ref()) => if let Some(loaded) = &mut self.loaded {
                    loaded.attendant.attend(&mut loaded.tracer);
                    loaded.hold_to_quota(self.options.max_threads);
                },
            }
            if self.loaded.take_if(|loaded| loaded.sessions.is_empty()).is_some() {
                self.load += 1;
            }
        }
        drop((socket, received));
        if let Some(mut loaded) = self.loaded.take() {
            for session in loaded.sessions.keys().copied().collect::<Vec<_>>() {
                loaded.end(session, Some("the profile ends early, since ktaud was stopped".into()));
            }
        }
        let deadline = Instant::now() + FAREWELL;
        while self.seats.values().any(is_taken) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn seat(&mut self, stream: UnixStream, orders: &UnboundedSender<Order>) {
        let Ok(peer) = service::peer(&stream) else { return };
        self.seats.retain(|_, seat| is_taken(seat));
        let (seat, quota) = (self.seats.entry(peer.uid).or_default(), self.options.max_sessions);
        if Arc::strong_count(seat) > quota {
            let reason = format!(
                "you have used up your quota of {quota} runs at once: wait for one to end, or ask \
                 the administrator to raise --max-sessions"
            );
            // The stream does not block yet.
            let _ = Reply::Refused(reason).write(&stream);
            return;
        }
        let (seat, orders) = (Arc::clone(seat), orders.clone());
        let spawned = std::thread::Builder::new().name("ktaud-guest".to_owned()).spawn(move || {
            guest::attend(&stream, peer, &orders);
            drop(seat);
        });
        if let Err(error) = spawned {
            say!("cannot serve user {}: {error}. Raise ktaud's limit on tasks", peer.uid);
        }
    }

    fn obey(&mut self, order: Order) {
        match (order, &mut self.loaded) {
            (Order::Begin(applicant, answer), _) => _ = answer.send(self.begin(applicant)),
            (Order::Snapshot(Ticket { load, session }), Some(loaded)) if load == self.load => {
                loaded.tracer.snapshot(session, Occasion::Periodic);
            }
            (Order::End(Ticket { load, session }, ended), Some(loaded)) if load == self.load => {
                let is_its_own = |&pid: &u32| loaded.tracer.follower_of(pid) == Some(session);
                if let Some(pid) = ended.filter(is_its_own) {
                    loaded.tracer.await_end_of(pid);
                }
                let outlived = ended.and_then(|_| loaded.tracer.survivors_warning(session));
                loaded.end(session, outlived);
            }
            _ => {}
        }
    }

    fn begin(&mut self, Applicant { uid, request, entries }: Applicant) -> Result<Admitted> {
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            unloaded => unloaded.insert(Loaded::new().inspect_err(|error| say!("{error:#}"))?),
        };
        let tracer = &mut loaded.tracer;
        let uncalibrated = loaded.calibration.as_ref().err().map(calibrate::warning);
        for warning in tracer.kernel.coverage.gaps.iter().cloned().chain(uncalibrated) {
            let _ = entries.send(Entry::Warning(warning));
        }
        let run = Run {
            host: host::name(),
            kernel_release: host::kernel_release(),
            started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
            measured: tracer.kernel.coverage.measured,
            calibration: loaded.calibration.as_ref().ok().copied(),
            slowest: request.slowest,
            ..Run::default()
        };
        let ledger = Ledger::new(run, tracer.kernel.now_ns(), request.rank.is_some());
        let settings = Settings {
            options: request.options | option::GUARDED,
            slowest: request.slowest,
            takes_clients: true,
            rank: request.rank,
            names_only_of: (!self.options.name_others && uid != 0).then_some(uid),
        };
        let session = tracer.begin(settings, entries.clone())?;
        // Children that it had already would have been adopted too, and nobody has checked them.
        let adopted = tracer.adopt(session, Targets::Launched(request.pid)).and_then(|()| {
            (tracer.pids(session) == [request.pid]).then_some(()).context(
                "the command is profiled already, or is no new process: start `ktau run` outside \
                 any other",
            )
        });
        adopted.inspect_err(|_| tracer.end(session))?;
        loaded.sessions.insert(session, (uid, entries));
        Ok(Admitted {
            ticket: Ticket { load: self.load, session },
            door: tracer.door_number(),
            ledger,
        })
    }
}

impl Loaded {
    fn new() -> Result<Self> {
        let untraced = Untraced::measure();
        let mut tracer = Tracer::new(Kernel::load(&Needs::default())?)?;
        let calibration = calibrate::measure(&mut tracer, &untraced);
        let attendant = Attendant::new(&tracer)?;
        Ok(Self { attendant, tracer, calibration, sessions: HashMap::new() })
    }

    fn end(&mut self, session: SessionId, warning: Option<String>) {
        if let Some((_, ledger)) = self.sessions.remove(&session) {
            warning.into_iter().for_each(|warning| _ = ledger.send(Entry::Warning(warning)));
            self.tracer.end(session);
        }
    }

    /// Ends the largest sessions of a user who has too many threads. Their commands go on.
    fn hold_to_quota(&mut self, quota: usize) {
        let mut sizes: Vec<_> = self.tracer.thread_counts().into_iter().collect();
        sizes.sort_unstable_by_key(|&(session, threads)| (threads, session));
        let mut used: HashMap<u32, usize> = HashMap::new();
        for (session, threads) in sizes {
            let Some(&(uid, _)) = self.sessions.get(&session) else { continue };
            let used = used.entry(uid).or_default();
            *used += threads;
            if *used > quota {
                let warning = format!(
                    "the profile ends early, since your runs exceeded the quota of {quota} threads: \
                     ask the administrator to raise --max-threads"
                );
                self.end(session, Some(warning));
            }
        }
    }
}

fn is_taken(seat: &Arc<()>) -> bool {
    Arc::strong_count(seat) > 1
}

async fn work_for(loaded: Option<&Loaded>) {
    match loaded {
        Some(loaded) => loaded.attendant.wait().await,
        None => std::future::pending().await,
    }
}
