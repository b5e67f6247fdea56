//! Prints starts and stops as they happen, for `KTAU_PRINT`.

use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::{Site, Stop};

use super::line::{DEPTH_LIMIT, Line};
use super::state::Recorder;

/// The values of a function's private annotation.
const STARTS: usize = 0;
const OPEN_UNPRINTED: usize = 1;

impl Recorder {
    /// Call when `site` has been entered.
    pub(super) fn print_start(&mut self, site: &Site) {
        if !self.policy.prints() {
            return;
        }
        let limit = self.policy.settings.printed_calls;
        let starts =
            self.annotate(&Annotation::about(AnnotationKind::Private, site.key), |values| {
                values[STARTS] += 1;
                values[OPEN_UNPRINTED] += u64::from(values[STARTS] > limit);
                values[STARTS]
            });
        let Some(starts) = starts.filter(|&starts| starts <= limit) else { return };
        let ending = if starts == limit { "  (its last call to be printed)" } else { "" };
        self.own_work(|recorder| recorder.line('>', site.name).print(format_args!("{ending}")));
    }

    /// Call when `stop` is about to be obeyed.
    pub(super) fn print_stop(&mut self, stop: Stop) {
        if !self.policy.prints() {
            return;
        }
        let ending = self.engine().innermost_region().filter(|site| stop.means(site));
        let Some(key) = ending.map(|site| site.key) else { return };
        let annotation = Annotation::about(AnnotationKind::Private, key);
        let Some(values) = self.engine_mut().annotation_values(&annotation) else { return };
        if values[OPEN_UNPRINTED] > 0 {
            return values[OPEN_UNPRINTED] -= 1;
        }
        self.own_work(|recorder| {
            let name = recorder.engine().innermost_region().map_or(&[][..], |site| site.name);
            let duration_ns = recorder.engine().innermost_ns();
            let (whole, part) = (duration_ns / 1000, duration_ns % 1000);
            recorder.line('<', name).print(format_args!("  {whole}.{part:03} us"));
        });
    }

    fn line(&self, arrow: char, name: &[u8]) -> Line {
        Line::new(self.policy.thread_number, self.engine().depth(DEPTH_LIMIT), arrow, name)
    }
}
