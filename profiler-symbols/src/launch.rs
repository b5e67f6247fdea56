//! The files that a command will map when it starts, found without running anything.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use object::LittleEndian as LE;
use object::elf::{self, Dyn64};

use crate::arch::MACHINE;
use crate::elf::{entries, string_at};
use crate::{ElfFile, Error, Result, Root};

/// Where dynamic loaders look last.
const LIBRARY_DIRECTORIES: [&str; 5] =
    ["/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib"];
const LONGEST_PATH: usize = 4096;
const MOST_LIBRARIES: usize = 512;
const MOST_DIRECTORIES: usize = 256;

/// What a command maps before `main`. Paths have their symbolic links resolved, as in `maps`.
#[derive(Debug)]
pub struct LaunchFiles {
    /// The program; for a script, the interpreter that its `#!` line names.
    pub program: ElfFile,
    /// The command is a script, so a pattern may well be meant for a program that it starts.
    pub is_script: bool,
    /// The dynamic loader, unless the program is static.
    pub loader: Option<ElfFile>,
    /// Preloaded and needed libraries, without the loader and those that were not found.
    pub libraries: Vec<ElfFile>,
}

/// Finds `command` as `execvp` would, and its libraries as the dynamic loader would, going by the
/// caller's `PATH`, `LD_PRELOAD` and `LD_LIBRARY_PATH`.
///
/// This is a forecast: it knows nothing of `dlopen` or of `glibc-hwcaps` directories.
pub fn launch_files(command: &OsStr) -> Result<LaunchFiles> {
    let mut path = find_program(command)?;
    let mut is_script = false;
    // The kernel follows this many scripts that are each other's interpreters.
    for _ in 0..5 {
        let Some(interpreter) = script_interpreter(&path) else { break };
        (path, is_script) = (interpreter, true);
    }
    let program = open_resolved(&path)?;
    let loader = loader_path(&program).and_then(|path| open_resolved(&path).ok());
    let libraries = loader.as_ref().map(|loader| libraries(&program, loader)).unwrap_or_default();
    Ok(LaunchFiles { program, is_script, loader, libraries })
}

fn open_resolved(path: &Path) -> Result<ElfFile> {
    ElfFile::open(fs::canonicalize(path).map_err(|cause| Error::Io { path: path.into(), cause })?)
}

fn find_program(command: &OsStr) -> Result<PathBuf> {
    if command.as_bytes().contains(&b'/') {
        return Ok(command.into());
    }
    let can_run =
        |status: fs::Metadata| status.is_file() && status.permissions().mode() & 0o111 != 0;
    env::split_paths(&env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into()))
        .map(|directory| directory.join(command))
        .find(|path| fs::metadata(path).is_ok_and(can_run))
        .ok_or_else(|| Error::NoSuchProgram { program: command.into() })
}

fn read_start(path: &Path, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    Root::default().open(path).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn script_interpreter(path: &Path) -> Option<PathBuf> {
    let start = read_start(path, 256)?;
    let word =
        start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(OsStr::from_bytes(word).into())
}

fn loader_path(program: &ElfFile) -> Option<PathBuf> {
    let segment = program.segments.iter().find(|segment| segment.kind == elf::PT_INTERP)?;
    let bytes = program.read(segment.offset, segment.file_size.min(LONGEST_PATH as u64)).ok()?;
    Some(OsStr::from_bytes(string_at(&bytes, 0, LONGEST_PATH)?).into())
}

/// What one file's dynamic section asks for.
#[derive(Default)]
struct Needs {
    names: Vec<OsString>,
    /// Searched before `LD_LIBRARY_PATH`, and handed down to the libraries' own needs.
    rpath: Vec<PathBuf>,
    /// Searched after it. Having one turns every `rpath` off for this file's needs.
    runpath: Vec<PathBuf>,
}

fn needs_of(file: &ElfFile) -> Option<Needs> {
    let segment = file.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC)?;
    let table = file.read(segment.offset, segment.file_size.min(64 << 10)).ok()?;
    let values = |tag: u32| {
        entries::<Dyn64<LE>>(&table)
            .iter()
            .take_while(|entry| entry.d_tag.get(LE) != 0)
            .filter(move |entry| entry.d_tag.get(LE) == u64::from(tag))
            .map(|entry| entry.d_val.get(LE))
    };
    let strings = file.file_offset(values(elf::DT_STRTAB).next()?)?;
    let string = |offset: u64| {
        let start = strings.checked_add(offset)?;
        let bytes = file.read(start, file.length.checked_sub(start)?.min(16 << 10)).ok()?;
        Some(OsString::from_vec(string_at(&bytes, 0, bytes.len())?.to_vec()))
    };
    let origin = file.path().parent()?;
    let directories = |tag| match values(tag).find_map(string) {
        Some(list) => {
            env::split_paths(&list).take(MOST_DIRECTORIES).map(|d| expand(d, origin)).collect()
        }
        None => Vec::new(),
    };
    Some(Needs {
        names: values(elf::DT_NEEDED).take(MOST_LIBRARIES).filter_map(string).collect(),
        rpath: directories(elf::DT_RPATH),
        runpath: directories(elf::DT_RUNPATH),
    })
}

fn expand(directory: PathBuf, origin: &Path) -> PathBuf {
    match directory.strip_prefix("$ORIGIN").or_else(|_| directory.strip_prefix("${ORIGIN}")) {
        Ok(rest) => origin.join(rest),
        Err(_) => directory,
    }
}

fn libraries(program: &ElfFile, loader: &ElfFile) -> Vec<ElfFile> {
    let from_environment: Vec<_> =
        env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    let cache = read_start(Path::new("/etc/ld.so.cache"), 64 << 20).unwrap_or_default();
    let mut first = needs_of(program).unwrap_or_default();
    let preload = env::var_os("LD_PRELOAD").unwrap_or_default();
    let preloaded = preload.as_bytes().split(|byte| b": ".contains(byte));
    first
        .names
        .splice(..0, preloaded.filter(|n| !n.is_empty()).map(|n| OsStr::from_bytes(n).into()));

    let mut found = Vec::new();
    let mut asked = HashSet::new();
    let mut opened = HashSet::from([program.id(), loader.id()]);
    let mut queue = VecDeque::from([first]);
    while let Some(needs) = queue.pop_front() {
        let rpath = if needs.runpath.is_empty() { &needs.rpath[..] } else { &[] };
        for name in &needs.names {
            if asked.len() == MOST_LIBRARIES || !asked.insert(name.clone()) {
                continue;
            }
            let library = if name.as_bytes().contains(&b'/') {
                open_resolved(Path::new(name)).ok()
            } else {
                (rpath.iter().chain(&from_environment).chain(&needs.runpath))
                    .map(|directory| directory.join(name))
                    .chain(cached_paths(&cache, name))
                    .chain(
                        MACHINE
                            .library_directories
                            .iter()
                            .chain(&LIBRARY_DIRECTORIES)
                            .map(|d| Path::new(d).join(name)),
                    )
                    .find_map(|path| open_resolved(&path).ok())
            };
            let Some(library) = library.filter(|library| opened.insert(library.id())) else {
                continue;
            };
            let mut next = needs_of(&library).unwrap_or_default();
            next.rpath.extend(needs.rpath.iter().take(MOST_DIRECTORIES).cloned());
            queue.push_back(next);
            found.push(library);
        }
    }
    found
}

/// Looks a name up in glibc's cache. That has a 48-byte header with the count at 20, then 24-byte
/// entries: flags, offset of the name, offset of the path, a spare word, and required CPU features.
fn cached_paths<'a>(cache: &'a [u8], name: &'a OsStr) -> impl Iterator<Item = PathBuf> + 'a {
    let word = |bytes: &[u8], at| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let count = word(cache, 20).filter(|_| cache.starts_with(b"glibc-ld.so.cache1.1"));
    let table = cache.get(48..).unwrap_or_default();
    table.chunks_exact(24).take(count.unwrap_or(0) as usize).filter_map(move |entry| {
        let string = |at| string_at(cache, word(entry, at)?.into(), LONGEST_PATH);
        let suits_any_cpu = entry.ends_with(&[0; 8]);
        (string(4)? == name.as_bytes() && suits_any_cpu)
            .then_some(OsStr::from_bytes(string(8)?).into())
    })
}
