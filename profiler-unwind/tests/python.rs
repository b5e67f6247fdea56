//! Each version of CPython: its layout against its headers, and the stack of a running one.

mod support;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use ktau_symbols::ElfFile;
use ktau_unwind::{Frame, Object, Python};
use support::{Program, Tracee};

/// conda-forge's, which `cargo xtask test` installs, and Debian's, which is static and stripped.
fn interpreters() -> impl Iterator<Item = Interpreter> {
    let names = (9..=14).map(|minor| format!("cpython-3.{minor}"));
    names.chain(["/usr/bin/python3".to_owned()]).filter_map(|name| {
        let found = Interpreter::new(&name);
        if found.is_none() {
            let why = format!("{name} is not installed: xtask needs micromamba");
            assert!(std::env::var_os("CI").is_none_or(|ci| ci != "true"), "{why}");
            let _ = writeln!(std::io::stderr(), "SKIPPED in part: {why}");
        }
        found
    })
}

struct Interpreter {
    program: PathBuf,
    headers: String,
}

impl Interpreter {
    fn new(name: &str) -> Option<Self> {
        let script = "import sys, sysconfig; print(sys.executable, sysconfig.get_path('include'))";
        let output =
            String::from_utf8(Command::new(name).args(["-c", script]).output().ok()?.stdout);
        let (program, headers) = output.as_ref().unwrap().trim().split_once(' ')?;
        Some(Self { program: std::fs::canonicalize(program).unwrap(), headers: headers.to_owned() })
    }

    /// The names on its stack when it calls `getppid`, outermost first. A run of native frames is
    /// one `-`.
    fn stack(&self, script: &str) -> (Vec<String>, bool) {
        let program =
            Program { directory: tempfile::tempdir().unwrap(), path: self.program.clone() };
        let mut tracee = program.start(&["-S", "-c", script]);
        let mut unwound = tracee.run_to_mark().unwind();
        let is_whole = weave(&tracee, &mut unwound.frames, unwound.is_whole);
        let names = unwound.frames.iter().rev().map(|frame| match frame {
            Frame::Named(name) => format!("{} {}:{}", name.name, name.file, name.line),
            _ => "-".to_owned(),
        });
        let mut names: Vec<String> = names.collect();
        names.dedup_by(|one, other| one == "-" && other == "-");
        (names, is_whole)
    }
}

fn weave(tracee: &Tracee, frames: &mut Vec<Frame>, is_whole: bool) -> bool {
    let mut files = ktau_symbols::mapped_files(tracee.pid()).unwrap().into_iter();
    let found = files.find_map(|file| {
        let code = file.mappings.iter().find(|mapping| mapping.executable)?;
        let object = tracee.object(&file.path);
        object.python().map(|_| (object, object.bias(&(code.start..code.end), code.offset)))
    });
    let (object, bias) = found.unwrap();
    let python = python_in(object);
    let memory = File::open(format!("/proc/{}/mem", tracee.pid())).unwrap();
    let (words, records) = python.read_stack(&memory, bias, tracee.thread_pointer());
    let name_of = |key| {
        let record = records.iter().find(|record| record.key == key)?;
        python.name(record, object, bias).map(Arc::new)
    };
    python.weave(object, &words, name_of, frames, is_whole)
}

fn python_in(object: &Object) -> &Python {
    object.python().unwrap().as_ref().unwrap()
}

#[test]
fn every_offset_is_that_of_the_headers() {
    for Interpreter { program, headers } in interpreters() {
        let (public, internal) = (format!("-I{headers}"), format!("-I{headers}/internal"));
        let printer = Program::compile("python_layout.c", &[&public, &internal]);
        let layout = python_in(&Object::new(ElfFile::open(&program).unwrap())).layout;
        assert_eq!(format!("{layout:#?}\n"), printer.run(&["./program"]), "{program:?}");
    }
}

#[test]
fn functions_lie_between_the_native_frames_that_run_them() {
    let script = "import posix
def größe(_):
    posix.getppid()
def 排序():
    sorted([1], key=größe)
def steps():
    yield 排序()
list(steps())";
    for interpreter in interpreters() {
        let (mut names, is_whole) = interpreter.stack(script);
        // Since 3.11, one function calls another without the evaluator's being called.
        if names[4] == "-" {
            names.remove(4);
        }
        let expected =
            "-,<module> <string>:1,-,steps <string>:6,排序 <string>:4,-,größe <string>:2,-";
        assert_eq!((&*names.join(","), is_whole), (expected, true), "{:?}", interpreter.program);
    }
}

#[test]
fn a_stack_past_the_limit_keeps_its_innermost_frames_and_is_not_whole() {
    let script = "import posix, sys
def down(depth):
    down(depth - 1) if depth else posix.getppid()
sys.setrecursionlimit(2000)
down(1100)";
    for interpreter in interpreters() {
        let (names, is_whole) = interpreter.stack(script);
        let functions: Vec<_> = names.iter().filter(|name| *name != "-").collect();
        assert!(!is_whole && functions.iter().all(|name| *name == "down <string>:2"));
        assert_eq!(functions.len(), 1022, "{:?}", interpreter.program);
    }
}

#[test]
fn other_files_have_no_interpreter_whatever_they_are_called() {
    let program = Program::compile("calls.c", &[]);
    program.run(&["cp", "program", "python3.11"]);
    let file = ElfFile::open(program.directory.path().join("python3.11")).unwrap();
    assert!(Object::new(file).python().is_none());
}
