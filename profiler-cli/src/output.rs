//! Standard output or a file, for commands whose reader may go away.

use std::env;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use ktau_analysis::load::shown;
use ktau_analysis::text::Style;
use ktau_core::losses::explained_lines;
use ktau_core::profile::Profile;

/// Runs `fill` on `file`, or on standard output. A closed pipe ends it early and is no error.
pub fn write(file: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error: &io::Error| {
        let place = file.map_or_else(|| "standard output".to_owned(), shown);
        let fix = match error.kind() {
            io::ErrorKind::IsADirectory => {
                "-o names a file to write, and a profile to read needs no -o"
            }
            _ => "choose a place that is writable and has room",
        };
        anyhow!("cannot write to {place}: {error}; {fix}")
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

pub fn write_text(file: Option<&Path>, text: &str) -> Result<()> {
    write(file, |out| Ok(out.write_all(text.as_bytes())?))
}

/// The width and colour for text that goes to `file`, or to standard output.
pub fn style(file: Option<&Path>) -> Style {
    if file.is_some() {
        return Style::default();
    }
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let of_terminal =
        || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    let plain = variable("NO_COLOR").is_some() || variable("TERM").as_deref() == Some("dumb");
    Style {
        width: variable("COLUMNS")
            .and_then(|columns| columns.parse().ok())
            .filter(|&width| width > 0)
            .or_else(of_terminal),
        color: io::stdout().is_terminal() && !plain,
    }
}

/// For formats that have no place for losses.
pub fn warn_of_losses(profile: &Profile) {
    explained_lines(profile).for_each(|line| complain(&line));
}

pub fn complain(message: &str) {
    // With standard error closed too, the exit status is all that is left.
    let _ = writeln!(io::stderr(), "ktau: {message}");
}
