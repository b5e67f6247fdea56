//! Regions that are suspended and resumed, perhaps on another thread.

use std::pin::Pin;
use std::task::{Context, Poll};

use ktau_core::engine::notes::{Note, Topic, figure};
use ktau_core::engine::site::flag;
use ktau_core::engine::{self, Stop};

use crate::recorder::Recorder;
use crate::{Site, tags};

/// One call of a region that runs in several stretches, as a future or a span does. Its cost is
/// that of the stretches alone. They are counted as polls, and the time between them as suspended.
///
/// ```
/// static SITE: ktau::Site = ktau::Site::new("request", file!(), line!());
/// let mut request = ktau::Activity::new(&SITE);
/// for _stretch in 0..3 {
///     request.resume();
///     request.suspend();
/// }
/// ```
#[derive(Debug)]
pub struct Activity {
    site: &'static Site,
    /// Whether a single stretch counts as a poll too.
    is_async: bool,
    /// How many stretches have been recorded, and how many of them are running.
    stretches: u64,
    running: u32,
    suspended_at_ns: u64,
}

impl Activity {
    /// A call that has yet to begin.
    pub fn new(site: &'static Site) -> Self {
        Self { site, is_async: false, stretches: 0, running: 0, suspended_at_ns: 0 }
    }

    /// Begins a stretch on this thread.
    #[inline]
    pub fn resume(&mut self) {
        tags::if_awake(|recorder| self.enter(recorder));
    }

    /// Ends the stretch that this thread began.
    #[inline]
    pub fn suspend(&mut self) {
        if self.running > 0 {
            self.running -= 1;
            tags::if_awake(|recorder| {
                self.suspended_at_ns = recorder.monotonic_ns();
                recorder.leave_slowly(match self.stretches {
                    1 => Stop::Key(self.site.0.key),
                    _ if self.is_async => Stop::Key(self.site.0.resumed().key),
                    // Where stretches overlap, this may be the first or a later one.
                    _ => match recorder.engine.innermost_region() {
                        Some((open, _)) if open.key == self.site.0.resumed().key => {
                            Stop::Key(open.key)
                        }
                        _ => Stop::Name(self.site.0.name),
                    },
                });
            });
        }
    }

    fn enter(&mut self, recorder: &mut Recorder) {
        let Site(first, labels) = *self.site;
        let site = match self.stretches {
            0 if self.is_async => engine::Site { flags: first.flags | flag::ASYNC, ..first },
            0 => first,
            _ => first.resumed(),
        };
        let now_ns = recorder.monotonic_ns();
        recorder.enter_slowly(&site, None);
        if self.stretches > 0
            && !recorder.engine.is_in_skipped_call()
            && let Some(note) = recorder.note(&Note::about(Topic::Figures, site.key))
        {
            let values = recorder.engine.note_values(note);
            values[figure::POLLS] += u64::from(self.stretches == 1 && !self.is_async);
            if self.running == 0 && self.suspended_at_ns != 0 {
                values[figure::SUSPENDED_NS] += now_ns.saturating_sub(self.suspended_at_ns);
            }
        }
        labels.iter().for_each(|label| recorder.label(label.as_bytes()));
        self.stretches += 1;
        self.running += 1;
    }
}

/// A future whose polls are a region. [`Site::wrap`] and [`profile`](crate::profile) make one.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Profiled<F> {
    future: F,
    activity: Activity,
}

impl Site {
    /// Makes the polls of `future` one call of this region.
    ///
    /// ```
    /// static SITE: ktau::Site = ktau::Site::new("fetch", file!(), line!());
    /// async fn fetch() -> u32 {
    ///     SITE.wrap(async { 7 }).await
    /// }
    /// ```
    pub fn wrap<F: Future>(&'static self, future: F) -> Profiled<F> {
        Profiled { future, activity: Activity { is_async: true, ..Activity::new(self) } }
    }
}

impl<F: Future> Future for Profiled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        /// Ends the poll even if it panics.
        struct Polling<'a>(&'a mut Activity);
        impl Drop for Polling<'_> {
            fn drop(&mut self) {
                self.0.suspend();
            }
        }
        // SAFETY: the future is never moved out, and the type has no `Drop` or `Unpin` of its own.
        let (future, activity) = unsafe {
            let Self { future, activity } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), activity)
        };
        activity.resume();
        let _polling = Polling(activity);
        future.poll(context)
    }
}
