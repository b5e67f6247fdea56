//! Standard output or a file, for commands whose reader may go away.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use ktau_analysis::load::shown;

/// Runs `fill` on `file`, or on standard output. A closed pipe ends it early and is no error.
pub fn write(file: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error: &io::Error| {
        let place = file.map_or_else(|| "standard output".to_owned(), shown);
        anyhow!("cannot write to {place}: {error}; choose a writable place with room with -o")
    };
    let sink: Box<dyn Write> = match file {
        Some(file) => Box::new(File::create(file).map_err(|error| failed(&error))?),
        None => Box::new(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(64 << 10, sink);
    let Err(error) = fill(&mut out).and_then(|()| Ok(out.flush()?)) else { return Ok(()) };
    match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Some(error) => Err(failed(error)),
        None => Err(error),
    }
}

pub fn complain(error: &anyhow::Error) {
    // With standard error closed too, the exit status is all that is left.
    let _ = writeln!(io::stderr(), "ktau: {error:#}");
}
