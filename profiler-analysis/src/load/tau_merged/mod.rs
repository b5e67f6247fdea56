//! The files that hold all threads of a job: TAU's `tauprofile.xml` and ParaProf's `.ppk`.
//!
//! A compressed file can only be read from its start, so it is read once, into rows that share
//! their names. Each thread then becomes what its `profile.N.C.T` files would have held.

mod error;
mod limits;
mod ppk;
mod thread;
mod xml;
mod xml_lines;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

pub use self::error::MergedError;
pub use self::thread::MergedThread;

/// What a directory's merged profile is called, the likeliest first.
pub(super) const FILE_NAMES: [&str; 2] = ["tauprofile.xml", "tauprofile.xml.gz"];

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(super) fn is_named_so(path: &Path) -> bool {
    let unpacked = if has_extension(path, "gz") { &path.with_extension("") } else { path };
    has_extension(unpacked, "xml") || has_extension(unpacked, "ppk")
}

/// The threads of a file in either format, compressed or not, sorted by N, C and T.
pub fn parse(file: impl Read) -> Result<Vec<MergedThread>, MergedError> {
    let mut file = BufReader::new(file);
    let plain: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut plain = BufReader::with_capacity(1 << 16, plain.take(limits::FILE_BYTES + 1));
    let is_packed = plain.fill_buf()?.starts_with(ppk::MAGIC);
    let threads = if is_packed { ppk::parse(&mut plain) } else { xml::parse(&mut plain) };
    if plain.get_ref().limit() == 0 {
        return Err(limits::file_too_large());
    }
    let threads = threads?;
    threads.iter().try_for_each(MergedThread::check_size)?;
    if threads.is_empty() { Err(MergedError::NoThreads) } else { Ok(threads) }
}
