//! Waits for whatever the tracer must answer, and answers it.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::io::unix::AsyncFd;

use crate::tracer::Tracer;

/// Most notices wake nobody, to spare the profiled thread an interrupt. They wait this long at most.
const TICK: Duration = Duration::from_millis(200);

pub struct Attendant {
    notices: AsyncFd<OwnedFd>,
    stream: AsyncFd<OwnedFd>,
    door: AsyncFd<OwnedFd>,
    due: Instant,
}

impl Attendant {
    pub fn new(tracer: &Tracer) -> Result<Self> {
        let [notices, stream] = tracer.kernel.doorbells()?;
        Ok(Self {
            notices: watch(notices)?,
            stream: watch(stream)?,
            door: watch(tracer.doorbell()?)?,
            due: Instant::now(),
        })
    }

    /// Returns when [`Attendant::attend`] has work. It may be cancelled at any point.
    pub async fn wait(&self) {
        tokio::select! {
            () = rung(&self.notices) => {}
            () = rung(&self.stream) => {}
            () = rung(&self.door) => {}
            () = tokio::time::sleep_until(self.due.into()), if self.due > Instant::now() => {}
            () = tokio::task::yield_now(), if self.due <= Instant::now() => {}
        }
    }

    pub fn attend(&mut self, tracer: &mut Tracer) {
        tracer.pump();
        let more_callers = tracer.answer_door();
        tracer.grant_dumps();
        let inspection = tracer.inspect_due();
        let tick = Instant::now()
            + if more_callers || tracer.has_backlog() { Duration::ZERO } else { TICK };
        self.due = inspection.map_or(tick, |inspection| inspection.min(tick));
    }
}

pub fn watch(descriptor: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as the result.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, tokio::io::Interest::READABLE) }?)
}

async fn rung(bell: &AsyncFd<OwnedFd>) {
    if let Ok(mut ready) = bell.readable().await {
        ready.clear_ready();
    }
}

/// Lets the daemon answer a waiting thread at once, and hold a descriptor for each of thousands.
pub fn take_liberties() {
    use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};
    let _ = setpriority_process(None, -20);
    let maximum = getrlimit(Resource::Nofile).maximum;
    let wanted = Some(maximum.unwrap_or(0).max(1 << 17));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum: wanted })
        .or_else(|_| setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }));
}
