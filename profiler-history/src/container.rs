//! The file of an interval or a capture. It is gzip, whose checksum covers:
//!
//! ```text
//! KTAU-HISTORY 1\n   the version
//! JSON\n             what a record has no place for
//! a record
//! ```

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use ktau_core::format::record::{self, DecodeError};
use ktau_core::model::profile::Profile;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

const MAGIC: &[u8] = b"KTAU-HISTORY ";
const VERSION: &[u8] = b"1";
/// Far more than ktaud writes. A file that unpacks to more is taken for corrupt.
const MOST_BYTES: u64 = 1 << 30;

pub fn encode(extra: &impl Serialize, profile: &Profile) -> io::Result<Vec<u8>> {
    let mut out = io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(2)));
    out.write_all(&[MAGIC, VERSION, b"\n"].concat())?;
    serde_json::to_writer(&mut out, extra)?;
    out.write_all(b"\n")?;
    out.write_all(&record::encode(profile))?;
    out.into_inner()?.finish()
}

pub fn read<Extra: DeserializeOwned>(path: &Path) -> Result<(Extra, Profile), Error> {
    let (damaged, later) = (|| Error::Damaged(path.into()), || Error::UnknownVersion(path.into()));
    let file = File::open(path).map_err(Error::io("read", path))?;
    let mut bytes = Vec::new();
    GzDecoder::new(file).take(MOST_BYTES).read_to_end(&mut bytes).map_err(|_| damaged())?;
    let mut parts = bytes.splitn(3, |&byte| byte == b'\n');
    let mut next = || parts.next().ok_or_else(damaged);
    if next()?.strip_prefix(MAGIC).ok_or_else(damaged)? != VERSION {
        return Err(later());
    }
    let extra = serde_json::from_slice(next()?).map_err(|_| damaged())?;
    match record::decode(next()?) {
        Ok(profile) => Ok((extra, profile)),
        Err(DecodeError::UnknownVersion(_)) => Err(later()),
        Err(_) => Err(damaged()),
    }
}
