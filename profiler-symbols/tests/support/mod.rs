//! Compiles the programs that the tests read.

#![allow(dead_code, reason = "each test binary uses some of these")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use ktau_symbols::{Binary, ElfFile, Function, ProbePlan, Refusal};
use tempfile::TempDir;

/// Runs a tool to a successful end and returns what it printed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub struct Program {
    pub directory: TempDir,
    pub path: PathBuf,
}

impl Program {
    pub fn compile(source: &str, flags: &[&str]) -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
        let compiler = match source.extension().and_then(OsStr::to_str) {
            Some("rs") => "rustc",
            Some("cpp") => "g++",
            _ => "gcc",
        };
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap().join("program");
        run(Command::new(compiler).arg(source).args(flags).arg("-o").arg(&path));
        Self { directory, path }
    }

    /// Runs `objcopy` on the program, in its directory.
    pub fn objcopy(&self, arguments: &[&str]) {
        run(Command::new("objcopy").arg("program").args(arguments).current_dir(&self.directory));
    }

    pub fn load(&self) -> Binary {
        Binary::load(ElfFile::open(&self.path).unwrap()).unwrap()
    }
}

pub fn names(binary: &Binary, pattern: &str) -> Vec<String> {
    let found = binary.matching(&pattern.parse().unwrap());
    let mut names: Vec<_> = found.into_iter().map(|function| function.name).collect();
    names.sort();
    names
}

pub fn function(binary: &Binary, name: &str) -> Function {
    let mut found = binary.find(&name.parse().unwrap()).unwrap();
    assert_eq!(found.len(), 1, "{name}");
    found.remove(0)
}

pub fn plan(binary: &Binary, name: &str) -> Result<ProbePlan, Refusal> {
    binary.plan(&function(binary, name))
}
