//! Records what only TAU's interface has. Call all of these at a boundary.

use std::io::Write;

use ktau_core::engine::Site;
use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::site::NAME_LIMIT;
use ktau_core::model::tree::ROOT_NAME;

use super::state::Recorder;
use crate::sys::Joined;

/// Tells the counts of dynamic timers from other private annotations.
const ITERATIONS: u64 = u64::from_le_bytes(*b"\0dynamic");

impl Recorder {
    /// Samples the event, and another that is named as TAU does: `event : outer => inner`.
    pub fn context_event(&mut self, name: &[u8], value: f64) {
        self.event(name, value);
        if value.is_finite() && !name.is_empty() {
            self.event(self.with_context(name, &mut [0; NAME_LIMIT]), value);
        }
    }

    /// Keeps a value under the name that a context event would have.
    pub fn context_metadata(&mut self, key: &[u8], value: &[u8]) {
        self.metadata(self.with_context(key, &mut [0; NAME_LIMIT / 4]), value);
    }

    /// The regions come innermost first, so `buffer` fills from its end. Those that do not fit
    /// become `...`.
    fn with_context<'a>(&self, name: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
        const ARROW: &[u8] = b" => ";
        let name = &name[..name.len().min(buffer.len() / 2)];
        let (end, reserved) = (buffer.len(), name.len() + " : ...".len() + ARROW.len());
        let mut prepend = |start: usize, parts: &[&[u8]]| {
            parts.iter().rev().fold(start, |end, part| {
                buffer[end - part.len()..end].copy_from_slice(part);
                end - part.len()
            })
        };
        let mut start = end;
        for region in self.engine().open_regions() {
            let arrow = if start == end { &[][..] } else { ARROW };
            if start < reserved + region.name.len() + arrow.len() {
                start = prepend(start, &[b"...", arrow]);
                break;
            }
            start = prepend(start, &[region.name, arrow]);
        }
        let root = if start == end { ROOT_NAME } else { "" };
        let start = prepend(start, &[name, b" : ", root.as_bytes()]);
        &buffer[start..]
    }

    /// Makes the rest of the innermost call a callee, `region [ <name> = <value> ]`.
    pub fn parameter(&mut self, name: &[u8], value: i64) {
        if self.engine().is_in_skipped_call() || !self.is_recording() {
            return;
        }
        let region = self.engine().innermost_region().map_or(ROOT_NAME.as_bytes(), |it| it.name);
        let mut digits = std::io::Cursor::new([0; 20]);
        let _ = write!(digits, "{value}");
        let digits = &digits.get_ref()[..digits.position() as usize];
        let region = &region[..region.len().min(768)];
        let text = Joined::new(&[region, b" [ <", name, b"> = <", digits, b"> ]"]);
        let site = Site::parameter(text.bytes());
        self.engine_mut().leave_parameter();
        if !self.engine_mut().try_enter(site.key) {
            self.own_work(|recorder| recorder.engine_mut().enter_label(&site));
        }
    }

    /// How often this thread has asked with this name before.
    pub fn next_iteration(&mut self, name: &[u8]) -> Option<u64> {
        let count = Annotation { kind: AnnotationKind::Private, subject: ITERATIONS, name };
        self.annotate(&count, |[count, ..]| std::mem::replace(count, *count + 1))
    }

    /// Keeps a sentence for the reader, once.
    pub fn note(&mut self, sentence: &[u8]) {
        self.annotate(&Annotation::named(AnnotationKind::Warning, sentence), |_| {});
    }
}
