//! Learns of `dlopen` and `dlclose` as a debugger does: at `r_brk`, an empty function that the loader
//! calls for that purpose. A new library is then mapped, and none of its code has run.
//!
//! A wrapper around `dlopen` would come after the constructors, and would change whose `RUNPATH` is
//! searched.

use std::ffi::{c_int, c_void};

use ktau_core::format::patch_plan::{Displacement, Hook, PatchPlan};

use crate::objects::Object;
use crate::{patch, x86_64};

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const ALIGNMENT: usize = 16;
/// After the addresses of the stub and of the handler: `lea rsp, [rsp - 128]`,
/// `push [the handler]`, `call [the stub]` and `ret`.
const TRAMPOLINE: [u8; 18] = [
    0x48,
    0x8d,
    0x64,
    0x24,
    Hook::RED_ZONE.wrapping_neg(),
    0xff,
    0x35,
    0xed,
    0xff,
    0xff,
    0xff,
    0xff,
    0x15,
    0xdf,
    0xff,
    0xff,
    0xff,
    0xc3,
];

/// The start of `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    _version: c_int,
    _objects: *const c_void,
    breakpoint: usize,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
}

pub fn is_loader(object: &Object) -> bool {
    object.extent().contains(&breakpoint())
}

fn breakpoint() -> usize {
    // SAFETY: the loader sets it before any constructor runs.
    unsafe { _r_debug.breakpoint }
}

/// Has the loader call `handler`, with its lock held.
///
/// # Safety
///
/// No other thread may be in the loader.
pub unsafe fn watch(objects: &[Object], handler: extern "C" fn()) -> Result<(), &'static str> {
    const UNKNOWN: &str = "this loader has no room for ktau's jump; name them in LD_PRELOAD";
    let start = breakpoint();
    let loader = objects.iter().find(|it| is_loader(it) && start.is_multiple_of(ALIGNMENT));
    let loader = loader.ok_or(UNKNOWN)?;
    // SAFETY: it is aligned, so all of it lies in one page of the loader's code.
    let code = unsafe { (start as *const [u8; ALIGNMENT]).read() };
    let skipped = if code.starts_with(&ENDBR64) { ENDBR64.len() } else { 0 };
    // A `ret`, and then one of the long forms of `nop` or traps, up to the next aligned function.
    match code[skipped..] {
        [0xc3, 0x66, 0x66 | 0x2e, ..] | [0xc3, 0xcc, 0xcc, 0xcc, 0xcc, ..] => {}
        [0xc3, 0x90, 0x66, 0x2e, ..] => {}
        _ => return Err(UNKNOWN),
    }
    let (place, hooks) =
        ((start + skipped).wrapping_sub(loader.bias()) as u64, [x86_64::on_loader_event, handler]);
    let plan = PatchPlan {
        trampolines: [&[0; 16][..], &TRAMPOLINE].concat(),
        bytes: vec![(place, 0xe9)],
        to_trampolines: vec![Displacement { place: place + 1, target: 16 }],
        ..PatchPlan::default()
    };
    // SAFETY: the plan is for the bytes that were checked above, and the caller vouches for the rest.
    unsafe { patch::apply(loader, &plan, &hooks) }.map(std::mem::forget)
}
