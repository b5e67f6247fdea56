//! The program and the libraries that are loaded.

use std::ops::ControlFlow;

use ktau_core::os::loaded::{self, LoadedObject};

pub type Object = LoadedObject<'static>;

/// In the order of loading, the program first.
///
/// # Safety
///
/// They may be used only before the program has started, or while the loader's lock is held.
pub unsafe fn all() -> Vec<Object> {
    let mut all = Vec::new();
    loaded::for_each(|object| {
        // SAFETY: the caller vouches that nothing is unloaded.
        all.push(unsafe { object.assume_kept() });
        ControlFlow::Continue(())
    });
    all
}
