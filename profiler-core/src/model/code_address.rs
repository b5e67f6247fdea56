//! The name of a function that a compiler hook knows only by its address.
//!
//! The profiled program has no symbolizer. It names the function `0xADDRESS@BUILD_ID`, with its
//! ELF file for a source file, and a collector or a report puts the real name in its place.

use std::io::{self, Write};

/// The longest such name.
pub const NAME_BYTES: usize = 2 + 16 + 1 + 2 * BUILD_ID_BYTES;
const BUILD_ID_BYTES: usize = 64;

/// `address` is as the file states it.
pub fn write_name(out: &mut impl Write, address: u64, build_id: &[u8]) -> io::Result<()> {
    write!(out, "{address:#x}@")?;
    build_id.iter().take(BUILD_ID_BYTES).try_for_each(|byte| write!(out, "{byte:02x}"))
}

/// The address and the build id in such a name.
pub fn parse_name(name: &str) -> Option<(u64, Vec<u8>)> {
    let (address, build_id) = name.strip_prefix("0x")?.split_once('@')?;
    let byte = |start| u8::from_str_radix(build_id.get(start..start + 2)?, 16).ok();
    let build_id = (0..build_id.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    Some((u64::from_str_radix(address, 16).ok()?, build_id))
}

/// Joins what happens at a place, such as `omp parallel`, to that place.
pub const BEFORE_PLACE: &str = " in ";

/// What happens, the address and the build id in a name such as `omp parallel in 0x11a0@5f`. The
/// address will give way to a function, a source file and a line.
pub fn parse_place(name: &str) -> Option<(&str, u64, Vec<u8>)> {
    let (what, place) = name.rsplit_once(BEFORE_PLACE)?;
    let (address, build_id) = parse_name(place)?;
    Some((what, address, build_id))
}
