//! Finds ktau's libraries, and has a command preload them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The library of the option `--NAME`. `libktau.so` lies beside it.
pub fn library(option: &str) -> Result<PathBuf> {
    let name = format!("libktau_{option}.so");
    let program = std::env::current_exe().context("cannot tell where ktau is: mount /proc")?;
    let places = [".", "../lib", "../lib64"].map(|folder| program.with_file_name(folder));
    let library = places
        .iter()
        .find_map(|folder| folder.join(&name).canonicalize().ok())
        .filter(|library| library.with_file_name("libktau.so").exists())
        .with_context(|| {
            let program = program.display();
            format!(
                "--{option} needs {name} and libktau.so: put both beside {program} or in ../lib"
            )
        })?;
    ensure!(
        !library.to_string_lossy().contains([' ', ':', ';']),
        "cannot preload {}: install ktau under a path with no space, colon or semicolon",
        library.display()
    );
    Ok(library)
}

/// It goes late in `LD_PRELOAD`, where a sanitizer must be first, but before any runtime that ktau
/// wraps.
pub fn add(command: &mut Command, library: &Path) {
    const PRELOAD: &str = "LD_PRELOAD";
    let given = command.get_envs().find(|(name, _)| *name == PRELOAD);
    let given = given.and_then(|(_, list)| list.map(OsString::from));
    let given = given.or_else(|| std::env::var_os(PRELOAD)).unwrap_or_default();
    let given = given.as_bytes().split(|byte| b": ".contains(byte));
    let mut list: Vec<_> = given.filter(|path| !path.is_empty()).collect();
    let place = list.iter().position(|path| is_runtime(path)).unwrap_or(list.len());
    list.insert(place, library.as_os_str().as_bytes());
    command.env(PRELOAD, OsStr::from_bytes(&list.join(&b':')));
}

fn is_runtime(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    ["libgomp", "libiomp", "libmpi", "libomp"].iter().any(|it| name.starts_with(it.as_bytes()))
}
