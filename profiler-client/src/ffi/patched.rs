//! The [`PatchInterface`], through which the functions that `--instrument` has patched are recorded.

use std::ffi::c_void;

use ktau_common::protocol::AttachState;
use ktau_core::driver::patch_interface::{Entered, PATCH_NOTE, PatchInterface};
use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::{EngineLoss, Site};
use ktau_core::os::tool_interface::Text;

use super::note::offer_in_note;
use crate::api::{interned, scope};
use crate::process::{self, control_page};
use crate::recorder::Recorder;
use crate::runtime::{self, State};
use crate::sys;

offer_in_note!("__ktau_patch_note", PATCH_NOTE.1, INTERFACE);

static INTERFACE: PatchInterface = PatchInterface {
    is_lean: matches!(env!("OPT_LEVEL").as_bytes(), b"2" | b"3")
        && !cfg!(debug_assertions)
        && !cfg!(target_feature = "avx"),
    thread,
    try_enter,
    try_leave,
    enter,
    leave: scope::leave,
    unwind,
    recover,
    describe,
    warn,
    count_reentered,
    quietly,
    is_on_alternate_stack,
    is_sandboxed,
    stay_dormant,
};

extern "C" fn thread() -> *const c_void {
    std::ptr::from_ref(State::get()).cast()
}

unsafe extern "C" fn try_enter(thread: *const c_void, key: u64) -> Entered {
    let mut entered = None;
    // SAFETY: the caller has it from `thread`, on this thread.
    runtime::quickly_with(unsafe { &*thread.cast() }, |recorder| {
        entered = Some(recorder.try_enter_patched(key));
        true
    });
    match entered {
        Some(entered) => entered,
        None if control_page::is_dormant() => Entered::NotOpened,
        None => Entered::Declined,
    }
}

unsafe extern "C" fn try_leave(thread: *const c_void, key: u64) -> bool {
    // SAFETY: the caller has it from `thread`, on this thread.
    runtime::quickly_with(unsafe { &*thread.cast() }, |recorder| recorder.try_leave(key))
}

extern "C" fn enter(key: u64) -> bool {
    let open = |recorder: &mut Recorder| match interned::find(key) {
        Some(site) => recorder.open_call(&site.0, None),
        None => recorder.open_call(&Site { key, ..Site::named(b"[unknown function]") }, None),
    };
    runtime::with_recorder(|recorder| recorder.enter(key, None, open)) == Some(true)
}

extern "C" fn unwind(key: u64) {
    runtime::with_recorder(|recorder| recorder.unwind(key));
}

extern "C" fn recover() {
    State::get().note_jump_out();
}

extern "C" fn describe(key: u64, name: Text, file: Text, flags: u32) {
    if interned::find(key).is_none() {
        interned::add(&Site { key, name: name.bytes(), file: file.bytes(), line: 0, flags });
    }
}

extern "C" fn warn(sentence: Text) -> bool {
    let warning = Annotation::named(AnnotationKind::Warning, sentence.bytes());
    runtime::unrecorded(|recorder| _ = recorder.engine_mut().add_annotation(&warning)).is_some()
}

extern "C" fn count_reentered(boundaries: u64) {
    runtime::with_recorder(|recorder| {
        (0..boundaries).for_each(|_| recorder.engine_mut().count(EngineLoss::Reentered));
    });
}

unsafe extern "C" fn quietly(work: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller vouches for both.
    runtime::quietly(|| unsafe { work(argument) });
}

extern "C" fn is_on_alternate_stack() -> bool {
    !process::is_sandboxed() && sys::is_on_alternate_stack()
}

extern "C" fn is_sandboxed() -> bool {
    process::is_sandboxed()
}

extern "C" fn stay_dormant() {
    control_page::replace(AttachState::FRESH, AttachState::DORMANT);
}
