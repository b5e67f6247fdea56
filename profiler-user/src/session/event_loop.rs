//! Waits until the tracker has work, and has it done.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::io::unix::AsyncFd;

use super::profiler::Profiler;
use crate::tracker::Tracker;

/// Most events wake nobody, to spare the profiled thread an interrupt. They wait this long at
/// most.
const TICK: Duration = Duration::from_millis(200);
/// A turn that takes longer than this is worth a line in the log.
const SLOW_TURN: Duration = Duration::from_millis(10);

pub struct EventLoop {
    wakeups: Vec<AsyncFd<OwnedFd>>,
    next_tick: Instant,
}

impl EventLoop {
    pub fn new(profiler: &Profiler) -> Result<Self> {
        let wakeups = profiler.wakeup_fds()?.into_iter().map(watch).collect::<Result<_, _>>()?;
        Ok(Self { wakeups, next_tick: Instant::now() })
    }

    /// Returns when it is time for [`EventLoop::turn`]. It may be cancelled at any point.
    pub async fn wait(&self, tracker: &Tracker) {
        let due = tracker.next_due().map_or(self.next_tick, |due| due.min(self.next_tick));
        if due <= Instant::now() {
            return tokio::task::yield_now().await;
        }
        let woken = poll_fn(|context| {
            for wakeup in &self.wakeups {
                if let Poll::Ready(Ok(mut ready)) = wakeup.poll_read_ready(context) {
                    ready.clear_ready();
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        });
        let _ = tokio::time::timeout_at(due.into(), woken).await;
    }

    pub fn turn(&mut self, tracker: &mut Tracker) {
        let started = Instant::now();
        tracker.work();
        if started.elapsed() > SLOW_TURN {
            log::debug!("a turn of the event loop took {} ms", started.elapsed().as_millis());
        }
        self.next_tick = Instant::now() + TICK;
    }
}

pub fn watch(descriptor: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as the result.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, tokio::io::Interest::READABLE) }?)
}
