//! Guesses which files a command will run, so that their probes are in place before it does.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ktau_symbols::{ElfFile, LaunchFiles, Result, launch_files};

use super::specs::ProbeSpecs;

const SCRIPT_BYTES: u64 = 64 << 10;
const MAX_WORDS: usize = 1024;
/// Programs that exist to start others, which a pattern is then meant for.
const LAUNCHERS: [&str; 6] = ["sh", "bash", "dash", "env", "mpirun", "mpiexec"];

/// Files, each with whether it is a program.
pub type Files = Vec<(ElfFile, bool)>;

/// The command's own files, and whether it is likely to start other programs.
pub fn own_files(command: &[OsString]) -> Result<(Files, bool)> {
    let found = launch_files(&command[0])?;
    let name = Path::new(&command[0]).file_name().and_then(OsStr::to_str);
    let starts_others = found.is_script || name.is_some_and(|name| LAUNCHERS.contains(&name));
    Ok((flatten(found), starts_others))
}

/// The programs that the command's arguments or its script name by a path, or beside the script.
pub fn mentioned_files(command: &[OsString]) -> Files {
    let mut texts: Vec<Vec<u8>> =
        command[1..].iter().map(|word| word.as_bytes().to_vec()).collect();
    let mut folders = vec![PathBuf::from(".")];
    for script in command.iter().map(Path::new).filter(|path| path.is_file()) {
        let mut text = Vec::new();
        if fs::File::open(script)
            .and_then(|file| file.take(SCRIPT_BYTES).read_to_end(&mut text))
            .is_ok()
            && !text.contains(&0)
        {
            // The first line names the interpreter, which the command's own files include.
            texts.push(
                text.splitn(2, |&byte| byte == b'\n')
                    .skip(text.starts_with(b"#!").into())
                    .flatten()
                    .copied()
                    .collect(),
            );
            folders.extend(script.parent().map(Path::to_owned));
        }
    }
    let words =
        texts.iter().flat_map(|text| text.split(|byte| b" \t\n\"'`;&|()=<>".contains(byte)));
    let mut paths: Vec<PathBuf> = Vec::new();
    for word in words
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
        .map(|word| Path::new(OsStr::from_bytes(word)))
    {
        // `$DIR/server` is most likely beside the script.
        let beside = folders.iter().filter_map(|folder| Some(folder.join(word.file_name()?)));
        paths.extend(
            std::iter::once(word.to_owned())
                .chain(beside)
                .filter(|path| path.is_file())
                .filter_map(|path| fs::canonicalize(path).ok())
                .take(1),
        );
    }
    paths.sort();
    paths.dedup();
    paths.iter().filter_map(|path| launch_files(path.as_os_str()).ok()).flat_map(flatten).collect()
}

/// The libraries that patterns name by a path, or that lie in one of the command's
/// [`plugin_folders`].
pub fn plugin_files(specs: &ProbeSpecs, command: &[OsString]) -> Files {
    if specs.libraries().next().is_none() {
        return Vec::new();
    }
    let named = specs.libraries().filter(|library| library.contains('/')).map(PathBuf::from);
    let listed = plugin_folders(command)
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
        .map(|entry| entry.path());
    let paths = named.chain(listed.filter(|path| specs.concern(path, false)));
    paths
        .filter_map(|path| Some((ElfFile::open(fs::canonicalize(path).ok()?).ok()?, false)))
        .collect()
}

fn plugin_folders(command: &[OsString]) -> Vec<PathBuf> {
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let named = command[1..].iter().map(Path::new).filter(|path| path.is_file());
    let beside = std::iter::once(Path::new(&command[0])).chain(named).filter_map(Path::parent);
    std::env::split_paths(&listed)
        .chain(beside.chain([Path::new(".")]).map(Path::to_owned))
        .collect()
}

fn flatten(found: LaunchFiles) -> Files {
    let libraries = found.loader.into_iter().chain(found.libraries).map(|file| (file, false));
    std::iter::once((found.program, true)).chain(libraries).collect()
}
