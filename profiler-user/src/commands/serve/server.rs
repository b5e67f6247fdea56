//! The loop that accepts connections and obeys their orders.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use ktau_core::{Group, GroupSet};
use ktau_launch::service;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::connection::Connection;
use super::options::Options;
use super::order::{Admitted, Job, Order, SessionNumber};
use super::sessions::Sessions;
use super::socket::Socket;
use crate::log::say;
use crate::model::quota::MemoryQuotas;
use crate::os::{host, resources, signals};
use crate::session::event_loop;

/// How long a daemon that is stopping waits for clients to take their last records.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

struct Server<'a> {
    options: &'a Options,
    /// Runs that measure SCHED alone have programs of their own, and so slow no system call.
    light: Option<Sessions>,
    full: Option<Sessions>,
    last_session: SessionNumber,
    /// By uid. Each of a user's connections holds a reference.
    user_quotas: HashMap<u32, Arc<MemoryQuotas>>,
}

pub fn run(options: &Options) -> Result<u8> {
    host::require()?;
    let signals = signals::block()?;
    resources::raise();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let server =
        Server { options, light: None, full: None, last_session: 0, user_quotas: HashMap::new() };
    runtime.block_on(server.serve(signals))?;
    Ok(0)
}

impl Server<'_> {
    async fn serve(mut self, signals: OwnedFd) -> Result<()> {
        let (signals, socket) = (event_loop::watch(signals)?, Socket::bind(&self.options.socket)?);
        let (orders, mut received) = unbounded_channel();
        say!("serving on {}", self.options.socket.display());
        loop {
            tokio::select! {
                signal = signals::next(&signals) => if signal?.number != libc::SIGUSR1 { break },
                stream = socket.accept() => self.connect(stream, &orders),
                Some(order) = received.recv() => self.obey(order),
                () = work_for(self.light.as_ref()) => turn(self.light.as_mut(), self.options),
                () = work_for(self.full.as_ref()) => turn(self.full.as_mut(), self.options),
            }
            for loaded in [&mut self.light, &mut self.full] {
                if loaded.take_if(|loaded| loaded.is_empty()).is_some() {
                    log::info!("unloaded the eBPF programs");
                }
            }
        }
        drop((socket, received));
        for loaded in [self.light.take(), self.full.take()].into_iter().flatten() {
            loaded.end_all("ktaud was stopped");
        }
        let deadline = Instant::now() + SHUTDOWN_GRACE;
        while self.user_quotas.values().any(|it| connections(it) > 0) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn connect(&mut self, stream: UnixStream, orders: &UnboundedSender<Order>) {
        let Ok(peer) = service::peer(&stream) else { return };
        let &Options { max_sessions, max_trace_memory, max_profile_memory, .. } = self.options;
        self.user_quotas.retain(|_, quotas| connections(quotas) > 0);
        let quotas = (self.user_quotas.entry(peer.uid))
            .or_insert_with(|| Arc::new(MemoryQuotas::new(max_trace_memory, max_profile_memory)));
        let connection =
            Connection { stream, peer, quotas: Arc::clone(quotas), orders: orders.clone() };
        if connections(quotas) > max_sessions {
            // The stream does not block yet.
            return connection.refuse(&anyhow!(
                "you have used up your quota of {max_sessions} runs at once: wait for one to end, \
                 or ask the administrator to raise --max-sessions"
            ));
        }
        let thread = std::thread::Builder::new().name("ktaud-client".to_owned());
        if let Err(error) = thread.spawn(|| connection.serve()) {
            log::error!("cannot serve user {}: {error}. Raise ktaud's limit on tasks", peer.uid);
        }
    }

    fn obey(&mut self, order: Order) {
        // Those that do not have the session ignore it.
        let loaded = self.light.iter_mut().chain(&mut self.full);
        match order {
            Order::Begin(job, answer) => _ = answer.send(self.begin(*job)),
            Order::Snapshot(session) => loaded.for_each(|it| it.snapshot(session)),
            Order::End { session, has_exited } => {
                loaded.for_each(|it| it.finish(session, has_exited))
            }
        }
    }

    fn begin(&mut self, job: Job) -> Result<Admitted> {
        let light = GroupSet::only([Group::Sched]);
        let (place, groups) = match job.recording.groups() == light {
            true => (&mut self.light, light),
            false => (&mut self.full, GroupSet::ALL),
        };
        let loaded = match place {
            Some(loaded) => loaded,
            unloaded => unloaded.insert(Sessions::load(groups)?),
        };
        self.last_session += 1;
        loaded.begin(self.last_session, job, self.options)
    }
}

fn connections(quotas: &Arc<MemoryQuotas>) -> usize {
    Arc::strong_count(quotas) - 1
}

fn turn(loaded: Option<&mut Sessions>, options: &Options) {
    if let Some(loaded) = loaded {
        loaded.turn(options);
    }
}

async fn work_for(loaded: Option<&Sessions>) {
    match loaded {
        Some(loaded) => loaded.wait().await,
        None => std::future::pending().await,
    }
}
