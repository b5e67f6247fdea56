//! The files of an installation, as they lie under its prefix.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::architecture::Architecture;
use crate::process::{Run, command};
use crate::{notices, paths};

pub const PROGRAMS: [&str; 2] = ["ktau", "ktaud"];
pub const SUMMARY: &str = "merged kernel and user profiler";
pub const DESCRIPTION: [&str; 2] = [
    "Tells for each function how much of its time was user code, and how much was",
    "which part of the kernel. Holds ktaud, ktau, the library and its headers.",
];
const UNIT_FOLDER: &str = "lib/systemd/system";
pub const DOCUMENTS: &str = "share/doc/ktau";

/// The results of a build for one architecture.
pub struct Built {
    pub architecture: Architecture,
    pub folder: PathBuf,
}

/// The programs and the shared libraries under `prefix`.
pub fn linked_files(prefix: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::from(PROGRAMS.map(|program| prefix.join("bin").join(program)));
    for entry in fs::read_dir(prefix.join("lib"))? {
        files.extend(Some(entry?.path()).filter(|path| path.extension() == Some("0".as_ref())));
    }
    Ok(files)
}

pub fn binaries(prefix: &Path) -> Result<Vec<PathBuf>> {
    Ok([linked_files(prefix)?, vec![prefix.join("lib/libktau.a")]].concat())
}

/// Installs a build, with all that goes with it. The programs in `native` write the man pages.
pub fn fill(prefix: &Path, build: &Built, native: &Path) -> Result<()> {
    let built = &build.folder;
    command("sh").arg("profiler-client/package/install.sh").arg(prefix).arg(built).run()?;
    if build.architecture != Architecture::X86_64 {
        // It is empty, since no other machine's code can be patched.
        fs::remove_file(prefix.join("lib/libktau_instrument.so"))?;
        fs::remove_file(prefix.join("lib/libktau_instrument.so.0"))?;
    }
    install(&prefix.join("bin"), PROGRAMS.map(|program| built.join(program)))?;
    install(&prefix.join(UNIT_FOLDER), paths::UNITS)?;
    install(&prefix.join("share/ktau"), ["dist/grafana.json"])?;
    let documents = prefix.join(DOCUMENTS);
    install(&documents, ["README.md", "CONTRIBUTING.md", "LICENSE-APACHE", "LICENSE-MIT"])?;
    fs::write(documents.join(notices::FILE), notices::of_product(build.architecture)?)?;
    command("cp").arg("--recursive").arg(paths::checkout().join("docs")).arg(&documents).run()?;
    command(build.architecture.tool("strip")).arg("--strip-debug").args(binaries(prefix)?).run()?;

    let share = prefix.join("share");
    for program in PROGRAMS {
        command(native.join(program)).arg("--write-manual").arg(&share).run()?;
    }
    command("gzip").args(["--best", "--no-name", "--recursive"]).arg(share.join("man")).run()?;
    // Whatever the umask and the checkout's modes were.
    command("chmod").args(["--recursive", "a-x,u=rwX,go=rX"]).arg(prefix).run()?;
    command("chmod").arg("a+x").args(PROGRAMS).current_dir(prefix.join("bin")).run()
}

/// Copies the tree at `prefix` to `usr`, as a package of the system has it.
pub fn copy_to_usr(prefix: &Path, usr: &Path) -> Result<()> {
    fs::create_dir_all(usr.with_file_name(""))?;
    command("cp").arg("--archive").arg(prefix).arg(usr).run()?;
    for unit in fs::read_dir(usr.join(UNIT_FOLDER))? {
        replace_in(&unit?.path(), "/usr/local/", "/usr/")?;
    }
    Ok(())
}

pub fn replace_in(file: &Path, old: &str, new: &str) -> Result<()> {
    Ok(fs::write(file, fs::read_to_string(file)?.replace(old, new))?)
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
