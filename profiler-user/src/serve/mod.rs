//! `ktaud serve`: profiles the commands that ordinary users start with `ktau run`.
//!
//! One loop owns the tracer, and never reads from or waits for a client. Each client has threads
//! of its own for that, in [`guest`], which give the loop [`Order`]s.

mod admission;
mod counters;
mod guest;
mod sessions;
mod socket;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use ktau_launch::observe;
use ktau_launch::service::{self, DEFAULT_SOCKET, Reply, SOCKET_VARIABLE};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::guest::Guest;
use self::sessions::{Admitted, Applicant, Sessions};
use self::socket::Socket;
use crate::kernel::host;
use crate::ledger::allowance::Allowances;
use crate::tracer::SessionId;
use crate::{attend, say, signals};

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
    /// How much of one user's traces may wait in memory to be written
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = observe::size)]
    max_trace_memory: u64,
    /// How large the call trees of one user's runs may be, in all
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = observe::size)]
    max_profile_memory: u64,
    /// Let users count hardware events, in the kernel too, whatever perf_event_paranoid says
    #[arg(long)]
    hardware_counters: bool,
    /// Give users the names and pids of others' tasks that took their CPU
    #[arg(long)]
    name_others: bool,
}

/// What a client's thread wants of the tracer.
pub enum Order {
    Begin(Applicant, mpsc::Sender<Result<(Ticket, Admitted)>>),
    Snapshot(Ticket),
    /// With the launched process, if that has ended.
    End(Ticket, Option<u32>),
}

/// Names a session for good. Its number alone starts again with each load of the programs.
#[derive(Clone, Copy)]
pub struct Ticket {
    load: u64,
    session: SessionId,
}

struct Server<'a> {
    options: &'a Options,
    loaded: Option<Sessions>,
    /// How often the programs have been unloaded.
    load: u64,
    /// For each user, a value that every one of their clients' threads holds.
    seats: HashMap<u32, Arc<Allowances>>,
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
                    loaded.attend(self.options);
                },
            }
            if self.loaded.take_if(|loaded| loaded.is_empty()).is_some() {
                self.load += 1;
            }
        }
        drop((socket, received));
        if let Some(loaded) = self.loaded.take() {
            loaded.end_all("the profile ends early, since ktaud was stopped");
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
        let new_seat = || {
            Arc::new(Allowances::new(
                self.options.max_trace_memory,
                self.options.max_profile_memory,
            ))
        };
        let seat = self.seats.entry(peer.uid).or_insert_with(new_seat);
        let quota = self.options.max_sessions;
        if Arc::strong_count(seat) > quota {
            let reason = format!(
                "you have used up your quota of {quota} runs at once: wait for one to end, or ask \
                 the administrator to raise --max-sessions"
            );
            // The stream does not block yet.
            let _ = Reply::Refused(reason).write(&stream);
            return;
        }
        let guest = Guest { stream, peer, allowances: Arc::clone(seat), orders: orders.clone() };
        let spawned =
            std::thread::Builder::new().name("ktaud-guest".to_owned()).spawn(|| guest.attend());
        if let Err(error) = spawned {
            say!("cannot serve user {}: {error}. Raise ktaud's limit on tasks", peer.uid);
        }
    }

    fn obey(&mut self, order: Order) {
        match (order, &mut self.loaded) {
            (Order::Begin(applicant, answer), _) => _ = answer.send(self.begin(applicant)),
            (Order::Snapshot(Ticket { load, session }), Some(loaded)) if load == self.load => {
                loaded.snapshot(session);
            }
            (Order::End(Ticket { load, session }, ended), Some(loaded)) if load == self.load => {
                loaded.finish(session, ended);
            }
            _ => {}
        }
    }

    fn begin(&mut self, applicant: Applicant) -> Result<(Ticket, Admitted)> {
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            unloaded => unloaded.insert(Sessions::load().inspect_err(|error| say!("{error:#}"))?),
        };
        let admitted = loaded.begin(applicant, self.options)?;
        Ok((Ticket { load: self.load, session: admitted.session }, admitted))
    }
}

fn is_taken(seat: &Arc<Allowances>) -> bool {
    Arc::strong_count(seat) > 1
}

async fn work_for(loaded: Option<&Sessions>) {
    match loaded {
        Some(loaded) => loaded.wait().await,
        None => std::future::pending().await,
    }
}
