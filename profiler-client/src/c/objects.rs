//! Finds the loaded program or library that holds an address.
//!
//! `dl_iterate_phdr` is the last resort. It takes a lock that glibc does not release in a child
//! process, so the child of a fork during any thread's call of it would wait for ever.

use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::bytes;
use crate::thread;

const NT_GNU_BUILD_ID: u32 = 3;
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
    headers: &'a [Elf64_Phdr],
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
        let holds = |object: &Self| object.holds(address);
        // SAFETY: the caller vouches for the address.
        unsafe {
            (Self::program().filter(holds))
                .or_else(|| Self::library(address).filter(holds))
                .or_else(|| Self::from_loaders_list(address))
        }
    }

    pub fn build_id(&self) -> &[u8] {
        let found = self.segments(libc::PT_NOTE).find_map(|segment| {
            // SAFETY: note segments lie in the object's loaded, read-only part.
            let mut notes =
                unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
            loop {
                let word = |index: usize| {
                    Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?))
                };
                let (owner_len, len, kind) = (word(0)? as usize, word(1)? as usize, word(2)?);
                let (owner, rest) =
                    notes.get(12..)?.split_at_checked(owner_len.next_multiple_of(4))?;
                if owner == b"GNU\0" && kind == NT_GNU_BUILD_ID {
                    return rest.get(..len);
                }
                notes = rest.get(len.next_multiple_of(4)..)?;
            }
        });
        found.unwrap_or_default()
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.origin.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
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
        Some(Self { origin: Origin { bias, path: b"" }, headers })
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
                .then(|| Self { origin, headers: std::slice::from_raw_parts(first, count) })
        }
    }

    unsafe fn from_loaders_list(address: usize) -> Option<Self> {
        type Search<'a> = (usize, Option<Object<'a>>);
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a loaded object, and passes on the search from below.
            unsafe {
                let (info, (address, found)) = (&*info, &mut *search.cast::<Search>());
                let object = Object {
                    origin: Origin { bias: info.dlpi_addr as usize, path: bytes(info.dlpi_name) },
                    headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                };
                *found = object.holds(*address).then_some(object);
                found.is_some().into()
            }
        }
        let mut search: Search = (address, None);
        // SAFETY: `visit` takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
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
    let found =
        thread::quietly(|| unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) });
    FIND_OBJECT.fetch_max(found as usize, Relaxed).max(found as usize)
}
