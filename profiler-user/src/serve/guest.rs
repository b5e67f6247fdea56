//! One client's conversation, on a thread that may wait for it as long as it likes.

use std::io::Read;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_core::profile::Profile;
use ktau_launch::service::{Reply, Request};
use tokio::sync::mpsc::UnboundedSender;

use super::admission::Candidate;
use super::{Admitted, Applicant, Order, Ticket};
use crate::ledger::{Entry, Ledger, Occasion};
use crate::user::User;

const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
/// However fast a client asks for snapshots, it waits this long between two,
const LEAST_REST: Duration = Duration::from_millis(20);
/// and this many times as long as the last one took.
const REST_PER_WORK: u32 = 4;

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

pub fn attend(stream: &UnixStream, peer: libc::ucred, orders: &UnboundedSender<Order>) {
    // The tracer's raised priority is not for work that a client can cause at will.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
    if let Err(error) = converse(stream, peer, orders) {
        let _ = Reply::Refused(format!("{error:#}")).write(stream);
    }
}

fn converse(stream: &UnixStream, peer: libc::ucred, orders: &UnboundedSender<Order>) -> Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(REQUEST_PATIENCE))?;
    let request = Request::read(stream)?;
    stream.set_read_timeout(None)?;
    let candidate = Candidate::find(peer, request.pid)?;

    let ((entries, received), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    let request = Request { pid: candidate.pid(), ..request };
    let _ = orders.send(Order::Begin(Applicant { uid: peer.uid, request, entries }, answer));
    let Admitted { ticket, door, ledger } =
        answered.recv().ok().context("ktaud is stopping: try again")??;
    std::thread::scope(|scope| {
        let session = Session { id: ticket, candidate, orders };
        session.candidate.check()?;
        let (sender, profiles) = mpsc::channel();
        std::thread::Builder::new().name("ktaud-ledger".to_owned()).spawn_scoped(
            scope,
            move || {
                if User::with_ids(peer.uid, peer.gid).act_as().is_ok() {
                    keep(ledger, &received, &sender);
                }
                // Wakes the conversation if it was the daemon that ended the session.
                let _ = stream.shutdown(Shutdown::Read);
            },
        )?;
        Reply::Accepted(door).write(stream)?;
        send_snapshots(stream, &session, &profiles)?;
        drop(session);
        profiles.iter().try_for_each(|last| Ok(Reply::Record(Box::new(last)).write(stream)?))
    })
}

/// Makes one at a time, so that a client that does not read them holds only one.
fn send_snapshots(
    mut stream: &UnixStream,
    session: &Session,
    profiles: &Receiver<Profile>,
) -> Result<()> {
    let mut rest_until = Instant::now();
    while stream.read(&mut [0; 4096]).is_ok_and(|requests| requests > 0) {
        std::thread::sleep(rest_until.saturating_duration_since(Instant::now()));
        let asked = Instant::now();
        let _ = session.orders.send(Order::Snapshot(session.id));
        let Ok(profile) = profiles.recv() else { break };
        rest_until = Instant::now() + (asked.elapsed() * REST_PER_WORK).max(LEAST_REST);
        Reply::Record(Box::new(profile)).write(stream)?;
    }
    Ok(())
}

fn keep(mut ledger: Ledger, entries: &Receiver<Entry>, profiles: &Sender<Profile>) {
    // The client takes one profile for each request of its own, so a program's would pile up.
    let is_asked_for =
        |entry: &Entry| !matches!(entry, Entry::Snapshot(it) if it.occasion == Occasion::Requested);
    for (_, profile) in entries.iter().filter(is_asked_for).filter_map(|entry| ledger.enter(entry))
    {
        let _ = profiles.send(profile);
    }
}
