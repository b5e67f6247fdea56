//! Reads ELF notes, from a file or from a loaded object, without allocating.

const HEADER_SIZE: usize = 12;

/// The owner and type of the note that holds a build id: `NT_GNU_BUILD_ID`.
pub const BUILD_ID: (&[u8], u32) = (b"GNU", 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElfNote<'a> {
    /// Without its NUL.
    pub owner: &'a [u8],
    pub kind: u32,
    pub descriptor: &'a [u8],
    /// From the start of the segment or section.
    pub descriptor_offset: usize,
}

/// The notes in a segment or section with this alignment, up to the first that is cut short.
pub fn parse(bytes: &[u8], alignment: u64) -> impl Iterator<Item = ElfNote<'_>> {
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
        Some(ElfNote { owner, kind, descriptor, descriptor_offset })
    })
}

/// The first note with this owner and type.
pub fn find<'a>(bytes: &'a [u8], alignment: u64, wanted: (&[u8], u32)) -> Option<ElfNote<'a>> {
    parse(bytes, alignment).find(|note| (note.owner, note.kind) == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(owner: &[u8], kind: u32, descriptor: &[u8], alignment: usize) -> Vec<u8> {
        let header = [owner.len() as u32 + 1, descriptor.len() as u32, kind];
        let mut bytes = header.map(u32::to_le_bytes).concat();
        for part in [&[owner, b"\0"].concat(), descriptor] {
            bytes.extend(part);
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        }
        bytes
    }

    #[test]
    fn notes_are_padded_to_their_segments_alignment() {
        for alignment in [4, 8] {
            let bytes =
                [note(b"other", 3, b"x", alignment), note(b"GNU", 3, b"id", alignment)].concat();
            let found = find(&bytes, alignment as u64, BUILD_ID).unwrap();
            assert_eq!(found.descriptor, b"id");
            assert!(bytes[found.descriptor_offset..].starts_with(b"id"));
        }
    }

    #[test]
    fn a_cut_note_ends_the_list() {
        let bytes = [note(b"a", 1, b"1234", 4), note(b"b", 2, b"1234", 4)].concat();
        for length in 0..=bytes.len() {
            assert_eq!(parse(&bytes[..length], 4).count(), 2 * length / bytes.len());
        }
    }
}
