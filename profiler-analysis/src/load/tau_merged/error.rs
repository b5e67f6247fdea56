//! Why a merged profile cannot be read.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum MergedError {
    #[error("{0}; the file is cut short or corrupt, so copy it again")]
    Corrupt(String),
    #[error("it has {0}, which is ktau's limit; `paraprof --dump` splits it into profile.N.C.T")]
    TooLarge(String),
    #[error(
        "it has no thread's profile; name a .ppk, or a tauprofile.xml in UTF-8 that was written \
         without TAU_SUMMARY"
    )]
    NoThreads,
    #[error("it needs a reader of version {0}; `paraprof --dump` turns it into profile.N.C.T")]
    Version(i32),
}

impl From<io::Error> for MergedError {
    fn from(cause: io::Error) -> Self {
        match cause.downcast::<Self>() {
            Ok(own) => own,
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => corrupt("it ends early"),
            Err(cause) => corrupt(cause.to_string()),
        }
    }
}

pub(super) fn corrupt(what: impl Into<String>) -> MergedError {
    MergedError::Corrupt(what.into())
}
