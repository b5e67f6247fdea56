//! One client's conversation, on threads that may wait for it as long as it likes.
//!
//! One reads its requests, one keeps its ledger, and one writes to it. The ledger never waits for
//! the client, since the tracer's entries would pile up meanwhile.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Builder;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_launch::service::{Reply, Request};
use tokio::sync::mpsc::UnboundedSender;

use super::admission::Candidate;
use super::sessions::{Admitted, Applicant};
use super::{Order, Ticket};
use crate::ledger::allowance::{Allowance, Allowances};
use crate::ledger::trace::Outlet;
use crate::ledger::{Entry, Ledger, Occasion, Snapshot};
use crate::user::User;

const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
/// However fast a client asks for snapshots, it waits this long between two,
const LEAST_REST: Duration = Duration::from_millis(20);
/// and this many times as long as the last one took.
const REST_PER_WORK: u32 = 4;

pub struct Guest {
    pub stream: UnixStream,
    pub peer: libc::ucred,
    /// Its user's.
    pub allowances: Arc<Allowances>,
    pub orders: UnboundedSender<Order>,
}

/// Ends the session when dropped, however the conversation went.
struct Session<'a> {
    id: Ticket,
    candidate: Candidate,
    orders: &'a UnboundedSender<Order>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let ended = self.candidate.has_ended().then(|| self.candidate.pid());
        let _ = self.orders.send(Order::End(self.id, ended));
    }
}

/// A reply on its way, with what holds back more of its kind until it has been written.
struct Parcel {
    reply: Reply,
    made: Instant,
    _held: Box<dyn Send>,
}

impl Parcel {
    fn new(reply: Reply, held: impl Send + 'static) -> Self {
        Self { reply, made: Instant::now(), _held: Box::new(held) }
    }
}

struct TraceOutlet {
    parcels: Sender<Parcel>,
    allowance: Allowance,
}

impl Outlet for TraceOutlet {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()> {
        let charge = self.allowance.charge(size_of::<Parcel>() + block.capacity());
        let sent = self.parcels.send(Parcel::new(Reply::Trace(block), charge));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Guest {
    pub fn attend(self) {
        // The tracer's raised priority is not for work that a client can cause at will.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
        if let Err(error) = self.converse() {
            let _ = Reply::Refused(format!("{error:#}")).write(&self.stream);
        }
    }

    fn converse(&self) -> Result<()> {
        let Self { stream, peer, allowances, orders } = self;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(REQUEST_PATIENCE))?;
        let request = Request::read(stream)?;
        stream.set_read_timeout(None)?;
        let candidate = Candidate::find(*peer, request.pid)?;

        let ((entries, received), (answer, answered)) = (mpsc::channel(), mpsc::channel());
        let (trace_limit, takes_dumps) = (request.trace_limit, request.takes_dumps());
        let applicant = Applicant {
            uid: peer.uid,
            request: Request { pid: candidate.pid(), ..request },
            allowances: Allowances::clone(allowances),
            entries,
        };
        let _ = orders.send(Order::Begin(applicant, answer));
        let (ticket, Admitted { door, mut ledger, .. }) =
            answered.recv().ok().context("ktaud is stopping: try again")??;
        std::thread::scope(|scope| {
            let session = Session { id: ticket, candidate, orders };
            session.candidate.check()?;
            let ((parcels, outbox), (receipt, receipts)) = (mpsc::channel(), mpsc::channel());
            let _ = parcels.send(Parcel::new(Reply::Accepted(door), ()));
            if let Some(limit) = trace_limit {
                let allowance = allowances.trace.clone();
                let outlet = TraceOutlet { parcels: parcels.clone(), allowance: allowance.clone() };
                ledger.trace_to(outlet, limit, allowance);
            }
            Builder::new().name("ktaud-ledger".to_owned()).spawn_scoped(scope, move || {
                if User::with_ids(peer.uid, peer.gid).act_as().is_ok() {
                    keep(ledger, &received, &parcels, takes_dumps);
                }
            })?;
            Builder::new().name("ktaud-courier".to_owned()).spawn_scoped(scope, move || {
                let _ = deliver(outbox, stream, &receipt);
                // Wakes the conversation if it was the daemon that ended the session.
                let _ = stream.shutdown(Shutdown::Read);
            })?;
            order_snapshots(stream, &session, &receipts);
            Ok(())
        })
    }
}

/// Orders one at a time, so that a client that does not read them holds only one.
fn order_snapshots(mut stream: &UnixStream, session: &Session, receipts: &Receiver<Instant>) {
    let mut rest_until = Instant::now();
    while stream.read(&mut [0; 4096]).is_ok_and(|requests| requests > 0) {
        std::thread::sleep(rest_until.saturating_duration_since(Instant::now()));
        let asked = Instant::now();
        let _ = session.orders.send(Order::Snapshot(session.id));
        let Ok(made) = receipts.recv() else { break };
        rest_until = made + (made.duration_since(asked) * REST_PER_WORK).max(LEAST_REST);
    }
}

fn keep(
    mut ledger: Ledger,
    entries: &Receiver<Entry>,
    parcels: &Sender<Parcel>,
    takes_dumps: bool,
) {
    while let Some(entry) = ledger.next_entry(entries) {
        // While this is held, the tracer grants the program no dump.
        let unread = match &entry {
            Entry::Snapshot(Snapshot { occasion: Occasion::Requested, .. }) if !takes_dumps => {
                continue;
            }
            Entry::Snapshot(snapshot) => Some(Arc::clone(&snapshot.unread)),
            _ => None,
        };
        if let Some((occasion, profile)) = ledger.enter(entry) {
            let reply = if occasion == Occasion::Requested { Reply::Dump } else { Reply::Record };
            // The last profile outlives the ledger for as long as the client does not take it.
            let charge = (occasion == Occasion::Final).then(|| ledger.take_charge());
            let _ = parcels.send(Parcel::new(reply(Box::new(profile)), (unread, charge)));
        }
    }
}

/// Gives a receipt for each record, which says when it had been made.
fn deliver(
    outbox: Receiver<Parcel>,
    stream: &UnixStream,
    receipts: &Sender<Instant>,
) -> io::Result<()> {
    for parcel in outbox {
        parcel.reply.write(stream)?;
        if let Reply::Record(_) = parcel.reply {
            let _ = receipts.send(parcel.made);
        }
    }
    Ok(())
}
