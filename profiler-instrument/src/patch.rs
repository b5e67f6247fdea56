//! Carries a plan out, either whole or not at all.

use std::ffi::c_void;
use std::ops::Range;

use ktau_core::format::patch_plan::{self, PatchPlan};
use rustix::mm::{self, MprotectFlags};

use crate::objects::Object;
use crate::pages::{PAGE, Pages};

const DAMAGED: &str = "its plan does not fit it; use the libraries that came with this ktau";
const FORBIDDEN: &str = "the system's policy forbids changing code; use `sudo ktaud --probe`";

/// Whether the code in memory is what the plan was made for.
pub fn check(object: &Object, plan: &PatchPlan) -> Result<(), &'static str> {
    // SAFETY: the segment is mapped and readable.
    let bytes = |code: Range<usize>| unsafe {
        std::slice::from_raw_parts(code.start as *const u8, code.len())
    };
    let readable = object.code().filter(|(_, flags)| flags & libc::PF_R != 0);
    match patch_plan::hash_code(readable.map(|(code, _)| bytes(code))) == plan.code_hash {
        true => Ok(()),
        false => Err("its code differs from its file's, as with breakpoints or after an upgrade"),
    }
}

/// Returns the trampolines, which must last as long as the object is loaded. They begin with `hooks`.
///
/// # Safety
///
/// The plan must be for this object, whose code no other thread may be running.
pub unsafe fn apply(
    object: &Object,
    plan: &PatchPlan,
    hooks: &[extern "C" fn()],
) -> Result<Pages, &'static str> {
    let mut pages = Pages::near(&object.extent(), plan.trampolines.len())
        .ok_or("there is no free memory near it; raise `ulimit -v`")?;
    let changes = link(object, plan, hooks, &mut pages).ok_or(DAMAGED)?;
    // SAFETY: the pages are new, and complete.
    unsafe { protect(pages.addresses(), libc::PF_R | libc::PF_X) }.ok_or(FORBIDDEN)?;

    // The code stays executable, since a policy might not let it become so again.
    let set_writable = |extra: u32| {
        // SAFETY: it only gains an access, and then loses that.
        object.code().try_for_each(|(code, flags)| unsafe { protect(&code, flags | extra) })
    };
    let is_writable = set_writable(libc::PF_W).is_some();
    if is_writable {
        // Nothing here calls libc, which may be half patched.
        for &(address, byte) in &changes {
            // SAFETY: it is in the code, and the caller vouches for the rest.
            unsafe { (address as *mut u8).write_volatile(byte) };
        }
    }
    set_writable(0);
    is_writable.then_some(pages).ok_or(FORBIDDEN)
}

/// Fills the trampolines in, and returns the bytes to write into the code.
fn link(
    object: &Object,
    plan: &PatchPlan,
    hooks: &[extern "C" fn()],
    pages: &mut Pages,
) -> Option<Vec<(usize, u8)>> {
    let base = pages.addresses().start;
    let in_code = |address: u64| object.bias().wrapping_add(address as usize);
    let in_pages = |offset: u64| base.wrapping_add(offset as usize);
    let displacement = |place: usize, target: usize| {
        i32::try_from(target.wrapping_sub(place + 4).cast_signed()).ok().map(i32::to_le_bytes)
    };
    let bytes = &mut pages.bytes()[..plan.trampolines.len()];
    bytes.copy_from_slice(&plan.trampolines);
    for (place, &hook) in bytes.as_chunks_mut().0.iter_mut().zip(hooks) {
        *place = (hook as usize).to_le_bytes();
    }
    for it in &plan.to_code {
        *bytes.get_mut(it.place as usize..)?.first_chunk_mut()? =
            displacement(in_pages(it.place), in_code(it.target))?;
    }
    let mut changes: Vec<_> = plan.bytes.iter().map(|&(at, byte)| (in_code(at), byte)).collect();
    for it in &plan.to_trampolines {
        let place = in_code(it.place);
        changes.extend((place..).zip(displacement(place, in_pages(it.target))?));
    }
    let code: Vec<_> = object.code().map(|(code, _)| code).collect();
    let is_code = |(address, _): &(usize, u8)| code.iter().any(|code| code.contains(address));
    changes.iter().all(is_code).then_some(changes)
}

/// `flags` are those of a segment.
unsafe fn protect(addresses: &Range<usize>, flags: u32) -> Option<()> {
    let mut access = MprotectFlags::EXEC;
    access.set(MprotectFlags::READ, flags & libc::PF_R != 0);
    access.set(MprotectFlags::WRITE, flags & libc::PF_W != 0);
    let start = addresses.start & !(PAGE - 1);
    // SAFETY: the caller vouches for it.
    unsafe { mm::mprotect(start as *mut c_void, addresses.end - start, access) }.ok()
}
