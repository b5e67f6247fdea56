//! What a program can say about its regions and threads: labels, errors, events and metadata.

use crate::recorder::Recorder;
use crate::runtime::if_awake;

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

/// Adds a sample to a user event, of which the count, minimum, maximum, mean and deviation are
/// kept.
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
