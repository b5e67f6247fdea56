//! The thread that keeps a session's ledger and writes its output directory, as the user.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use ktau_core::output::{self, Existing};
use ktau_core::profile::{Profile, Run};
use ktau_core::tau::TauOptions;
use ktau_core::trace;
use ktau_launch::live::Window;
use ktau_launch::options::PERIODIC_TAU_THREADS;
use tokio::sync::Notify;

use crate::ledger::{Entry, Ledger, Occasion};
use crate::say;
use crate::user::User;

/// Periodic snapshots take at most one part in this many of a core.
const REST_PER_WORK: u32 = 20;

#[derive(Clone)]
pub struct Destination {
    pub directory: PathBuf,
    pub run_id: String,
    pub tau: TauOptions,
    pub user: Option<User>,
}

pub struct Writer {
    pub entries: Sender<Entry>,
    /// Set while a periodic snapshot would only queue up behind the last one.
    busy: Arc<AtomicBool>,
    viewer: Arc<Notify>,
    thread: JoinHandle<Result<Profile>>,
}

impl Destination {
    pub fn prepare(&self, existing: Existing) -> Result<()> {
        self.as_user(|| Ok(output::prepare(&self.directory, &self.run_id, existing)?))
    }

    /// For a run that never began.
    pub fn release(&self) {
        let _ = self.as_user(|| {
            let ours = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.contains(&format!("-{}-", std::process::id()))
            };
            let traces = output::paths_of_run(&self.directory, &self.run_id, trace::SUFFIX);
            traces
                .into_iter()
                .flatten()
                .filter(ours)
                .for_each(|path| _ = std::fs::remove_file(path));
            output::release(&self.directory, &self.run_id);
            Ok(())
        });
    }

    pub fn create_trace(&self, run: &Run) -> Result<File> {
        let name = collector_name(run) + trace::SUFFIX;
        let path = output::own_path(&self.directory, &self.run_id, &name);
        self.as_user(|| Ok(File::create_new(&path)?)).with_context(|| {
            format!("cannot create {}; choose a writable place with -o", path.display())
        })
    }

    /// Runs `work` on a thread with the user's credentials.
    pub fn as_user<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| scope.spawn(|| self.act_as_user().and_then(|()| work())).join())
            .map_err(|_| anyhow!("the output thread failed"))?
    }

    fn act_as_user(&self) -> Result<()> {
        self.user
            .as_ref()
            .map_or(Ok(()), User::act_as)
            .context("cannot act as the user who ran sudo")
    }

    fn write(&self, profile: &Profile, occasion: Occasion) -> Result<()> {
        output::write_record(&self.directory, &collector_name(&profile.run), profile)?;
        if occasion != Occasion::Periodic || profile.threads.len() <= PERIODIC_TAU_THREADS {
            output::write_tau(&self.directory, profile, &self.tau)?;
        }
        Ok(())
    }
}

fn collector_name(run: &Run) -> String {
    format!("{}-{}-{}", run.host, std::process::id(), run.started_unix_ns)
}

impl Writer {
    pub fn start(ledger: Ledger, destination: Destination) -> Result<Self> {
        let (entries, received) = mpsc::channel();
        let busy = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&busy);
        let viewer = Arc::new(Notify::new());
        let (bell, owner) = (Arc::clone(&viewer), destination.user.as_ref().map(|user| user.uid));
        let owner = owner.unwrap_or(rustix::process::geteuid().as_raw());
        let window = Window::open(owner, move || bell.notify_one())
            .context("cannot listen on a Unix socket for `ktau top`")?;
        let thread = std::thread::Builder::new().name("ktaud-ledger".to_owned());
        let thread = thread.spawn(move || keep(ledger, &received, &destination, &flag, &window))?;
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
    destination: &Destination,
    busy: &AtomicBool,
    window: &Window,
) -> Result<Profile> {
    // The tracer's raised priority is for waiting clients. This work can wait for the program.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
    destination.act_as_user()?;
    let (mut rest_until, mut last_failure) = (Instant::now(), String::new());
    loop {
        let entry = match entries.recv_timeout(ledger.poll_trace()) {
            Ok(entry) => entry,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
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
            let written = destination.write(&profile, occasion);
            rest_until = Instant::now() + started.elapsed() * REST_PER_WORK;
            match (occasion, written) {
                (Occasion::Final, written) => return written.map(|()| profile),
                (Occasion::Requested, Ok(())) => {
                    say!("wrote a snapshot to {}", destination.directory.display())
                }
                (Occasion::Periodic | Occasion::Live, Ok(())) => last_failure.clear(),
                (_, Err(error)) if is_periodic && error.to_string() == last_failure => {}
                (_, Err(error)) => {
                    say!("{error:#}. The last snapshot stays as it was, and profiling goes on");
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
