//! The parts of a file that it takes to unwind a stack and to name its frames.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};

use crate::demangle::demangle;
use crate::elf::entries;
use crate::{Binary, ElfFile, Error, Result, Root, debug_file};

/// Bytes of a file, and the virtual address of the first.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the type's description names both fields")]
pub struct Contents {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// The name that a symbol's author wrote, without a parameter list.
pub fn bare_name(symbol: &str) -> String {
    demangle(symbol).bare
}

impl ElfFile {
    /// The same file once more.
    pub fn try_clone(&self) -> Result<Self> {
        let file = self.as_fd().try_clone_to_owned().map(File::from);
        let file = file.map_err(|cause| Error::Io { path: self.path().into(), cause })?;
        Self::new(file, self.path().into(), self.root.clone())
    }

    /// Where its path was looked up.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The virtual addresses of the section with this name.
    pub fn section_addresses(&self, name: &str) -> Option<Range<u64>> {
        let section = *self.sections().ok()?.named(name)?;
        Some(section.address..section.address.checked_add(section.size)?)
    }

    /// The section with this name, as it is stored.
    pub fn section(&self, name: &str) -> Option<Contents> {
        let section = *self.sections().ok()?.named(name)?;
        Some(Contents { address: section.address, bytes: self.read_section(&section).ok()? })
    }

    /// The first segment of a type, such as `PT_INTERP`.
    pub fn segment(&self, kind: u32) -> Option<Contents> {
        let segment = self.segments.iter().find(|segment| segment.kind == kind)?;
        let bytes = self.read(segment.offset, segment.file_size).ok()?;
        Some(Contents { address: segment.address, bytes })
    }

    /// All that is loaded from a virtual address to the end of its segment.
    pub fn rest_of_segment(&self, address: u64) -> Option<Contents> {
        let mut loaded = self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let segment = loaded.find(|it| address.wrapping_sub(it.address) < it.file_size)?;
        let size = segment.file_size - address.wrapping_sub(segment.address);
        Some(Contents { address, bytes: self.read(self.file_offset(address)?, size).ok()? })
    }

    /// The virtual addresses of each segment of code, and the offset at which it begins.
    pub fn code_segments(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        let code = self.segments.iter().filter(|it| it.kind == elf::PT_LOAD && it.executable);
        code.map(|it| (it.address..it.address.saturating_add(it.file_size), it.offset))
    }

    /// The virtual address at which a program starts. A library has 0.
    pub fn entry_point(&self) -> u64 {
        let bytes = self.read(0, size_of::<FileHeader64<LE>>() as u64).unwrap_or_default();
        entries::<FileHeader64<LE>>(&bytes).first().map_or(0, |header| header.e_entry.get(LE))
    }

    /// Its separate debug file, if one is installed.
    pub fn debug_file(&self) -> Option<Self> {
        debug_file::find(self, &self.sections().ok()?)
    }
}

impl Binary {
    /// About how much memory its symbols take.
    pub fn bytes(&self) -> usize {
        self.table.name_bytes
    }

    /// The name of the function that runs at this virtual address, in its body or in a cold part.
    pub fn owner_of(&self, address: u64) -> Option<String> {
        let cold = || self.table.owner_of_cold_part_at(address).map(bare_name);
        self.name_at(address).map(str::to_owned).or_else(cold)
    }
}
