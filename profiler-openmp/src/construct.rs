//! Names constructs.

use std::ffi::{CStr, c_char};

use ktau_core::engine::site::flag::{OPENMP, SEPARATE};
use ktau_core::os::tool_interface::Region;
use ktau_preload::{AddressMap, Recorder};

pub const PARALLEL: &str = "omp parallel";
pub const TASK: &str = "omp task";

/// LLVM's `ident_t`.
#[repr(C)]
struct Location {
    _flags: [i32; 4],
    /// `;FILE;FUNCTION;LINE;COLUMN;;`, with a line of 0 in code that was compiled without `-g`.
    source: *const c_char,
}

/// GCC names the body's function after its parent, and gives it the directive's line.
///
/// # Safety
///
/// `body` must be that function.
#[inline]
pub unsafe fn of_gcc(recorder: Recorder, what: &'static str, body: usize) -> Option<Region> {
    // SAFETY: it is about to run.
    unsafe { recorder.region_at(what, body, OPENMP) }
}

/// Clang does neither, but passes a location.
///
/// # Safety
///
/// `location` must be null or such a one, and `caller` an address of running code.
#[inline]
pub unsafe fn of_llvm(
    recorder: Recorder,
    what: &'static str,
    body: usize,
    (location, caller): (usize, usize),
) -> Option<Region> {
    static KNOWN: AddressMap<Option<Region>> = AddressMap::new();
    let describe = || {
        // SAFETY: the caller vouches for both.
        unsafe {
            let source = (location as *const Location).as_ref().map(|it| it.source);
            let source = source.filter(|it| !it.is_null()).map(|it| CStr::from_ptr(it));
            let named = source.and_then(|source| named(recorder, what, source.to_str().ok()?));
            named.or_else(|| recorder.region_at(what, caller, OPENMP))
        }
    };
    let key = (body, 0);
    KNOWN.get(key).unwrap_or_else(|| recorder.unrecorded(|| KNOWN.insert(key, describe())))
}

fn named(recorder: Recorder, what: &str, source: &str) -> Option<Region> {
    let mut fields = source.split(';').skip(1);
    let (file, function) = (fields.next()?.rsplit('/').next()?, fields.next()?);
    let line = fields.next()?.parse().ok().filter(|&line| line != 0)?;
    let name = format!("{what} in {function}");
    recorder.region(name.as_bytes(), file.as_bytes(), line, OPENMP | SEPARATE)
}
