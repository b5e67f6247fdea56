//! The files that a command starts with, and whether a library can be preloaded into it.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use ktau_common::protocol::NOTE_TYPE;
use ktau_core::driver::patch_interface::PATCH_NOTE;
use ktau_core::text::printable;
use ktau_symbols::{ElfFile, Error, LaunchFiles, find_note, launch_files};

/// They start programs that one of their arguments names among other words.
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "make"];
const MOST_ARGUMENTS: usize = 64;

/// Whom the command runs as.
#[derive(Clone, Copy)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
}

impl Identity {
    pub fn own() -> Self {
        Self { uid: rustix::process::getuid().as_raw(), gid: rustix::process::getgid().as_raw() }
    }
}

#[derive(Default)]
pub struct Forecast {
    /// Each with whether it is a program.
    pub files: Vec<(ElfFile, bool)>,
    /// The patterns may be meant for a program that is not known yet.
    pub starts_others: bool,
    /// About those of its programs that cannot be instrumented.
    pub notes: Vec<String>,
}

impl Forecast {
    /// Fails if the command itself is what the patterns are meant for, and cannot be instrumented.
    pub fn of(command: &[OsString], identity: Identity) -> Result<Self> {
        let own = match launch_files(&command[0]) {
            Ok(own) => own,
            Err(error @ (Error::ForeignMachine { .. } | Error::Malformed { .. })) => bail!(error),
            // It cannot be started, as the launch will say, or it is a script without `#!`.
            Err(_) => return Ok(Self { starts_others: true, ..Self::default() }),
        };
        let can_run = |word: &&OsString| {
            !word.as_encoded_bytes().contains(&b'/')
                || Path::new(word).metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
        };
        let arguments = command[1..].iter().take(MOST_ARGUMENTS).filter(can_run);
        let named = arguments.filter_map(|word| launch_files(word).ok()).next();
        let name = Path::new(&command[0]).file_name().and_then(OsStr::to_str);
        let starts_others =
            own.is_script || named.is_some() || name.is_some_and(|name| SHELLS.contains(&name));
        let mut forecast = Self { starts_others, ..Self::default() };
        for programs in [Some(own), named].into_iter().flatten() {
            let path = programs.program.path().display().to_string();
            let loader = programs.loader.as_ref().map(|loader| loader.path().to_string_lossy());
            if loader.is_some_and(|loader| loader.contains("musl")) {
                bail!(
                    "{} is linked with musl, and ktau with glibc: use `sudo ktaud --probe`",
                    printable(&path)
                );
            }
            match obstacle(&programs, identity)
                .map(|why| format!("cannot instrument {path}: {why}"))
            {
                Some(note) if starts_others => forecast.notes.push(note),
                Some(note) => bail!("{}", printable(&note)),
                None => {
                    forecast.files.push((programs.program, true));
                    forecast.files.extend(programs.libraries.into_iter().map(|file| (file, false)));
                }
            }
        }
        Ok(forecast)
    }
}

/// The libraries that patterns name by a path, which `dlopen` may bring.
pub fn named_libraries<'a>(libraries: impl Iterator<Item = &'a str>) -> Vec<(ElfFile, bool)> {
    let paths =
        libraries.filter(|it| it.contains('/')).filter_map(|it| std::fs::canonicalize(it).ok());
    paths.filter_map(|path| Some((ElfFile::open(path).ok()?, false))).collect()
}

fn obstacle(files: &LaunchFiles, identity: Identity) -> Option<&'static str> {
    let program = &files.program;
    let has_note = |kind| find_note(program, "ktau", kind).is_some();
    if program.is_go() {
        Some(
            "it is a Go program, whose stacks move. Leave out --instrument: ktau then finds its \
             functions on stacks",
        )
    } else if files.loader.is_none() {
        Some(
            "it is linked statically, so it loads no library. Use `sudo ktaud --probe`, or link it \
             dynamically",
        )
    } else if gains_privileges(program, identity) {
        Some(
            "it is setuid, setgid or has capabilities, so it preloads no library. Use `sudo ktaud \
             --probe`, or run a plain copy of it",
        )
    } else if has_note(NOTE_TYPE) && !has_note(PATCH_NOTE.1) {
        Some("it is linked with an older libktau.a. Link it again, or use `sudo ktaud --probe`")
    } else {
        None
    }
}

fn gains_privileges(program: &ElfFile, identity: Identity) -> bool {
    let changes_ids = rustix::fs::fstat(program).is_ok_and(|file| {
        file.st_mode & libc::S_ISUID != 0 && file.st_uid != identity.uid
            || file.st_mode & libc::S_ISGID != 0 && file.st_gid != identity.gid
    });
    let capabilities = rustix::fs::fgetxattr(program, "security.capability", &mut [0_u8; 0]);
    changes_ids || identity.uid != 0 && capabilities.is_ok()
}
