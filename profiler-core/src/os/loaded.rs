//! The program and the libraries that this process has loaded.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};

use libc::Elf64_Phdr;

use crate::elf_note;

/// One of them, which stays mapped for `'a`.
#[derive(Clone, Copy)]
pub struct LoadedObject<'a> {
    bias: usize,
    name: &'a CStr,
    headers: &'a [Elf64_Phdr],
}

/// Visits each in the order of loading, the program first. It allocates nothing, and holds the
/// loader's lock, which glibc does not release in a child that is forked meanwhile.
pub fn for_each<F: FnMut(LoadedObject) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(LoadedObject) -> ControlFlow<()>>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object that is mapped, and passes on the closure below.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object = LoadedObject::new(info.dlpi_addr as usize, name, headers);
            (*visit.cast::<F>())(object).is_break().into()
        }
    }
    // SAFETY: `step` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

impl<'a> LoadedObject<'a> {
    /// # Safety
    ///
    /// No note may be read unless the headers are those of an object that is mapped at that bias.
    pub unsafe fn new(bias: usize, name: &'a CStr, headers: &'a [Elf64_Phdr]) -> Self {
        Self { bias, name, headers }
    }

    /// # Safety
    ///
    /// The object must stay loaded for as long as the result is used.
    pub unsafe fn assume_kept<'b>(self) -> LoadedObject<'b> {
        // SAFETY: the caller vouches for it.
        unsafe { std::mem::transmute(self) }
    }

    /// What the loader has added to the addresses that the file states.
    pub fn bias(&self) -> usize {
        self.bias
    }

    /// The path that the loader was asked for. The program's is empty.
    pub fn name(&self) -> &'a CStr {
        self.name
    }

    pub fn is_program(&self) -> bool {
        self.name.is_empty()
    }

    /// Those of this type, each with its addresses.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, &'a Elf64_Phdr)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header)
        })
    }

    /// What the file has of its executable segments, each with its flags.
    pub fn code(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        let code = self.segments(libc::PT_LOAD).filter(|(_, it)| it.p_flags & libc::PF_X != 0);
        code.map(|(Range { start, .. }, it)| (start..start + it.p_filesz as usize, it.p_flags))
    }

    /// From its lowest address to its highest.
    pub fn extent(&self) -> Range<usize> {
        let loaded = self.segments(libc::PT_LOAD).map(|(addresses, _)| addresses);
        loaded.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(addresses, _)| addresses.contains(&address))
    }

    /// The descriptor of the note with this owner and type.
    pub fn note(&self, wanted: (&[u8], u32)) -> Option<&'a [u8]> {
        self.segments(libc::PT_NOTE).find_map(|(addresses, _)| {
            let (start, len) = (addresses.start as *const u8, addresses.len());
            // SAFETY: note segments lie in the object's loaded, read-only part.
            let notes = unsafe { std::slice::from_raw_parts(start, len) };
            Some(elf_note::find(notes, 4, wanted)?.descriptor)
        })
    }

    /// The address that one of ktau's notes leads to. Its descriptor is the distance from itself.
    pub fn note_target(&self, wanted: (&[u8], u32)) -> Option<usize> {
        let descriptor = self.note(wanted)?;
        let distance = i32::from_ne_bytes(*descriptor.first_chunk()?);
        Some(descriptor.as_ptr().addr().wrapping_add_signed(distance as isize))
    }
}
