//! The client's side of [`ktau_launch::service`].

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ktau_launch::publisher::{Occasion, Publication, Publisher};
use ktau_launch::schedule::Pace;
use ktau_launch::service::{Reply, Request, SNAPSHOT_REQUEST};
use rustix::net::SendFlags;

use super::collector::Collector;
use crate::output::complain;

/// A daemon that has been stopped holds a job up no longer than this, at its start and its end.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Connection {
    stream: UnixStream,
    pub discovery: u32,
}

impl Connection {
    pub fn open(socket: &Path, request: &Request) -> Result<Self> {
        let stream = UnixStream::connect(socket).map_err(|error| {
            anyhow!(
                "no daemon at {}: {error}. For the kernel's part, ask the administrator to start \
                 `ktaud serve`",
                socket.display()
            )
        })?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        // A daemon that refuses may not wait for the request.
        let _ = request.write(&stream);
        match Reply::read(&stream).context("ktaud does not answer")? {
            Reply::Accepted(discovery) => {
                stream.set_read_timeout(None)?;
                Ok(Self { stream, discovery })
            }
            Reply::Refused(reason) => Self::open(socket, &request.after_refusal(&reason)?),
            _ => bail!("ktaud answers out of turn"),
        }
    }
}

/// What the threads of a session share.
struct Link {
    stream: UnixStream,
    /// What is to be done with the next record.
    occasion: Mutex<Occasion>,
    /// The command never ran, so there is nothing to write.
    is_abandoned: AtomicBool,
}

impl Link {
    fn occasion(&self) -> MutexGuard<'_, Occasion> {
        self.occasion.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(&self, occasion: Occasion) {
        let mut next = self.occasion();
        *next = occasion.max(*next);
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = rustix::net::send(&self.stream, SNAPSHOT_REQUEST, flags);
    }

    /// Waits for the next profile, and writes the trace meanwhile.
    fn receive(&self, collector: &Collector) -> Result<Publication> {
        let (mut profile, occasion) = loop {
            match Reply::read(&self.stream)? {
                Reply::Trace(block) => collector.append_to_trace(&block),
                Reply::Record(profile) if profile.run.finished => break (profile, Occasion::Final),
                Reply::Record(profile) => break (profile, std::mem::take(&mut *self.occasion())),
                Reply::Dump(profile) => break (profile, Occasion::Requested),
                Reply::Refused(reason) => bail!(reason),
                Reply::Accepted(_) => bail!("it answers out of turn"),
            }
        };
        ensure!(!self.is_abandoned.load(Ordering::Relaxed), "the command never ran");
        collector.complete(&mut profile);
        Ok(Publication { occasion, profile: *profile, work: Duration::ZERO })
    }
}

/// Takes the daemon's records on a thread of its own.
pub struct Session {
    link: Arc<Link>,
    pub pace: Pace,
    writer: JoinHandle<Result<()>>,
}

impl Session {
    pub fn start(Connection { stream, .. }: Connection, collector: Collector) -> Result<Self> {
        let link =
            Arc::new(Link { stream, occasion: Mutex::default(), is_abandoned: false.into() });
        let (for_viewers, for_writer) = (Arc::clone(&link), Arc::clone(&link));
        let publisher = Publisher::new(
            collector.destination.clone(),
            collector.trace.clone(),
            rustix::process::geteuid().as_raw(),
            move || for_viewers.ask(Occasion::Live),
            complain,
        )?;
        let pace = publisher.pace.clone();
        let write = move || write(&for_writer, &collector, publisher);
        Ok(Self { link, pace, writer: std::thread::Builder::new().spawn(write)? })
    }

    /// Never waits.
    pub fn ask(&self, occasion: Occasion) {
        self.link.ask(occasion);
    }

    /// Has the daemon end the profile.
    pub fn stop(&self) {
        let _ = self.link.stream.shutdown(Shutdown::Write);
    }

    pub fn abandon(self) {
        self.link.is_abandoned.store(true, Ordering::Relaxed);
        let _ = self.finish();
    }

    /// Waits until the profile is written. Losing the daemon is no failure of the command's.
    pub fn finish(self) -> Result<()> {
        self.stop();
        let deadline = Instant::now() + TIMEOUT;
        while !self.writer.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.link.stream.shutdown(Shutdown::Read);
        self.writer.join().map_err(|_| anyhow!("the output thread failed"))?
    }
}

fn write(link: &Link, collector: &Collector, mut publisher: Publisher) -> Result<()> {
    let mut cause = String::new();
    let receive = || link.receive(collector).map_err(|error| cause = error.to_string()).ok();
    if let Some(profile) = publisher.publish_all(std::iter::from_fn(receive))? {
        collector.summarise(Some(&profile));
    } else if !link.is_abandoned.load(Ordering::Relaxed) {
        let shown = collector.destination.shown();
        let left = if publisher.has_written {
            format!("{shown} holds the last snapshot")
        } else if collector.trace.is_some() {
            format!("{shown} holds the trace so far")
        } else {
            collector.destination.release();
            "no snapshot had been written".to_owned()
        };
        complain(&format!("lost ktaud ({cause}). The command is unharmed, and {left}"));
    }
    Ok(())
}
