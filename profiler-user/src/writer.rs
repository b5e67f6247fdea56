//! The thread that keeps a session's ledger and writes its output directory, as the user.

use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use ktau_core::profile::Profile;
use ktau_launch::destination::Destination;
use ktau_launch::live::Window;
use tokio::sync::Notify;

use crate::ledger::{Entry, Ledger, Occasion};
use crate::say;
use crate::user::User;

/// Periodic snapshots take at most one part in this many of a core.
const REST_PER_WORK: u32 = 20;

/// A destination, and the user who is to own what is written there.
#[derive(Clone)]
pub struct Output {
    pub destination: Destination,
    pub user: Option<User>,
}

pub struct Writer {
    pub entries: Sender<Entry>,
    /// Set while a periodic snapshot would only queue up behind the last one.
    busy: Arc<AtomicBool>,
    viewer: Arc<Notify>,
    thread: JoinHandle<Result<Profile>>,
}

impl Output {
    pub fn prepare(&self) -> Result<()> {
        self.as_user(|| Ok(self.destination.prepare()?))
    }

    /// For a run that never began.
    pub fn release(&self) {
        let _ = self.as_user(|| {
            self.destination.release();
            Ok(())
        });
    }

    pub fn create_trace(&self) -> Result<BufWriter<File>> {
        let file = self.as_user(|| self.destination.create_trace())?;
        Ok(BufWriter::with_capacity(256 << 10, file))
    }

    /// Runs `work` on a thread with the user's credentials.
    fn as_user<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| scope.spawn(|| self.act_as_user().and_then(|()| work())).join())
            .map_err(|_| anyhow!("the output thread failed"))?
    }

    fn act_as_user(&self) -> Result<()> {
        self.user
            .as_ref()
            .map_or(Ok(()), User::act_as)
            .context("cannot act as the user who ran sudo")
    }
}

impl Writer {
    pub fn start(ledger: Ledger, output: Output) -> Result<Self> {
        let (entries, received) = mpsc::channel();
        let busy = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&busy);
        let viewer = Arc::new(Notify::new());
        let (bell, owner) = (Arc::clone(&viewer), output.user.as_ref().map(|user| user.uid));
        let owner = owner.unwrap_or(rustix::process::geteuid().as_raw());
        let window = Window::open(owner, move || bell.notify_one())
            .context("cannot listen on a Unix socket for `ktau top`")?;
        let thread = std::thread::Builder::new().name("ktaud-ledger".to_owned());
        let thread = thread.spawn(move || keep(ledger, &received, &output, &flag, &window))?;
        Ok(Self { entries, busy, viewer, thread })
    }

    /// Returns when `ktau top` wants a snapshot.
    pub async fn watched(&self) {
        self.viewer.notified().await;
    }

    /// True if a periodic snapshot may be sent now, which the caller must then do.
    pub fn claim_periodic(&self) -> bool {
        !self.busy.swap(true, Ordering::Relaxed)
    }

    /// Waits until the final snapshot is written.
    pub fn finish(self) -> Result<Profile> {
        drop(self.entries);
        self.thread.join().map_err(|_| anyhow!("the output thread failed"))?
    }
}

fn keep(
    mut ledger: Ledger,
    entries: &Receiver<Entry>,
    output: &Output,
    busy: &AtomicBool,
    window: &Window,
) -> Result<Profile> {
    // The tracer's raised priority is for waiting clients. This work can wait for the program.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
    output.act_as_user()?;
    let (mut rest_until, mut last_failure) = (Instant::now(), String::new());
    while let Some(entry) = ledger.next_entry(entries) {
        let is_periodic =
            matches!(&entry, Entry::Snapshot(snapshot) if snapshot.occasion == Occasion::Periodic);
        let started = Instant::now();
        if !(is_periodic && started < rest_until)
            && let Some((occasion, profile)) = ledger.enter(entry)
        {
            if occasion == Occasion::Live {
                window.show(profile);
                continue;
            }
            let written = output.destination.write(&profile, is_periodic);
            rest_until = Instant::now() + started.elapsed() * REST_PER_WORK;
            match (occasion, written) {
                (Occasion::Final, written) => return Ok(written.map(|()| profile)?),
                (Occasion::Requested, Ok(())) => {
                    say!("wrote a snapshot to {}", output.destination.shown())
                }
                (Occasion::Periodic | Occasion::Live, Ok(())) => last_failure.clear(),
                (_, Err(error)) if is_periodic && error.to_string() == last_failure => {}
                (_, Err(error)) => {
                    say!("{error}. The last snapshot stays as it was, and profiling goes on");
                    last_failure = error.to_string();
                }
            }
        }
        if is_periodic {
            busy.store(false, Ordering::Relaxed);
        }
    }
    Err(anyhow!("the run ended without a profile"))
}
