//! The client's side of [`ktau_launch::service`].

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use ktau_launch::live::Window;
use ktau_launch::service::{Reply, Request, SNAPSHOT_REQUEST};
use rustix::net::SendFlags;

use super::collector::Collector;
use crate::output::complain;

/// A daemon that has been stopped holds a job up no longer than this, at its start and its end.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Connection {
    stream: UnixStream,
    pub door: u32,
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
        stream.set_read_timeout(Some(PATIENCE))?;
        // A daemon that refuses may not wait for the request.
        let _ = request.write(&stream);
        match Reply::read(&stream).context("ktaud does not answer")? {
            Reply::Accepted(door) => {
                stream.set_read_timeout(None)?;
                Ok(Self { stream, door })
            }
            Reply::Refused(reason) => Self::open(socket, &request.after_refusal(&reason)?),
            _ => bail!("ktaud answers out of turn"),
        }
    }
}

/// What is to be done with the next record. A later one includes those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    #[default]
    Live,
    Periodic,
    Requested,
    /// The command never ran, so there is nothing to write.
    Abandoned,
}

struct Line {
    stream: UnixStream,
    occasion: Mutex<Occasion>,
}

impl Line {
    fn occasion(&self) -> MutexGuard<'_, Occasion> {
        self.occasion.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(&self, occasion: Occasion) {
        let mut next = self.occasion();
        *next = occasion.max(*next);
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = rustix::net::send(&self.stream, SNAPSHOT_REQUEST, flags);
    }
}

/// Takes the daemon's records on a thread of its own.
pub struct Session {
    line: Arc<Line>,
    keeper: JoinHandle<Result<()>>,
}

impl Session {
    pub fn start(Connection { stream, .. }: Connection, collector: Collector) -> Result<Self> {
        let line = Arc::new(Line { stream, occasion: Mutex::default() });
        let (for_viewers, for_keeper) = (Arc::clone(&line), Arc::clone(&line));
        let owner = rustix::process::geteuid().as_raw();
        let window = Window::open(owner, move || for_viewers.ask(Occasion::Live))
            .context("cannot listen on a Unix socket for `ktau top`")?;
        let keep = move || keep(&for_keeper, collector, &window);
        Ok(Self { line, keeper: std::thread::Builder::new().spawn(keep)? })
    }

    /// Never waits.
    pub fn ask(&self, occasion: Occasion) {
        self.line.ask(occasion);
    }

    /// Has the daemon end the profile.
    pub fn stop(&self) {
        let _ = self.line.stream.shutdown(Shutdown::Write);
    }

    pub fn abandon(self) {
        *self.line.occasion() = Occasion::Abandoned;
        let _ = self.finish();
    }

    /// Waits until the profile is written. Losing the daemon is no failure of the command's.
    pub fn finish(self) -> Result<()> {
        self.stop();
        let deadline = Instant::now() + PATIENCE;
        while !self.keeper.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.line.stream.shutdown(Shutdown::Read);
        self.keeper.join().map_err(|_| anyhow!("the output thread failed"))?
    }
}

fn keep(line: &Line, mut collector: Collector, window: &Window) -> Result<()> {
    let shown = collector.destination.shown();
    let (mut has_written, mut last_failure) = (false, String::new());
    let cause = loop {
        let (mut profile, occasion) = match Reply::read(&line.stream) {
            Ok(Reply::Trace(block)) => {
                collector.append_to_trace(&block);
                continue;
            }
            Ok(Reply::Record(profile)) => (*profile, std::mem::take(&mut *line.occasion())),
            Ok(Reply::Dump(profile)) => (*profile, Occasion::Requested),
            Ok(Reply::Refused(reason)) => break reason,
            Ok(Reply::Accepted(_)) => break "it answers out of turn".to_owned(),
            Err(error) => break error.to_string(),
        };
        collector.complete(&mut profile);
        match occasion {
            Occasion::Abandoned => return Ok(()),
            _ if profile.run.finished => return collector.finish(&profile),
            Occasion::Live => {}
            Occasion::Periodic | Occasion::Requested => {
                let is_periodic = occasion == Occasion::Periodic;
                let written = collector.destination.write(&profile, is_periodic);
                let written = written.map_err(|error| error.to_string());
                has_written |= written.is_ok();
                match &written {
                    Ok(()) if is_periodic => {}
                    Ok(()) => complain(&format!("wrote a snapshot to {shown}")),
                    Err(failure) if is_periodic && *failure == last_failure => {}
                    Err(failure) => complain(&format!("{failure}. Profiling goes on")),
                }
                last_failure = written.err().unwrap_or_default();
            }
        }
        window.show(profile);
    };
    let left = if has_written {
        format!("{shown} holds the last snapshot")
    } else if collector.has_trace() {
        format!("{shown} holds the trace so far")
    } else {
        collector.destination.release();
        "no snapshot had been written".to_owned()
    };
    complain(&format!("lost ktaud ({cause}). The command is unharmed, and {left}"));
    Ok(())
}
