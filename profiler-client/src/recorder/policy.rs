//! Applies the settings to a thread: which functions it excludes, throttles and prints.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::site::flag;
use ktau_core::engine::{CallTotals, Engine, Site};

use crate::config::settings::{self, Settings};
use crate::process::memory::ArenaMemory;

pub struct Policy {
    pub settings: &'static Settings,
    /// What tells this thread's printed lines from the others'.
    pub thread_number: u32,
}

impl Policy {
    pub fn of_new_thread() -> Self {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        Self { settings: settings::get(), thread_number: THREADS.fetch_add(1, Relaxed) }
    }

    pub fn prepare(&self, engine: &mut Engine<ArenaMemory>) {
        if let Some(throttle) = self.settings.throttle() {
            engine.review_new_functions_after(throttle.fewest_calls_to_go(CallTotals::default()));
        }
        for warning in &self.settings.warnings {
            engine.add_annotation(&Annotation::named(AnnotationKind::Warning, warning.as_bytes()));
        }
    }

    pub fn prints(&self) -> bool {
        self.settings.printed_calls > 0
    }

    /// Whether the site's calls are to be recorded. If not, the engine skips them from now on.
    pub fn admits(&self, engine: &mut Engine<ArenaMemory>, site: &Site) -> bool {
        if !engine.is_left_out(site.key) && !self.settings.selection.admits(site) {
            engine.exclude(site);
        }
        !engine.is_left_out(site.key)
    }

    pub fn as_recorded<'a>(&self, site: &Site<'a>) -> Site<'a> {
        let separate = if self.settings.separates_sites { flag::SEPARATE } else { 0 };
        Site { flags: site.flags | separate, ..*site }
    }

    /// Throttles the function with this key, or says when to look at it again.
    pub fn review(&self, engine: &mut Engine<ArenaMemory>, key: u64) {
        let Some(throttle) = self.settings.throttle() else { return };
        match engine.totals(key) {
            Some(totals) if throttle.applies_to(totals) => engine.throttle(key),
            Some(totals) => engine.review_after(key, throttle.fewest_calls_to_go(totals)),
            None => {}
        }
    }
}
