//! What can go wrong with an output directory.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::text::{from_bytes, printable};

/// Why an output directory could not be used. The message gives cause and fix.
#[derive(Debug)]
pub enum Error {
    /// The directory holds that run's files, or profiles that ktau did not write.
    Occupied {
        dir: PathBuf,
        run_id: Option<String>,
    },
    /// Another run overwrote the directory while this one was going.
    TakenOver {
        dir: PathBuf,
        run_id: String,
    },
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: "cannot `action` `path`".
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |path: &Path| printable(&from_bytes(path.as_os_str().as_encoded_bytes()));
        match self {
            Self::Occupied { dir, run_id } => {
                let held = match run_id {
                    Some(id) => format!("another run ({})", printable(id)),
                    None => "profiles of another run".to_owned(),
                };
                let fix = "choose another directory with -o, or pass --overwrite";
                write!(f, "{} holds {held}; {fix}", shown(dir))
            }
            Self::TakenOver { dir, run_id } => write!(
                f,
                "another run ({}) has taken over {}, so this one's profile was not written; \
                 give each run its own directory",
                printable(run_id),
                shown(dir)
            ),
            Self::Io { action, path, source } => {
                use io::ErrorKind::{
                    AlreadyExists, FileTooLarge, NotADirectory, QuotaExceeded, StorageFull,
                };
                let fix = match source.kind() {
                    StorageFull | QuotaExceeded => {
                        "free some space there (earlier files are intact)"
                    }
                    FileTooLarge => "raise the limit with `ulimit -f`",
                    AlreadyExists | NotADirectory => "a file is in the way, so choose another path",
                    _ if *action == "read" => "check the path and its permissions",
                    _ => "choose a directory that you may write to",
                };
                write!(f, "cannot {action} {}: {source}; {fix}", shown(path))
            }
        }
    }
}

impl std::error::Error for Error {}
