//! The [`Table`] through which ktau's preloaded libraries record.

use std::ffi::c_void;
use std::io::Cursor;
use std::ptr::NonNull;

use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::mpi::{self, SiteId};
use ktau_core::engine::site::{NAME_LIMIT, flag};
use ktau_core::model::code_address;
use ktau_core::model::mpi::Members;
use ktau_core::os::tool_interface::{Collective, Message, NOTE, Region, Table, Text};

use super::hooks::absolute;
use super::note::offer_in_note;
use super::objects::Object;
use crate::api::interned;
use crate::api::scope::{self, Site};
use crate::process::control_page;
use crate::recorder::Recorder;
use crate::runtime::{self, if_awake};
use crate::sys::Joined;

offer_in_note!("__ktau_tools", NOTE.1, TABLE);

static TABLE: Table = Table {
    region,
    region_at,
    start,
    stop,
    start_collective,
    stop_collective,
    message,
    set_world,
    event,
    warn,
    unrecorded,
};

const FLAGS: u32 = flag::CHOSEN | flag::OPENMP | flag::OPENMP_WAIT;

fn handle(site: &'static Site) -> Region {
    Region(NonNull::from(site).cast())
}

/// # Safety
///
/// `region` has come from [`handle`].
unsafe fn site(region: Region) -> &'static ktau_core::engine::Site<'static> {
    // SAFETY: the caller vouches for it.
    unsafe { &region.0.cast::<Site>().as_ref().0 }
}

extern "C" fn region(name: Text, file: Text, line: u32, flags: u32) -> Option<Region> {
    interned::site(name.bytes(), file.bytes(), line, flags & FLAGS).map(handle)
}

unsafe extern "C" fn region_at(what: Text, address: usize, flags: u32) -> Option<Region> {
    let flags = flags & FLAGS | flag::SEPARATE;
    // SAFETY: the code is running, so its object stays loaded.
    let Some(object) = (unsafe { Object::holding(address) }) else {
        return interned::site(what.bytes(), b"[generated code]", 0, flags).map(handle);
    };
    let mut place = Cursor::new([0; code_address::NAME_BYTES]);
    let address = address.wrapping_sub(object.origin.bias) as u64;
    code_address::write_name(&mut place, address, object.build_id()).ok()?;
    let place = &place.get_ref()[..place.position() as usize];
    let name = Joined::new(&[what.bytes(), code_address::BEFORE_PLACE.as_bytes(), place]);
    let mut buffer = [0; NAME_LIMIT];
    let file = absolute(object.origin.path, &mut buffer).unwrap_or(object.origin.path);
    interned::site(name.bytes(), file, 0, flags).map(handle)
}

unsafe extern "C" fn start(region: Region) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for the region.
        scope::enter(unsafe { site(region) });
    }
}

unsafe extern "C" fn stop(region: Region) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for the region.
        scope::leave(unsafe { site(region) }.key);
    }
}

unsafe fn id_of(collective: &Collective) -> SiteId {
    let [first, last, size] = collective.members;
    // SAFETY: the caller vouches for the region.
    mpi::site_id(unsafe { site(collective.site) }.key, Members { first, last, size })
}

/// The start or stop of a call that is skipped reads no clock, so this does.
fn after_boundary(recorder: &mut Recorder, is_skipped: bool, work: impl FnOnce(&mut Recorder)) {
    match is_skipped {
        true => _ = recorder.at_boundary(work),
        false => work(recorder),
    }
}

unsafe extern "C" fn start_collective(collective: &Collective) {
    // SAFETY: the caller vouches for the regions.
    let id = unsafe {
        start(collective.function);
        id_of(collective)
    };
    runtime::with_recorder(|recorder| {
        let is_skipped = recorder.engine().is_in_skipped_call();
        after_boundary(recorder, is_skipped, |recorder| recorder.arrive_at_collective(&id));
    });
}

unsafe extern "C" fn stop_collective(collective: &Collective) {
    let is_skipped = runtime::with_recorder(|recorder| recorder.engine().is_in_skipped_call());
    // SAFETY: the caller vouches for the regions.
    let (id, site) = unsafe {
        stop(collective.function);
        (id_of(collective), site(collective.site))
    };
    runtime::with_recorder(|recorder| {
        after_boundary(recorder, is_skipped == Some(true), |recorder| {
            recorder.leave_collective(&id, site, collective.synchronizes);
        });
    });
}

unsafe extern "C" fn message(message: &Message) {
    // SAFETY: the caller vouches for the region.
    let function = unsafe { site(message.function) };
    runtime::with_recorder(|recorder| recorder.count_message(function, message));
}

extern "C" fn set_world(rank: u32, size: u32) {
    if_awake(|recorder| recorder.set_world(rank, size));
}

extern "C" fn event(name: Text, value: f64) {
    if_awake(|recorder| recorder.event(name.bytes(), value));
}

extern "C" fn warn(sentence: Text) {
    let warning = Annotation::named(AnnotationKind::Warning, sentence.bytes());
    if_awake(|recorder| _ = recorder.annotate(&warning, |_| {}));
}

unsafe extern "C" fn unrecorded(work: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller vouches for the function and its argument.
    runtime::quietly(|| unsafe { work(argument) });
}
