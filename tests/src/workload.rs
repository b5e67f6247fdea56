//! The programs that tests profile: `tests/workloads/NAME.c` or `.cpp`, compiled when out of date.
//!
//! A workload is linked with `libktau.a`, unless a line of its source says otherwise:
//!
//! ```text
//! // link: shared          with libktau.so
//! // link: none            without the library
//! // flags: -shared -fPIC  further options for the compiler
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, thread};

use crate::{Process, in_guest};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
const HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../profiler-client/include");

/// A product of `cargo build`, such as `ktaud`, `libktau.so` or a workload written in Rust.
#[track_caller]
pub fn built(name: &str) -> PathBuf {
    let path = build_directory().join(name);
    assert!(path.exists(), "{} is not built: use `cargo xtask test`", path.display());
    path
}

fn build_directory() -> PathBuf {
    let mut path = env::current_exe().expect("/proc is mounted");
    path.pop();
    if path.ends_with("deps") {
        path.pop();
    }
    path
}

/// The command that runs a workload. The first argument usually picks one of its modes.
pub fn workload(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(workload_path(name));
    command.args(arguments);
    command
}

/// The compiled form of a workload.
pub fn workload_path(name: &str) -> PathBuf {
    let program = build_directory().join("workloads").join(name);
    // Guests have no compiler, and are given every workload ready made.
    if !in_guest() {
        let source = sources().find(|path| path.file_stem().is_some_and(|stem| stem == name));
        update(&source.unwrap_or_else(|| panic!("{SOURCES} has no workload {name}")), &program);
    }
    program
}

/// Compiles every workload that is out of date.
pub fn build_workloads() {
    let names: Vec<_> =
        sources().filter_map(|path| path.file_stem()?.to_str().map(String::from)).collect();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for share in names.chunks(names.len().div_ceil(cores)) {
            scope.spawn(move || share.iter().for_each(|name| drop(workload_path(name))));
        }
    });
}

fn files(folder: &str, extensions: &[&str]) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder}: {error}"));
    let paths = entries.map(|entry| entry.expect("the folder is readable").path());
    paths.filter(|path| path.extension().is_some_and(|end| extensions.iter().any(|e| end == *e)))
}

fn sources() -> impl Iterator<Item = PathBuf> {
    files(SOURCES, &["c", "cpp"])
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn update(source: &Path, program: &Path) {
    let lock = File::open(source).expect("the source is readable");
    lock.lock().expect("files can be locked");
    let libraries = [built("libktau.a"), built("libktau.so")];
    let headers = files(SOURCES, &["h"]).chain(files(HEADERS, &["h"]));
    let mut inputs = headers.chain(libraries).chain([source.to_owned()]);
    if inputs.all(|input| modified(&input) <= modified(program)) {
        return;
    }
    fs::create_dir_all(build_directory().join("workloads")).expect("the folder can be made");
    // Another test may be running the old program.
    let fresh = program.with_extension("new");
    Process::run(compiler(source).arg("-o").arg(&fresh)).success();
    fs::rename(fresh, program).expect("the compiler wrote it");
}

fn compiler(source: &Path) -> Command {
    let text = fs::read_to_string(source).expect("the source is text");
    let setting = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let mut compiler =
        Command::new(if source.extension() == Some("c".as_ref()) { "cc" } else { "c++" });
    compiler.args([
        "-O1",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pthread",
        "-D_GNU_SOURCE",
        "-I",
        HEADERS,
    ]);
    // Binding a symbol at its first call would fault pages in, inside some region.
    compiler.arg("-Wl,-z,now,--gc-sections,--strip-debug");
    compiler.args(setting("// flags:").unwrap_or_default().split_whitespace()).arg(source);
    match setting("// link:") {
        None => compiler.arg(built("libktau.a")).args(["-ldl", "-lm"]),
        Some("shared") => {
            compiler.arg("-L").arg(build_directory()).args(["-lktau", "-Wl,-rpath,$ORIGIN/.."])
        }
        Some("none") => &mut compiler,
        Some(other) => panic!("{}: no such way to link: {other}", source.display()),
    };
    compiler
}
