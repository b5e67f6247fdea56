//! Regions that are suspended and resumed, perhaps on another thread.

use std::pin::Pin;
use std::task::{Context, Poll};

use ktau_core::engine::annotations::{Annotation, AnnotationKind, figure};
use ktau_core::engine::site::flag;
use ktau_core::engine::{self, Stop};

use super::scope::Site;
use crate::recorder::Recorder;
use crate::runtime;

/// One call of a region that runs in several intervals, as a future or a span does. Its cost is
/// that of the intervals alone. They are counted as polls, and the time between them as suspended.
///
/// ```
/// static SITE: ktau::Site = ktau::Site::new("request", file!(), line!());
/// let mut request = ktau::Activity::new(&SITE);
/// for _interval in 0..3 {
///     request.resume();
///     request.suspend();
/// }
/// ```
#[derive(Debug)]
pub struct Activity {
    site: &'static Site,
    /// Whether a single interval counts as a poll too.
    is_async: bool,
    /// How many intervals have been recorded, and how many of them are running.
    intervals: u64,
    running: u32,
    suspended_at_ns: u64,
}

impl Activity {
    /// A call that has yet to begin.
    pub fn new(site: &'static Site) -> Self {
        Self { site, is_async: false, intervals: 0, running: 0, suspended_at_ns: 0 }
    }

    /// Begins an interval on this thread.
    #[inline]
    pub fn resume(&mut self) {
        runtime::if_awake(|recorder| self.enter(recorder));
    }

    /// Ends the interval that this thread began.
    #[inline]
    pub fn suspend(&mut self) {
        if self.running > 0 {
            self.running -= 1;
            runtime::if_awake(|recorder| {
                self.suspended_at_ns = recorder.monotonic_ns();
                recorder.close_call(match self.intervals {
                    1 => Stop::Key(self.site.0.key),
                    _ if self.is_async => Stop::Key(self.site.0.resumed().key),
                    // Where intervals overlap, this may be the first or a later one.
                    _ => match recorder.engine().innermost_region() {
                        Some(open) if open.key == self.site.0.resumed().key => Stop::Key(open.key),
                        _ => Stop::Name(self.site.0.name),
                    },
                });
            });
        }
    }

    fn enter(&mut self, recorder: &mut Recorder) {
        let Site(first, labels) = *self.site;
        let site = match self.intervals {
            0 if self.is_async => engine::Site { flags: first.flags | flag::ASYNC, ..first },
            0 => first,
            _ => first.resumed(),
        };
        let now_ns = recorder.monotonic_ns();
        recorder.open_call(&site, None);
        if self.intervals > 0 && !recorder.engine().is_in_skipped_call() {
            recorder.annotate(&Annotation::about(AnnotationKind::Figures, site.key), |values| {
                values[figure::POLLS] += u64::from(self.intervals == 1 && !self.is_async);
                if self.running == 0 && self.suspended_at_ns != 0 {
                    values[figure::SUSPENDED_NS] += now_ns.saturating_sub(self.suspended_at_ns);
                }
            });
        }
        for label in labels {
            recorder.label(label.as_bytes());
        }
        self.intervals += 1;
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
