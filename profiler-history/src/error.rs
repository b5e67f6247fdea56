//! What can go wrong with a history.

use std::io;
use std::path::{Path, PathBuf};

use ktau_core::format::output;
use ktau_core::text::{from_bytes, printable};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Directory(#[from] output::Error),
    #[error("{} is cut short or corrupt; copy it again, or move it away", shown(.0))]
    Damaged(PathBuf),
    #[error("{} was written by a later ktau; use that one, or a newer one", shown(.0))]
    UnknownVersion(PathBuf),
    #[error("another ktaud is writing its history to {}; end it, or choose another directory with -o", shown(.0))]
    InUse(PathBuf),
    #[error(
        "the history in {} measures other groups; give the same --light or --groups as before, \
         choose another directory with -o, or pass --overwrite",
        shown(.0)
    )]
    OtherGroups(PathBuf),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let of_output = output::Error::io(action, path);
        |source| of_output(source).into()
    }

    /// Whether a file has gone since it was listed, as when ktaud has joined it with another.
    pub fn is_missing_file(&self) -> bool {
        matches!(self, Self::Directory(output::Error::Io { source, .. })
            if source.kind() == io::ErrorKind::NotFound)
    }
}

fn shown(path: &Path) -> String {
    printable(&from_bytes(path.as_os_str().as_encoded_bytes()))
}
