//! Standard output or a file, for commands whose reader may go away.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use ktau_analysis::load::shown;
use ktau_analysis::text::Style;
use ktau_core::model::profile::Profile;

/// Runs `fill` on `file`, or on standard output. A closed pipe ends it early and is no error.
pub fn write(file: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error: &io::Error| {
        let place = file.map_or_else(|| "standard output".to_owned(), shown);
        let fix = match error.kind() {
            io::ErrorKind::IsADirectory => {
                "-o names a file to write, and a profile to read needs no -o"
            }
            io::ErrorKind::FileTooLarge => "raise the limit with `ulimit -f`",
            _ => "choose a place that is writable and has room",
        };
        anyhow!("cannot write to {place}: {error}; {fix}")
    };
    let written = match file {
        Some(file) => write_file(file, fill),
        None => write_buffered(io::stdout().lock(), fill),
    };
    let Err(error) = written else { return Ok(()) };
    match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Some(error) => Err(failed(error)),
        None => Err(error),
    }
}

fn write_buffered(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A limit on the size of files is then an error to report, and does not kill the process.
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut out = BufWriter::with_capacity(64 << 10, out);
    fill(&mut out)?;
    Ok(out.flush()?)
}

/// A regular file is replaced only by a whole one. Anything else is written as it is.
fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let existing = fs::metadata(path).ok();
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    let is_special = existing.as_ref().map_or(path.is_symlink(), |it| !it.is_file());
    if is_descriptor || is_special {
        return write_buffered(File::create(path)?, fill);
    }
    let target = match existing {
        Some(_) => {
            // A rename would not ask for the right to write the file.
            File::options().write(true).open(path)?;
            fs::canonicalize(path)?
        }
        None => std::path::absolute(path)?,
    };
    let folder = target.parent().unwrap_or(&target);
    let temporary =
        tempfile::Builder::new().prefix(".ktau").make_in(folder, |it| File::create_new(it))?;
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    write_buffered(temporary.as_file(), fill)?;
    // Network file systems may report a full disk only now.
    temporary.as_file().sync_data()?;
    temporary.persist(&target).map_err(|error| error.error)?;
    Ok(())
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
    for line in profile.losses.explained_lines() {
        complain(&line);
    }
}

pub fn complain(message: &str) {
    // With standard error closed too, the exit status is all that is left.
    let _ = writeln!(io::stderr(), "ktau: {message}");
}
