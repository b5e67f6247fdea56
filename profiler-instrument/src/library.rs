//! The copy of libktau that records for this process.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

use ktau_core::driver::patch_interface::{PATCH_NOTE, PatchInterface};
use ktau_core::os::tool_interface::Text;

use crate::objects::Object;

#[repr(C)]
pub struct Library {
    /// It comes first, for the stubs.
    pub interface: PatchInterface,
    /// The file that holds it, and this library: the code that runs in a hook.
    pub own_code: [Range<usize>; 2],
    pub is_in_program: bool,
}

#[repr(transparent)]
pub struct Chosen(UnsafeCell<MaybeUninit<Library>>);

// SAFETY: it is written once, by the constructor, before anything reads it.
unsafe impl Sync for Chosen {}

pub static CHOSEN: Chosen = Chosen(UnsafeCell::new(MaybeUninit::uninit()));

/// Takes the program's own copy, so that its regions nest with the patched functions, or else
/// `libktau.so`. Nothing else in this crate may run unless that has succeeded.
pub fn choose(objects: &[Object]) -> bool {
    let mut copies = objects.iter().filter_map(|object| Some((object, interface_of(object)?)));
    let this =
        objects.iter().find(|object| object.extent().contains(&(choose as *const ()).addr()));
    let (Some((holder, interface)), Some(this)) = (copies.next(), this) else { return false };
    if holder.is_program()
        && let Some((_, preloaded)) = copies.next()
    {
        (preloaded.stay_dormant)();
    }
    let library = Library {
        interface,
        own_code: [holder.extent(), this.extent()],
        is_in_program: holder.is_program(),
    };
    // SAFETY: nothing has been patched, so nothing reads it yet.
    unsafe { (*CHOSEN.0.get()).write(library) };
    true
}

fn interface_of(object: &Object) -> Option<PatchInterface> {
    let place = object.note_target(PATCH_NOTE)?;
    // SAFETY: the note leads to the address of the table, which the loader has relocated.
    Some(unsafe { **(place as *const *const PatchInterface) })
}

#[inline(always)]
pub fn get() -> &'static Library {
    // SAFETY: see `choose`.
    unsafe { (*CHOSEN.0.get()).assume_init_ref() }
}

#[inline(always)]
pub fn ktau() -> &'static PatchInterface {
    &get().interface
}

/// Runs `work` as ktau's own, which is part of no function's cost.
pub fn quietly(mut work: impl FnMut()) {
    unsafe extern "C" fn run(work: *mut c_void) {
        // SAFETY: it is the local below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
    }
    let mut work: &mut dyn FnMut() = &mut work;
    // SAFETY: `run` takes the pointer for what it is.
    unsafe { (ktau().quietly)(run, (&raw mut work).cast()) };
}

/// Keeps a sentence for the reader of the profile. False if the thread does not record.
pub fn warn(sentence: &str) -> bool {
    (ktau().warn)(Text::new(sentence.as_bytes()))
}
