//! ELF notes.

use ktau_core::elf_note;
use object::elf;

use crate::ElfFile;

const LARGEST_NOTE_SEGMENT: u64 = 1 << 20;
const MOST_NOTE_SEGMENTS: usize = 16;
const GO_BUILD_ID_NOTE: u32 = 4;

/// The virtual address and the bytes of the descriptor of the first note with this owner and type.
///
/// It reads the `PT_NOTE` segments alone, so it is cheap and works on stripped files.
pub fn find_note(file: &ElfFile, owner: &str, kind: u32) -> Option<(u64, Vec<u8>)> {
    let segments = file.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
    segments.take(MOST_NOTE_SEGMENTS).find_map(|segment| {
        let bytes = file.read(segment.offset, segment.file_size.min(LARGEST_NOTE_SEGMENT)).ok()?;
        let note = elf_note::find(&bytes, segment.alignment, (owner.as_bytes(), kind))?;
        let address = segment.address.checked_add(note.descriptor_offset as u64)?;
        Some((address, note.descriptor.to_vec()))
    })
}

impl ElfFile {
    /// Whether Go's linker made it.
    pub fn is_go(&self) -> bool {
        let has_go_section = self.sections().is_ok_and(|sections| {
            [".go.buildinfo", ".gopclntab"].iter().any(|name| sections.named(name).is_some())
        });
        has_go_section || find_note(self, "Go", GO_BUILD_ID_NOTE).is_some()
    }

    /// The GNU build id, if the linker wrote one.
    pub fn build_id(&self) -> Option<Vec<u8>> {
        let (_, id) = find_note(self, "GNU", elf::NT_GNU_BUILD_ID)?;
        (1..=64).contains(&id.len()).then_some(id)
    }
}
