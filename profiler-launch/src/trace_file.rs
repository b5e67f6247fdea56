//! The file of a trace that is being recorded.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ktau_core::format::trace;

/// Its clones are the same file.
#[derive(Clone)]
pub struct TraceFile(Arc<Mutex<State>>);

struct State {
    out: BufWriter<File>,
    failure: Option<String>,
}

impl TraceFile {
    /// It is then ready for the first block.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create_new(path)?;
        trace::write_header(&mut file)?;
        let out = BufWriter::with_capacity(256 << 10, file);
        Ok(Self(Arc::new(Mutex::new(State { out, failure: None }))))
    }

    pub fn append(&self, block: &[u8]) -> io::Result<()> {
        self.unless_failed(|out| out.write_all(block))
    }

    pub fn flush(&self) -> io::Result<()> {
        self.unless_failed(Write::flush)
    }

    /// The warning, once a write has failed.
    pub(crate) fn failure(&self) -> Option<String> {
        self.state().failure.clone()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.state().out.get_ref().metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Only the first failure is returned. Nothing is written after it.
    fn unless_failed(
        &self,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut state = self.state();
        if state.failure.is_some() {
            return Ok(());
        }
        write(&mut state.out).inspect_err(|error| state.failure = Some(trace_failure(error)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The warning for a trace whose file has failed.
pub fn trace_failure(error: &io::Error) -> String {
    let fix = match error.kind() {
        io::ErrorKind::FileTooLarge => "Raise the limit with `ulimit -f`",
        _ => "Choose a place with room with -o",
    };
    format!("the trace is cut short, since it could not be written: {error}. {fix}")
}
