//! What a program can say about its regions and threads: labels, errors, events and metadata.

use std::io::{Cursor, Write};

use ktau_core::engine::notes::{self, Note, Topic, figure};
use ktau_core::engine::{Fact, Site};

use crate::recorder::Recorder;
use crate::{beacon, thread};

/// Says which implementation the innermost region uses, from here to the end of this call. Reports
/// total the cost under each label. A call may have several.
///
/// ```
/// # ktau::collect();
/// ktau::scope!("blur");
/// ktau::label("avx2");
/// assert_eq!(ktau::snapshot().find("blur").unwrap().labels(), ["avx2"]);
/// ```
#[inline]
pub fn label(label: &str) {
    if_awake(|recorder| recorder.label(label.as_bytes()));
}

/// Flags this call of the innermost region as failed.
///
/// ```
/// #[ktau::profile]
/// fn load(path: &str) -> std::io::Result<Vec<u8>> {
///     std::fs::read(path).inspect_err(|_| ktau::flag_error())
/// }
/// # assert!(load("").is_err());
/// ```
#[inline]
pub fn flag_error() {
    if_awake(Recorder::flag_error);
}

/// Adds a sample to a user event, of which the count, minimum, maximum, mean and deviation are kept.
///
/// ```
/// ktau::event("message size", 512.0);
/// ```
#[inline]
pub fn event(name: &str, value: f64) {
    if_awake(|recorder| recorder.event(name.as_bytes(), value));
}

/// Keeps a value with this thread's profile. The last one for a key holds.
///
/// ```
/// ktau::metadata("solver", "multigrid");
/// ```
#[inline]
pub fn metadata(key: &str, value: &str) {
    if_awake(|recorder| recorder.metadata(key.as_bytes(), value.as_bytes()));
}

/// Names this thread in profiles, in place of the kernel's name of 15 bytes.
///
/// ```
/// ktau::name_thread("decoder of the left channel");
/// ```
#[inline]
pub fn name_thread(name: &str) {
    if_awake(|recorder| recorder.name_thread(name.as_bytes()));
}

#[inline(always)]
pub(crate) fn if_awake(work: impl FnOnce(&mut Recorder)) {
    #[inline(never)]
    fn awake(work: impl FnOnce(&mut Recorder)) {
        thread::at_boundary(|recorder| recorder.caught_up(work));
    }
    if !beacon::is_dormant() {
        awake(work);
    }
}

impl Recorder {
    pub fn label(&mut self, label: &[u8]) {
        let site = Site::label(label);
        if self.is_named(label, b"(label)")
            && !self.engine.is_in_skipped_call()
            && !self.engine.has_label(&site)
            && !self.engine.try_enter(site.key)
        {
            self.own_work(|engine| engine.enter_label(&site));
        }
    }

    pub fn flag_error(&mut self) {
        let region = self.engine.innermost_region().filter(|_| !self.engine.is_in_skipped_call());
        let Some((key, call)) = region.map(|(site, call)| (site.key, call)) else { return };
        if let Some(note) = self.note(&Note::about(Topic::Figures, key)) {
            let values = self.engine.note_values(note);
            values[figure::ERRORS] += u64::from(values[figure::LAST_FAILED] != call);
            values[figure::LAST_FAILED] = call;
        }
    }

    pub fn event(&mut self, name: &[u8], value: f64) {
        if !value.is_finite() {
            self.refuse(name, "is an event with a value that is not finite, which is ignored");
        } else if self.is_named(name, b"(event)")
            && self.is_recording()
            && let Some(note) = self.note(&Note::named(Topic::UserEvent, name))
        {
            notes::add_sample(self.engine.note_values(note), value);
        }
    }

    /// Samples the event, and another that is named as TAU does: `event : region`.
    pub fn context_event(&mut self, name: &[u8], value: f64) {
        self.event(name, value);
        if let Some((site, _)) = self.engine.innermost_region()
            && value.is_finite()
            && !name.is_empty()
        {
            self.event(Joined::new(&[name, b" : ", site.name]).bytes(), value);
        }
    }

    pub fn metadata(&mut self, key: &[u8], value: &[u8]) {
        if self.is_named(key, b"(metadata)") {
            self.set(&Fact::metadata(key, value));
        }
    }

    pub fn name_thread(&mut self, name: &[u8]) {
        if self.is_named(name, b"(thread)") {
            self.set(&Fact::thread_name(name));
        }
    }

    fn set(&mut self, fact: &Fact) {
        if !self.engine.try_set(fact) {
            self.own_work(|engine| engine.set(fact));
        }
    }

    fn is_named(&mut self, name: &[u8], what: &[u8]) -> bool {
        if name.is_empty() {
            self.refuse(what, "has a null or empty name, and is not recorded");
        }
        !name.is_empty()
    }
}

/// A text on the stack, cut to fit.
pub(crate) struct Joined(Cursor<[u8; 1024]>);

impl Joined {
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut text = Cursor::new([0; _]);
        parts.iter().for_each(|part| _ = text.write(part));
        Self(text)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.get_ref()[..self.0.position() as usize]
    }
}
