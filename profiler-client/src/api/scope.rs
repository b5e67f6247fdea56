//! Regions that end with a block.

use std::marker::PhantomData;

use ktau_core::engine::{self, Stop};

use crate::process::control_page;
use crate::runtime;

/// A place in the program where a region starts. [`scope!`](crate::scope) makes one.
#[derive(Debug)]
pub struct Site(pub(crate) engine::Site<'static>, pub(crate) &'static [&'static str]);

impl Site {
    /// A site for the region `name`.
    pub const fn new(name: &'static str, file: &'static str, line: u32) -> Self {
        Self(engine::Site::new(name.as_bytes(), file.as_bytes(), line), &[])
    }

    /// Starts the region, which lasts until the result is dropped.
    #[inline(always)]
    pub fn enter(&self) -> Scope {
        let key = if control_page::is_dormant() { 0 } else { enter(&self.0) };
        Scope { key, stays_on_its_thread: PhantomData }
    }
}

/// An open region. It cannot move to another thread, nor be held across an `await` in a task that
/// can:
///
/// ```compile_fail
/// static SITE: ktau::Site = ktau::Site::new("moved", file!(), line!());
/// let scope = SITE.enter();
/// std::thread::spawn(move || drop(scope));
/// ```
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Scope {
    /// 0 if the start was not recorded.
    key: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        if self.key != 0 {
            leave(self.key);
        }
    }
}

/// The site's key, or 0 if the start is not recorded.
#[inline(never)]
pub(crate) fn enter(site: &engine::Site) -> u64 {
    #[inline(never)]
    fn in_general(site: &engine::Site) -> u64 {
        let entered = runtime::with_recorder(|recorder| {
            recorder.enter(site.key, None, |recorder| recorder.open_call(site, None))
        });
        if entered == Some(true) { site.key } else { 0 }
    }
    let key = site.key;
    let entered = runtime::quickly(|recorder| recorder.try_enter(key, None));
    if entered { key } else { in_general(site) }
}

#[inline(never)]
pub(crate) extern "C" fn leave(key: u64) {
    // It cannot unwind, so it is reached by a jump.
    #[inline(never)]
    extern "C" fn in_general(key: u64) {
        runtime::with_recorder(|recorder| recorder.leave(Some(key), || Stop::Key(key)));
    }
    if !runtime::quickly(|recorder| recorder.try_leave(key)) {
        in_general(key);
    }
}
