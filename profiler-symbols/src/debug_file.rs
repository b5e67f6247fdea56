//! Finds a stripped file's separate debug file, in the places where GDB looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::elf::{Sections, string_at};
use crate::{ElfFile, Root};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
const LARGEST_CHECKSUMMED_FILE: u64 = 8 << 30;

/// Where a distribution installs the debug file for a build id.
pub(crate) fn path_for_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into())
}

/// Looks under the file's own root, then the host's. Only a file of the same build is taken:
/// another build's addresses would put breakpoints in the middle of instructions.
pub(crate) fn find(file: &ElfFile, sections: &Sections) -> Option<ElfFile> {
    let build_id = file.build_id();
    let link = debug_link(file, sections);
    let mut paths = Vec::from_iter(build_id.as_deref().and_then(path_for_build_id));
    if let (Some((name, _)), Some(directory)) = (&link, file.path().parent()) {
        let mirror =
            Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
        paths.extend([
            directory.join(name),
            directory.join(".debug").join(name),
            mirror.join(name),
        ]);
    }
    let is_same_build = |candidate: &ElfFile| match (&build_id, &link) {
        (Some(_), _) => candidate.build_id() == build_id,
        (None, Some((_, expected))) => checksum(candidate) == Some(*expected),
        (None, None) => false,
    };
    [&file.root, &Root::default()]
        .into_iter()
        .flat_map(|root| paths.iter().filter_map(|path| ElfFile::open_in(root, path).ok()))
        .find(|candidate| candidate.id() != file.id() && is_same_build(candidate))
}

/// `.gnu_debuglink` holds a file name, padding to four bytes, and that file's CRC-32.
fn debug_link(file: &ElfFile, sections: &Sections) -> Option<(PathBuf, u32)> {
    let section = sections.named(".gnu_debuglink")?;
    let bytes = file.read(section.offset, section.size.min(512)).ok()?;
    let name = string_at(&bytes, 0, 255).filter(|name| !name.contains(&b'/'))?;
    let checksum = bytes.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((OsStr::from_bytes(name).into(), u32::from_le_bytes(*checksum)))
}

fn checksum(file: &ElfFile) -> Option<u32> {
    const STEP: u64 = 1 << 20;
    if file.length > LARGEST_CHECKSUMMED_FILE {
        return None;
    }
    let mut hasher = crc32fast::Hasher::new();
    for offset in (0..file.length).step_by(STEP as usize) {
        hasher.update(&file.read(offset, STEP.min(file.length - offset)).ok()?);
    }
    Some(hasher.finalize())
}
