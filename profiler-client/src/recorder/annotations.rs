//! Records labels, errors, events, metadata and allocations. Call all of these at a boundary.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ktau_common::slot::Reading;
use ktau_core::engine::annotations::{self, Annotation, AnnotationKind, Values, figure};
use ktau_core::engine::{Metadata, Site};
use ktau_core::format::trace::ring::Sense;
use ktau_core::model::annotations::ALLOCATION_COUNTERS;

use super::state::Recorder;
use crate::sys::Joined;

const OUTSIDE_REGIONS: &[u8] = b"(outside all regions)";

static COUNTS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);

/// Whether any thread has counted one.
pub fn counts_allocations() -> bool {
    COUNTS_ALLOCATIONS.load(Relaxed)
}

impl Recorder {
    /// Updates an annotation, which is made as ktau's own work if it is new.
    pub fn annotate<T>(
        &mut self,
        annotation: &Annotation,
        update: impl FnOnce(&mut Values) -> T,
    ) -> Option<T> {
        if let Some(values) = self.engine_mut().annotation_values(annotation) {
            return Some(update(values));
        }
        self.own_work(|recorder| recorder.engine_mut().add_annotation(annotation).map(update))
    }

    pub fn label(&mut self, label: &[u8]) {
        let site = Site::label(label);
        if self.is_named(label, b"(label)")
            && !self.engine().is_in_skipped_call()
            && !self.engine().has_label(&site)
            && !self.engine_mut().try_enter(site.key)
        {
            self.own_work(|recorder| recorder.engine_mut().enter_label(&site));
        }
    }

    pub fn flag_error(&mut self) {
        let Some(call) = self.engine().innermost_call() else { return };
        self.annotate(&Annotation::about(AnnotationKind::Figures, call.key), |values| {
            values[figure::ERRORS] += u64::from(values[figure::LAST_FAILED] != call.number);
            values[figure::LAST_FAILED] = call.number;
        });
    }

    pub fn event(&mut self, name: &[u8], value: f64) {
        if !value.is_finite() {
            self.refuse(name, "is an event with a value that is not finite, which is ignored");
        } else if self.is_named(name, b"(event)") && self.is_recording() {
            let event = Annotation::named(AnnotationKind::UserEvent, name);
            self.annotate(&event, |values| annotations::add_sample(values, value));
        }
    }

    pub fn metadata(&mut self, key: &[u8], value: &[u8]) {
        if self.is_named(key, b"(metadata)") {
            self.set_metadata(&Metadata::new(key, value));
        }
    }

    pub fn name_thread(&mut self, name: &[u8]) {
        if self.is_named(name, b"(thread)") {
            self.set_metadata(&Metadata::thread_name(name));
        }
    }

    /// Without a file and a line, those of the innermost region stand in.
    pub fn count_allocation(&mut self, bytes: u64, place: Option<(&[u8], u32)>) {
        if !counts_allocations() {
            self.own_work(|_| COUNTS_ALLOCATIONS.store(true, Relaxed));
        }
        let add = |totals: &mut [u64]| {
            totals[0] += 1;
            totals[1] = totals[1].wrapping_add(bytes);
        };
        add(&mut self.allocated);
        if !self.is_recording() {
            return;
        }
        self.tell_trace(Sense::Allocation, bytes);
        for ((key, _), calls) in ALLOCATION_COUNTERS.into_iter().zip([1, bytes]) {
            self.engine_mut().charge(key, Reading { calls, ..Reading::default() });
        }
        let key = self.allocation_site(place).key();
        if let Some(values) = self.engine_mut().values_of_key(key) {
            add(values);
        } else {
            // The engine's memory, where the file may lie, can move while the annotation is made.
            let site = self.allocation_site(place);
            let (file, subject) = (Joined::new(&[site.name]), site.subject);
            let site = Annotation::named(AnnotationKind::AllocationSite, file.bytes());
            self.annotate(&Annotation { subject, ..site }, |values| add(values));
        }
        self.maintain_if_needed();
    }

    fn allocation_site<'a>(&'a self, place: Option<(&'a [u8], u32)>) -> Annotation<'a> {
        let (name, line) = place.unwrap_or_else(|| match self.engine().innermost_region() {
            Some(site) if site.file.is_empty() => (site.name, 0),
            Some(site) => (site.file, site.line),
            None => (OUTSIDE_REGIONS, 0),
        });
        Annotation { kind: AnnotationKind::AllocationSite, subject: line.into(), name }
    }

    fn set_metadata(&mut self, metadata: &Metadata) {
        if !self.engine_mut().try_set_metadata(metadata) {
            self.own_work(|recorder| recorder.engine_mut().set_metadata(metadata));
        }
    }

    fn is_named(&mut self, name: &[u8], what: &[u8]) -> bool {
        if name.is_empty() {
            self.refuse(what, "has a null or empty name, and is not recorded");
        }
        !name.is_empty()
    }
}
