//! Reads the memory in which a client keeps its call tree.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use ktau_core::engine::used_bytes;

pub fn fetch(arena: &File, offset: usize, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    arena.read_exact_at(&mut bytes, offset as u64).ok().map(|()| bytes)
}

/// A copy cannot change while it is checked. It is no larger than the memory that the client
/// itself has paid for, whatever size it claims.
pub fn copy(arena: &File) -> Vec<u8> {
    // What cannot be read is counted as damaged.
    let read = |len| fetch(arena, 0, len).unwrap_or_else(|| vec![u8::MAX]);
    let start = read(4096);
    let allocated = arena.metadata().map_or(0, |file| file.blocks() as usize * 512);
    match used_bytes(&start).min(allocated) {
        ..=4096 => start,
        len => read(len),
    }
}
