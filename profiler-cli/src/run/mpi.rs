//! `--mpi`: finds the library that makes regions of MPI calls.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

const MPI_LIBRARY: &str = "libktau_mpi.so";

/// `LD_PRELOAD`, with the MPI wrappers at its end.
pub fn preload_list() -> Result<OsString> {
    let program = std::env::current_exe().context("cannot tell where ktau is: mount /proc")?;
    let places = [".", "../lib", "../lib64"].map(|folder| program.with_file_name(folder));
    let library = places
        .iter()
        .find_map(|folder| folder.join(MPI_LIBRARY).canonicalize().ok())
        .filter(|library| library.with_file_name("libktau.so").exists())
        .with_context(|| {
            let program = program.display();
            format!(
                "--mpi needs {MPI_LIBRARY} and libktau.so: put both beside {program} or in ../lib"
            )
        })?;
    ensure!(
        !library.to_string_lossy().contains([' ', ':']),
        "cannot preload {}: install ktau under a path with no space or colon",
        library.display()
    );
    let mut list = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    list.extend([if list.is_empty() { "" } else { ":" }.as_ref(), library.as_os_str()]);
    Ok(list)
}
