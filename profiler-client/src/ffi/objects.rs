//! Finds the loaded program or library that holds an address.
//!
//! `dl_iterate_phdr` is the last resort. It takes a lock that glibc does not release in a child
//! process, so the child of a fork during any thread's call of it would wait for ever.

use std::ffi::{c_char, c_int};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_core::elf_note;
use ktau_core::os::loaded::{self, LoadedObject};
use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::text::bytes;
use crate::runtime;

const PAGE: usize = 4096;

/// glibc's `_dl_find_object`, which takes no lock. 0 until it has been looked for, and 1 if this
/// libc lacks it.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    _flags: u64,
    start: usize,
    _end: usize,
    link_map: *const LinkMap,
    _rest: [usize; 8],
}

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

/// Where an object comes from. The program itself has an empty path, and a library the one that
/// the loader was asked for.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// What the loader has added to the addresses that the file states.
    pub bias: usize,
    pub path: &'a [u8],
}

pub struct Object<'a> {
    pub origin: Origin<'a>,
    loaded: LoadedObject<'a>,
}

impl Origin<'_> {
    /// # Safety
    ///
    /// The code at `address` must stay loaded for as long as the result is used.
    #[inline]
    pub unsafe fn of(address: usize) -> Option<Self> {
        // SAFETY: the caller vouches for the address.
        unsafe {
            let found = find(address).map(|(origin, _)| origin);
            found.or_else(|| Object::holding(address).map(|object| object.origin))
        }
    }
}

impl Object<'_> {
    /// # Safety
    ///
    /// As for [`Origin::of`].
    #[inline(never)]
    pub unsafe fn holding(address: usize) -> Option<Self> {
        let holds = |object: &Self| object.loaded.holds(address);
        // SAFETY: the caller vouches for the address.
        unsafe {
            (Self::program().filter(holds))
                .or_else(|| Self::library(address).filter(holds))
                .or_else(|| Self::from_loaders_list(address))
        }
    }

    pub fn build_id(&self) -> &[u8] {
        self.loaded.note(elf_note::BUILD_ID).unwrap_or_default()
    }

    /// A static program does not say where its headers belong. If it is position-independent too,
    /// the result holds none of its addresses.
    fn program() -> Option<Self> {
        // SAFETY: the kernel gives the place and the number of the program's loaded headers.
        let headers = unsafe {
            let first = (libc::getauxval(libc::AT_PHDR) as *mut Elf64_Phdr).cast_const();
            let count = libc::getauxval(libc::AT_PHNUM) as usize;
            (!first.is_null()).then(|| std::slice::from_raw_parts(first, count))?
        };
        let own = headers.iter().find(|header| header.p_type == libc::PT_PHDR);
        let bias = own.map_or(0, |own| headers.as_ptr().addr().wrapping_sub(own.p_vaddr as usize));
        // SAFETY: it is used only if it holds the address, and then its bias is right.
        let loaded = unsafe { LoadedObject::new(bias, c"", headers) };
        Some(Self { origin: Origin { bias, path: b"" }, loaded })
    }

    /// Linkers put a library's headers in its first page.
    unsafe fn library(address: usize) -> Option<Self> {
        // SAFETY: the caller vouches for the address. The page at the object's start is loaded, and
        // the headers are checked to lie in it.
        unsafe {
            let (origin, start) = find(address)?;
            let file = (start as *const Elf64_Ehdr).read_unaligned();
            let (offset, count) = (file.e_phoff as usize, usize::from(file.e_phnum));
            let first = start.wrapping_add(offset) as *const Elf64_Phdr;
            let fits = offset.saturating_add(count * size_of::<Elf64_Phdr>()) <= PAGE;
            (file.e_ident.starts_with(b"\x7fELF") && fits && first.is_aligned())
                .then(|| std::slice::from_raw_parts(first, count))
                .map(|headers| Self {
                    origin,
                    loaded: LoadedObject::new(origin.bias, c"", headers),
                })
        }
    }

    unsafe fn from_loaders_list(address: usize) -> Option<Self> {
        let mut found = None;
        loaded::for_each(|object| {
            // SAFETY: the caller vouches for the address.
            found = object.holds(address).then(|| unsafe { object.assume_kept() });
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found.map(|loaded| Self {
            origin: Origin { bias: loaded.bias(), path: loaded.name().to_bytes() },
            loaded,
        })
    }
}

/// With the address at which the object starts. See [`Origin::of`] for what the caller vouches for.
#[inline]
unsafe fn find<'a>(address: usize) -> Option<(Origin<'a>, usize)> {
    type Find = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;
    let find = match FIND_OBJECT.load(Relaxed) {
        0 => look_for_find_object(),
        known => known,
    };
    let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
    // SAFETY: the address is that of glibc's function, which fills in the start and the link map if
    // it returns 0. The loader keeps the path while the object is loaded.
    unsafe {
        if find <= 1 || std::mem::transmute::<usize, Find>(find)(address, found.as_mut_ptr()) != 0 {
            return None;
        }
        let object = &*(*found.as_ptr()).link_map;
        Some((Origin { bias: object.bias, path: bytes(object.path) }, (*found.as_ptr()).start))
    }
}

#[cold]
fn look_for_find_object() -> usize {
    // Set first, since `dlsym` may call a `malloc` that has hooks.
    FIND_OBJECT.store(1, Relaxed);
    // SAFETY: the name is a C string.
    let found = runtime::quietly(|| unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr())
    });
    FIND_OBJECT.fetch_max(found as usize, Relaxed).max(found as usize)
}
