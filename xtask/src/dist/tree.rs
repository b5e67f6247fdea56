//! The files of an installation, as they lie under its prefix.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::{Run, command};
use crate::{notices, paths};

pub const PROGRAMS: [&str; 2] = ["ktau", "ktaud"];
pub const BINARIES: [&str; 5] =
    ["bin/ktau", "bin/ktaud", "lib/libktau.a", "lib/libktau.so", "lib/libktau_mpi.so"];
pub const UNIT: &str = "lib/systemd/system/ktaud.service";
pub const DOCUMENTS: &str = "share/doc/ktau";

/// Installs what is in `built`, with all that goes with it.
pub fn fill(prefix: &Path, built: &Path) -> Result<()> {
    command("sh").arg("profiler-client/package/install.sh").arg(prefix).arg(built).run()?;
    install(&prefix.join("lib"), [built.join("libktau_mpi.so")])?;
    install(&prefix.join("bin"), PROGRAMS.map(|program| built.join(program)))?;
    install(&prefix.join(UNIT).with_file_name(""), ["dist/ktaud.service"])?;
    let documents = prefix.join(DOCUMENTS);
    install(&documents, ["README.md", "CONTRIBUTING.md", "LICENSE-APACHE", "LICENSE-MIT"])?;
    fs::write(documents.join(notices::FILE), notices::of_product()?)?;
    command("cp").arg("--recursive").arg(paths::checkout().join("docs")).arg(&documents).run()?;
    command("strip").arg("--strip-debug").args(BINARIES).current_dir(prefix).run()?;

    let share = prefix.join("share");
    for program in PROGRAMS {
        command(built.join(program)).arg("--write-manual").arg(&share).run()?;
    }
    command("gzip").args(["--best", "--no-name", "--recursive"]).arg(share.join("man")).run()?;
    // Whatever the umask and the checkout's modes were.
    command("chmod").args(["--recursive", "a-x,u=rwX,go=rX"]).arg(prefix).run()?;
    command("chmod").arg("a+x").args(PROGRAMS).current_dir(prefix.join("bin")).run()
}

/// Copies `files`, which are absolute or in the checkout, into `folder`.
pub fn install(folder: &Path, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    fs::create_dir_all(folder)?;
    for file in files {
        let source = paths::checkout().join(file);
        let copy = folder.join(source.file_name().unwrap_or_default());
        fs::copy(&source, copy).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}
