//! One client's connection, on threads that may wait for it as long as it likes.
//!
//! One reads its requests, one runs its aggregator, and one writes to it. The aggregator never
//! waits for the client, since the tracker's entries would pile up meanwhile.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Builder;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_launch::publisher::Publication;
use ktau_launch::service::{Reply, Request};
use tokio::sync::mpsc::UnboundedSender;

use super::admission::Candidate;
use super::order::{Admitted, Job, Order, SessionNumber};
use crate::aggregate::trace::Outlet;
use crate::model::Occasion;
use crate::model::quota::{MemoryQuota, MemoryQuotas};
use crate::os::resources;
use crate::os::user::User;
use crate::session::Profiles;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// However fast a client asks for snapshots, it waits this long between two,
const LEAST_REST: Duration = Duration::from_millis(20);
/// and this many times as long as the last one took.
const REST_PER_WORK: u32 = 4;

pub struct Connection {
    pub stream: UnixStream,
    pub peer: libc::ucred,
    /// Its user's.
    pub quotas: Arc<MemoryQuotas>,
    pub orders: UnboundedSender<Order>,
}

/// Ends the session when dropped, however the connection ends.
struct SessionGuard<'a> {
    session: SessionNumber,
    candidate: Candidate,
    orders: &'a UnboundedSender<Order>,
}

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        let has_exited = self.candidate.has_ended();
        let _ = self.orders.send(Order::End { session: self.session, has_exited });
    }
}

/// A reply on its way, with what holds back more of its kind until it has been written.
struct QueuedReply {
    reply: Reply,
    made: Instant,
    _held: Box<dyn Send>,
}

impl QueuedReply {
    fn new(reply: Reply, held: impl Send + 'static) -> Self {
        Self { reply, made: Instant::now(), _held: Box::new(held) }
    }
}

struct TraceOutlet {
    replies: Sender<QueuedReply>,
    quota: MemoryQuota,
}

impl Outlet for TraceOutlet {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()> {
        let charge = self.quota.charge(size_of::<QueuedReply>() + block.capacity());
        let sent = self.replies.send(QueuedReply::new(Reply::Trace(block), charge));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Connection {
    pub fn serve(self) {
        resources::lower_this_threads_priority();
        if let Err(error) = self.run_session() {
            self.refuse(&error);
        }
    }

    pub fn refuse(&self, error: &anyhow::Error) {
        log::info!("refused user {}: {error:#}", self.peer.uid);
        let _ = Reply::Refused(format!("{error:#}")).write(&self.stream);
    }

    fn run_session(&self) -> Result<()> {
        let Self { stream, peer, quotas, orders } = self;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let request = Request::read(stream)?;
        stream.set_read_timeout(None)?;
        let candidate = Candidate::find(*peer, request.pid)?;

        let takes_dumps = request.takes_dumps();
        let job = Job {
            uid: peer.uid,
            gid: peer.gid,
            pid: candidate.pid(),
            recording: request.recording,
            quotas: MemoryQuotas::clone(quotas),
        };
        let (answer, answered) = mpsc::channel();
        let _ = orders.send(Order::Begin(Box::new(job), answer));
        let Admitted { session, discovery, mut profiles } =
            answered.recv().ok().context("ktaud is stopping: try again")??;
        std::thread::scope(|scope| {
            let guard = SessionGuard { session, candidate, orders };
            guard.candidate.check()?;
            let ((replies, queue), (receipt, receipts)) = (mpsc::channel(), mpsc::channel());
            let _ = replies.send(QueuedReply::new(Reply::Accepted(discovery), ()));
            profiles
                .trace_to(TraceOutlet { replies: replies.clone(), quota: quotas.trace.clone() });
            Builder::new().name("ktaud-aggregate".to_owned()).spawn_scoped(scope, move || {
                match User::with_ids(peer.uid, peer.gid).act_as() {
                    Ok(()) => aggregate(profiles, &replies, takes_dumps),
                    Err(error) => log::error!("cannot act as user {}: {error}", peer.uid),
                }
            })?;
            Builder::new().name("ktaud-reply".to_owned()).spawn_scoped(scope, move || {
                let _ = write_replies(queue, stream, &receipt);
                // Wakes the reading thread if it was the daemon that ended the session.
                let _ = stream.shutdown(Shutdown::Read);
            })?;
            order_snapshots(stream, &guard, &receipts);
            Ok(())
        })
    }
}

/// Orders one at a time, so that a client that does not read them holds only one.
fn order_snapshots(mut stream: &UnixStream, guard: &SessionGuard, receipts: &Receiver<Instant>) {
    let mut rest_until = Instant::now();
    while stream.read(&mut [0; 4096]).is_ok_and(|requests| requests > 0) {
        std::thread::sleep(rest_until.saturating_duration_since(Instant::now()));
        let asked = Instant::now();
        let _ = guard.orders.send(Order::Snapshot(guard.session));
        let Ok(made) = receipts.recv() else { break };
        rest_until = made + (made.duration_since(asked) * REST_PER_WORK).max(LEAST_REST);
    }
}

fn aggregate(mut profiles: Profiles, replies: &Sender<QueuedReply>, takes_dumps: bool) {
    while let Some((Publication { occasion, profile, .. }, unread)) = profiles.next_snapshot() {
        let reply = match occasion {
            Occasion::Requested if !takes_dumps => continue,
            Occasion::Requested => Reply::Dump(Box::new(profile)),
            _ => Reply::Record(Box::new(profile)),
        };
        // The last profile outlives the aggregator for as long as the client does not take it.
        let charge = (occasion == Occasion::Final).then(|| profiles.take_charge());
        let _ = replies.send(QueuedReply::new(reply, (unread, charge)));
    }
}

/// Gives a receipt for each record, which says when it had been made.
fn write_replies(
    queue: Receiver<QueuedReply>,
    stream: &UnixStream,
    receipts: &Sender<Instant>,
) -> io::Result<()> {
    for queued in queue {
        queued.reply.write(stream)?;
        if let Reply::Record(_) = queued.reply {
            let _ = receipts.send(queued.made);
        }
    }
    Ok(())
}
