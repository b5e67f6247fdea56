//! ELF notes.

use object::elf;

use crate::ElfFile;

const LARGEST_NOTE_SEGMENT: u64 = 1 << 20;
const MOST_NOTE_SEGMENTS: usize = 16;
const HEADER_SIZE: usize = 12;

pub(crate) struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: u32,
    pub descriptor: &'a [u8],
    /// From the start of the segment or section.
    descriptor_offset: usize,
}

/// The notes in a segment or section, up to the first that is cut short.
pub(crate) fn parse(bytes: &[u8], alignment: u64) -> impl Iterator<Item = Note<'_>> {
    let alignment = if alignment == 8 { 8 } else { 4 };
    let mut start = 0;
    std::iter::from_fn(move || {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(start + at..)?.first_chunk()?));
        let (owner_size, size, kind) = (word(0)? as usize, word(4)? as usize, word(8)?);
        let owner_end = start + HEADER_SIZE + owner_size;
        let owner = bytes.get(start + HEADER_SIZE..owner_end)?.split(|&byte| byte == 0).next()?;
        let descriptor_offset = owner_end.next_multiple_of(alignment);
        let descriptor = bytes.get(descriptor_offset..descriptor_offset + size)?;
        start = (descriptor_offset + size).next_multiple_of(alignment);
        Some(Note { owner, kind, descriptor, descriptor_offset })
    })
}

/// The virtual address and the bytes of the descriptor of the first note with this owner and type.
///
/// It reads the `PT_NOTE` segments alone, so it is cheap and works on stripped files.
pub fn find_note(file: &ElfFile, owner: &str, kind: u32) -> Option<(u64, Vec<u8>)> {
    let segments = file.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
    segments.take(MOST_NOTE_SEGMENTS).find_map(|segment| {
        let bytes = file.read(segment.offset, segment.file_size.min(LARGEST_NOTE_SEGMENT)).ok()?;
        let note = parse(&bytes, segment.alignment)
            .find(|note| note.owner == owner.as_bytes() && note.kind == kind)?;
        let address = segment.address.checked_add(note.descriptor_offset as u64)?;
        Some((address, note.descriptor.to_vec()))
    })
}

impl ElfFile {
    /// The GNU build id, if the linker wrote one.
    pub fn build_id(&self) -> Option<Vec<u8>> {
        let (_, id) = find_note(self, "GNU", elf::NT_GNU_BUILD_ID)?;
        (1..=64).contains(&id.len()).then_some(id)
    }
}
