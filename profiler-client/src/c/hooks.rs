//! The hooks of `-finstrument-functions`.
//!
//! A function is known by its ELF file and its address in that file, so it is the same after
//! `dlclose`, and differs from whatever is loaded in its place. See [`ktau_core::code_address`].

use std::ffi::{c_char, c_int, c_void};
use std::io::Cursor;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_core::code_address;
use ktau_core::engine::Site;
use ktau_core::engine::site::{self, NAME_LIMIT, flag};

use super::bytes;
use crate::recorder::Recorder;
use crate::{beacon, interned, process, scope, sys, thread};

const NT_GNU_BUILD_ID: u32 = 3;

/// glibc's `_dl_find_object`, which takes no lock. 0 until it has been looked for, and 1 if this
/// libc lacks it.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    _flags_and_bounds: [usize; 3],
    link_map: *const LinkMap,
    _rest: [usize; 8],
}

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(function: usize, _call_site: usize) {
    if !beacon::is_dormant() {
        let key = key_of(function);
        thread::at_boundary(|recorder| {
            if !recorder.engine.try_enter(key) {
                enter_slowly(recorder, function, key);
            }
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_exit(function: usize, _call_site: usize) {
    if !beacon::is_dormant() {
        scope::leave(key_of(function));
    }
}

#[inline(never)]
fn enter_slowly(recorder: &mut Recorder, function: usize, key: u64) {
    match interned::find(key).or_else(|| recorder.own_work(|_| describe(function, key))) {
        Some(site) => recorder.enter_slowly(&site.0, None),
        None => recorder.enter_slowly(&Site { key, ..Site::named(b"[unknown function]") }, None),
    }
}

#[inline]
fn key_of(function: usize) -> u64 {
    let key = |bias: usize, path| {
        // SAFETY: the loader keeps the path while the object's code runs.
        site::hash(function.wrapping_sub(bias) as u64, unsafe { bytes(path) }).max(1)
    };
    let mut find = FIND_OBJECT.load(Relaxed);
    if find == 0 {
        find = look_for_find_object();
    }
    if find > 1 {
        type Find = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;
        let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
        // SAFETY: the address is that of glibc's function, which fills in the link map if it
        // returns 0.
        unsafe {
            if std::mem::transmute::<usize, Find>(find)(function, found.as_mut_ptr()) == 0 {
                let object = &*(*found.as_ptr()).link_map;
                return key(object.bias, object.path);
            }
        }
    }
    with_object(function, |object| key(object.dlpi_addr as usize, object.dlpi_name))
        .unwrap_or_else(|| key(0, std::ptr::null()))
}

#[cold]
fn look_for_find_object() -> usize {
    // Set first, since `dlsym` may call a `malloc` that has hooks.
    FIND_OBJECT.store(1, Relaxed);
    // SAFETY: the name is a C string.
    let found =
        thread::quietly(|| unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) });
    FIND_OBJECT.fetch_max(found as usize, Relaxed).max(found as usize)
}

#[cold]
fn describe(function: usize, key: u64) -> Option<&'static crate::Site> {
    with_object(function, |object| {
        let mut name = Cursor::new([0; code_address::NAME_BYTES]);
        let address = function.wrapping_sub(object.dlpi_addr as usize) as u64;
        code_address::write_name(&mut name, address, build_id(object)).ok()?;
        let mut buffer = [0; NAME_LIMIT];
        // SAFETY: the loader keeps the path while the object's code runs.
        let path = unsafe { bytes(object.dlpi_name) };
        let file = absolute(path, &mut buffer).unwrap_or(path);
        let name = &name.get_ref()[..name.position() as usize];
        // Two files may have the same build id, or none.
        interned::add(&Site { key, name, file, line: 0, flags: flag::ADDRESS | flag::SEPARATE })
    })?
}

/// The loader gives the program itself an empty path, and a library the one that it was asked for.
fn absolute<'a>(path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    if path.starts_with(b"/") || process::is_sandboxed() {
        return None;
    }
    let (start, room) = (buffer.as_mut_ptr() as usize, buffer.len());
    if path.is_empty() {
        // SAFETY: the arguments are a C string, and the buffer with its size.
        let len = unsafe {
            sys::call(libc::SYS_readlink, [c"/proc/self/exe".as_ptr() as usize, start, room])
        }?;
        return buffer.get(..len);
    }
    // SAFETY: the arguments are the buffer and its size. The result counts a final NUL.
    let len = unsafe { sys::call(libc::SYS_getcwd, [start, room]) }?;
    *buffer.get_mut(len.checked_sub(1)?)? = b'/';
    buffer.get_mut(len..len + path.len())?.copy_from_slice(path);
    buffer.get(..len + path.len())
}

fn segments(
    object: &libc::dl_phdr_info,
    kind: u32,
) -> impl Iterator<Item = std::ops::Range<usize>> {
    // SAFETY: the loader gives the object's program headers and their number.
    let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    headers.iter().filter(move |header| header.p_type == kind).map(|header| {
        let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    })
}

fn build_id(object: &libc::dl_phdr_info) -> &[u8] {
    let found = segments(object, libc::PT_NOTE).find_map(|segment| {
        // SAFETY: note segments lie in the object's loaded, read-only part.
        let mut notes =
            unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
        loop {
            let word =
                |index: usize| Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?));
            let (owner_len, len, kind) = (word(0)? as usize, word(1)? as usize, word(2)?);
            let (owner, rest) = notes.get(12..)?.split_at_checked(owner_len.next_multiple_of(4))?;
            if owner == b"GNU\0" && kind == NT_GNU_BUILD_ID {
                return rest.get(..len);
            }
            notes = rest.get(len.next_multiple_of(4)..)?;
        }
    });
    found.unwrap_or_default()
}

/// Runs `work` on the loaded object that holds `address`.
fn with_object<T>(address: usize, mut work: impl FnMut(&libc::dl_phdr_info) -> T) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn each(
        object: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object, and the closure that it was given below.
        unsafe { (*visit.cast::<Visit>())(&*object).into() }
    }
    let mut result = None;
    let mut visit: Visit = &mut |object| {
        let holds = segments(object, libc::PT_LOAD).any(|segment| segment.contains(&address));
        result = holds.then(|| work(object));
        holds
    };
    // SAFETY: `each` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    result
}
