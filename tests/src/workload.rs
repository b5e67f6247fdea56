//! The programs that tests profile: `tests/workloads/NAME.c` or `.cpp`, compiled when out of date.
//!
//! A workload is linked with `libktau.a`, unless a line of its source says otherwise:
//!
//! ```text
//! // link: shared          with libktau.so
//! // link: none            without the library
//! // flags: -shared -fPIC  further options for the compiler
//! // only: x86_64          not compiled ahead of the tests for another machine
//! ```

use std::env::consts::ARCH;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, thread};

use crate::{Process, in_guest};

/// The root of the checkout.
pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
const HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../profiler-client/include");

/// The programs and libraries of one commit, and its sources.
pub struct Build {
    folder: PathBuf,
    sources: PathBuf,
    architecture: String,
}

/// How a workload takes in the library.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Static,
    Shared,
    None,
}

impl Build {
    /// That of this checkout.
    pub fn current() -> Self {
        Self { folder: build_directory(), sources: CHECKOUT.into(), architecture: ARCH.into() }
    }

    /// That of this checkout for guests of an architecture, such as `aarch64`.
    pub fn for_guests(architecture: &str, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), architecture: architecture.into(), ..Self::current() }
    }

    /// Another commit, as xtask has built it into `folder`.
    pub fn of_revision(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            sources: folder.with_file_name("source"),
            ..Self::current()
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> PathBuf {
        let path = self.folder.join(name);
        assert!(path.exists(), "{} is not built: use `cargo xtask test`", path.display());
        path
    }

    /// A path in its checkout.
    pub fn source(&self, path: &str) -> PathBuf {
        self.sources.join(path)
    }

    pub fn headers(&self) -> PathBuf {
        self.source("profiler-client/include")
    }

    /// Compiles a workload of this checkout with this build's headers and library, into a new
    /// folder inside `parent`. `link` overrides what the workload's source says.
    pub fn compile(&self, name: &str, link: Option<Link>, parent: &Path) -> PathBuf {
        let folder = tempfile::tempdir_in(parent).expect("the folder can be made").keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("it is ours");
        let program = folder.join(name);
        let mut compiler = compiler(&source_of(name), self, link);
        compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&self.folder);
        Process::run(compiler.arg("-o").arg(&program)).success();
        program
    }
}

/// A product of `cargo build`, such as `ktaud`, `libktau.so` or a workload written in Rust.
#[track_caller]
pub fn built(name: &str) -> PathBuf {
    Build::current().file(name)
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
    let build = Build::current();
    // Guests have no compiler, and are given every workload ready made.
    if !in_guest() {
        update(&source_of(name), &build);
    }
    build.folder.join("workloads").join(name)
}

/// Compiles every workload of a build that is out of date.
pub fn build_workloads(build: &Build) {
    let suits =
        |source: &PathBuf| setting(source, "only").is_none_or(|it| it == build.architecture);
    let sources: Vec<_> = sources().filter(suits).collect();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for share in sources.chunks(sources.len().div_ceil(cores)) {
            scope.spawn(move || share.iter().for_each(|source| update(source, build)));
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

fn source_of(name: &str) -> PathBuf {
    let source = sources().find(|path| path.file_stem().is_some_and(|stem| stem == name));
    source.unwrap_or_else(|| panic!("{SOURCES} has no workload {name}"))
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn update(source: &Path, build: &Build) {
    let folder = build.folder.join("workloads");
    let program = &folder.join(source.file_stem().expect("it is a file"));
    let lock = File::open(source).expect("the source is readable");
    lock.lock().expect("files can be locked");
    let libraries = [build.file("libktau.a"), build.file("libktau.so")];
    let headers = files(SOURCES, &["h"]).chain(files(HEADERS, &["h"]));
    let mut inputs = headers.chain(libraries).chain([source.to_owned()]);
    if inputs.all(|input| modified(&input) <= modified(program)) {
        return;
    }
    fs::create_dir_all(folder).expect("the folder can be made");
    // Another test may be running the old program.
    let fresh = program.with_extension("new");
    Process::run(compiler(source, build, None).arg("-o").arg(&fresh)).success();
    fs::rename(fresh, program).expect("the compiler wrote it");
}

/// What a line such as `// link: none` says.
fn setting(source: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(source).expect("the source is text");
    let start = format!("// {name}:");
    text.lines().find_map(|line| Some(line.strip_prefix(&start)?.trim().to_owned()))
}

fn compiler(source: &Path, build: &Build, link: Option<Link>) -> Command {
    let is_c = source.extension() == Some("c".as_ref());
    let mut compiler = Command::new(match build.architecture.as_str() {
        ARCH => if is_c { "cc" } else { "c++" }.to_owned(),
        other => format!("{other}-linux-gnu-{}", if is_c { "gcc" } else { "g++" }),
    });
    compiler.args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-D_GNU_SOURCE"]);
    if build.architecture == "aarch64" {
        // As distributions do. A CPU without pointer authentication ignores it.
        compiler.arg("-mbranch-protection=standard");
    }
    compiler.arg("-I").arg(build.headers());
    // Binding a symbol at its first call would fault pages in, inside some region.
    compiler.arg("-Wl,-z,now,--gc-sections,--strip-debug");
    compiler.args(setting(source, "flags").unwrap_or_default().split_whitespace()).arg(source);
    let link = link.unwrap_or_else(|| match setting(source, "link").as_deref() {
        None => Link::Static,
        Some("shared") => Link::Shared,
        Some("none") => Link::None,
        Some(other) => panic!("{}: no such way to link: {other}", source.display()),
    });
    match link {
        Link::Static => compiler.arg(build.file("libktau.a")).args(["-ldl", "-lm"]),
        Link::Shared => {
            compiler.arg("-L").arg(&build.folder).args(["-lktau", "-Wl,-rpath,$ORIGIN/.."])
        }
        Link::None => &mut compiler,
    };
    compiler
}
