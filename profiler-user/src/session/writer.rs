//! The thread that runs a session's aggregator and writes its output directory, as the user.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use ktau_core::GroupSet;
use ktau_core::model::profile::Profile;
use ktau_history::capture::Captures;
use ktau_history::{Retention, Store};
use ktau_launch::destination::Destination;
use ktau_launch::history::History;
use ktau_launch::publisher::Publisher;
use ktau_launch::schedule::Pace;
use ktau_launch::trace_file::TraceFile;
use tokio::sync::Notify;

use super::assemble::Profiles;
use crate::aggregate::trace::Outlet;
use crate::log;
use crate::os::resources;
use crate::os::user::User;

/// A destination, and the user who is to own what is written there.
#[derive(Clone)]
pub struct Output {
    pub destination: Destination,
    pub user: Option<User>,
}

pub struct Writer {
    pub pace: Pace,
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

    pub fn create_trace(&self) -> Result<TraceFile> {
        self.as_user(|| self.destination.create_trace())
    }

    pub fn open_history(&self, groups: GroupSet, retention: Retention) -> Result<Store> {
        let Destination { directory, run_id, host, .. } = &self.destination;
        self.as_user(|| Ok(Store::open(directory, run_id, host, groups, retention)?))
    }

    pub fn open_captures(&self, most: usize) -> Result<Captures> {
        let Destination { directory, run_id, host, .. } = &self.destination;
        self.as_user(|| Ok(Captures::open(directory, run_id, host, most)?))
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
    pub fn start(
        mut profiles: Profiles,
        output: Output,
        trace: Option<TraceFile>,
        history: Option<Store>,
    ) -> Result<Self> {
        let viewer = Arc::new(Notify::new());
        let owner = output.user.as_ref().map_or(rustix::process::geteuid().as_raw(), |it| it.uid);
        let for_viewers = Arc::clone(&viewer);
        let ask = move || for_viewers.notify_one();
        let mut publisher =
            Publisher::new(output.destination.clone(), trace.clone(), owner, ask, log::say_line)?;
        publisher.history = history.map(History::new);
        let pace = publisher.pace.clone();
        if let Some(trace) = trace {
            profiles.trace_to(trace);
        }
        let write = move || {
            resources::lower_this_threads_priority();
            output.act_as_user()?;
            let snapshots = std::iter::from_fn(|| Some(profiles.next_snapshot()?.0));
            publisher.publish_all(snapshots)?.context("the run ended without a profile")
        };
        let thread = std::thread::Builder::new().name("ktaud-aggregate".to_owned()).spawn(write)?;
        Ok(Self { pace, viewer, thread })
    }

    /// Returns when `ktau top` wants a snapshot.
    pub async fn watched(&self) {
        self.viewer.notified().await;
    }

    /// Waits until the final snapshot is written.
    pub fn finish(self) -> Result<Profile> {
        self.thread.join().map_err(|_| anyhow!("the output thread failed"))?
    }
}

impl Outlet for TraceFile {
    fn put(&mut self, block: Vec<u8>) -> io::Result<()> {
        self.append(&block)
    }

    fn flush(&mut self) -> io::Result<()> {
        TraceFile::flush(self)
    }
}
