//! Memory that the daemon reads: a running process's, or what a file gives it to start with.

use std::fs::File;
use std::os::fd::AsFd;

use ktau_common::stack::python::Memory;
use ktau_symbols::ElfFile;

/// An open `/proc/PID/mem`.
pub struct ProcessMemory<'a>(pub &'a File);

/// A file as it is loaded with a bias, before any relocation.
pub struct FileMemory<'a> {
    pub file: &'a ElfFile,
    pub bias: u64,
}

impl Memory for ProcessMemory<'_> {
    fn read<const N: usize>(&self, words: &mut [u64; N], address: u64, bytes: u32) -> bool {
        read_at(self.0, words, address, bytes)
    }
}

impl Memory for FileMemory<'_> {
    fn read<const N: usize>(&self, words: &mut [u64; N], address: u64, bytes: u32) -> bool {
        let offset = self.file.file_offset(address.wrapping_sub(self.bias));
        offset.is_some_and(|offset| read_at(self.file, words, offset, bytes))
    }
}

fn read_at(file: impl AsFd, words: &mut [u64], offset: u64, bytes: u32) -> bool {
    let room = bytemuck::cast_slice_mut::<u64, u8>(words).get_mut(..bytes as usize);
    room.is_some_and(|room| rustix::io::pread(file, room, offset) == Ok(bytes as usize))
}
