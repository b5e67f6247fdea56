//! Functions of other libraries that the program may or may not have. They are found by the linker,
//! so that no lock is taken and `dlerror` stays as it is.

use std::ffi::{c_char, c_int};

/// Declares a static that holds a weak reference, which stable Rust has no attribute for.
macro_rules! weak_function {
    ($name:ident = $symbol:literal: $signature:ty) => {
        #[cfg(not(feature = "disabled"))]
        std::arch::global_asm!(
            concat!(".weak ", $symbol),
            ".pushsection .data.rel.ro.ktau, \"aw\"",
            ".balign 8",
            concat!(".globl __ktau_weak_", $symbol),
            concat!(".hidden __ktau_weak_", $symbol),
            concat!("__ktau_weak_", $symbol, ": .quad ", $symbol),
            ".popsection",
        );
        #[cfg(not(feature = "disabled"))]
        unsafe extern "C" {
            #[link_name = concat!("__ktau_weak_", $symbol)]
            safe static $name: Option<$signature>;
        }
        #[cfg(feature = "disabled")]
        static $name: Option<$signature> = None;
    };
}

type Annotate = unsafe extern "C" fn(*const c_char, c_int);
type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

weak_function!(IGNORE_BEGIN = "AnnotateIgnoreWritesBegin": Annotate);
weak_function!(IGNORE_END = "AnnotateIgnoreWritesEnd": Annotate);
weak_function!(MALLINFO = "mallinfo2": extern "C" fn() -> libc::mallinfo2);
weak_function!(DEMANGLE = "__cxa_demangle": Demangle);

/// Runs `work` out of the thread sanitizer's sight. That sees the library's calls of `memcpy` and
/// `free`, but neither its locks nor its mappings, and would report races that there are not.
#[inline(always)]
pub fn unsanitized<T>(work: impl FnOnce() -> T) -> T {
    if IGNORE_BEGIN.is_some() {
        set_sanitizer_ignoring(true);
    }
    let result = work();
    if IGNORE_BEGIN.is_some() {
        set_sanitizer_ignoring(false);
    }
    result
}

#[cold]
#[inline(never)]
fn set_sanitizer_ignoring(ignores: bool) {
    if let Some(annotate) = if ignores { IGNORE_BEGIN } else { IGNORE_END } {
        // SAFETY: it takes a file's name and a line.
        unsafe { annotate(c"ktau".as_ptr(), 0) };
    }
}

/// A C++ symbol as its source spells it, if the program has a C++ runtime.
#[inline(never)]
pub fn demangled(symbol: &std::ffi::CStr) -> Option<Vec<u8>> {
    use std::ptr::null_mut;
    let demangle = DEMANGLE.filter(|_| symbol.to_bytes().starts_with(b"_Z"))?;
    // SAFETY: without a buffer, it returns null or a C string from `malloc`.
    unsafe {
        let text = demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
        let name = (!text.is_null()).then(|| std::ffi::CStr::from_ptr(text).to_bytes().to_vec());
        libc::free(text.cast());
        name
    }
}

/// What glibc's allocator has handed out. It has nothing in a program that brings another.
pub fn heap_bytes() -> Option<u64> {
    let info = MALLINFO?();
    (info.arena + info.hblkhd > 0).then_some((info.uordblks + info.hblkhd) as u64)
}
