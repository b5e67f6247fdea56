//! A file's segments, as the loader maps them.

use ktau_core::format::patch_plan;

use crate::{ElfFile, Result};

/// Linkers write four.
const MOST_SEGMENTS: usize = 16;

pub(super) struct Loaded {
    pub address: u64,
    pub executable: bool,
    pub bytes: Vec<u8>,
}

pub(super) struct Image {
    pub segments: Vec<Loaded>,
}

impl Image {
    pub fn read(file: &ElfFile) -> Result<Self> {
        if file.loaded().count() > MOST_SEGMENTS {
            return Err(file.malformed("it has too many segments"));
        }
        let segments = file.loaded().map(|segment| {
            if segment.address.checked_add(segment.file_size).is_none_or(|end| end > 1 << 48) {
                return Err(file.malformed("a segment lies outside the address space"));
            }
            let bytes = file.read(segment.offset, segment.file_size)?;
            Ok(Loaded { address: segment.address, executable: segment.executable, bytes })
        });
        Ok(Self { segments: segments.collect::<Result<_>>()? })
    }

    /// From `address` to the end of its segment.
    pub fn from(&self, address: u64) -> &[u8] {
        let holder = self.holder(address);
        holder.map_or(&[], |segment| &segment.bytes[(address - segment.address) as usize..])
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.holder(address).is_some_and(|segment| segment.executable)
    }

    /// Whether its instructions can hold addresses as plain numbers.
    pub fn has_fixed_addresses(&self) -> bool {
        self.segments.first().is_some_and(|segment| segment.address != 0)
    }

    pub fn code_hash(&self) -> u64 {
        let code = self.segments.iter().filter(|segment| segment.executable);
        patch_plan::hash_code(code.map(|segment| &segment.bytes[..]))
    }

    fn holder(&self, address: u64) -> Option<&Loaded> {
        self.segments.iter().find(|it| address.wrapping_sub(it.address) < it.bytes.len() as u64)
    }
}
