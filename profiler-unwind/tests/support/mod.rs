//! Compiles a program, stops it with ptrace, and unwinds it.

#![allow(dead_code, reason = "each test binary uses some of these")]

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use ktau_unwind::{
    AddressSpace, Debuginfod, Frame, Name, Object, Registers, StackCopy, Unwinder, Unwound,
};
use tempfile::TempDir;

pub struct Program {
    pub directory: TempDir,
    pub path: PathBuf,
}

impl Program {
    pub fn compile(source: &str, flags: &[&str]) -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
        let compiler: &[&str] = match source.extension().and_then(OsStr::to_str) {
            Some("rs") => &["rustc", "-O"],
            Some("cpp") => &["g++", "-O2"],
            Some("f90") => &["gfortran", "-O2"],
            Some("go") => &["go", "build"],
            _ => &["gcc", "-O2"],
        };
        let directory = tempfile::tempdir().unwrap();
        let program = Self { path: directory.path().join("program"), directory };
        program.run(&[compiler, flags, &["-o", "program", source.to_str().unwrap()]].concat());
        program
    }

    /// Runs a tool in the program's directory, and returns what it printed.
    pub fn run(&self, words: &[&str]) -> String {
        let output = Command::new(words[0]).args(&words[1..]).current_dir(&self.directory).output();
        let output = output.unwrap_or_else(|error| panic!("{words:?}: {error}"));
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The program, stopped before its first instruction.
    pub fn start(&self, arguments: &[&str]) -> Tracee {
        let mut command = Command::new(&self.path);
        // SAFETY: the child only makes a system call.
        unsafe {
            command.args(arguments).pre_exec(|| {
                libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0);
                Ok(())
            })
        };
        let tracee = Tracee {
            child: command.spawn().unwrap(),
            objects: HashMap::new(),
            vdso: Arc::new(Object::vdso().unwrap()),
            space: AddressSpace::default(),
            unwinder: Unwinder::default(),
        };
        assert_eq!(tracee.wait(), Some(libc::SIGTRAP));
        tracee
    }
}

pub struct Tracee {
    child: Child,
    objects: HashMap<PathBuf, Arc<Object>>,
    vdso: Arc<Object>,
    pub space: AddressSpace,
    unwinder: Unwinder,
}

impl Tracee {
    /// Runs to the next call of `getppid`, with which the programs mark a place.
    pub fn run_to_mark(&mut self) -> &mut Self {
        let mut signal = 0;
        loop {
            self.request(libc::PTRACE_SYSCALL, signal as usize);
            signal = Some(self.wait().unwrap()).filter(|&it| it != libc::SIGTRAP).unwrap_or(0);
            let saved = self.saved_registers();
            if self.is_at_mark() && saved[10] as i64 == -i64::from(libc::ENOSYS) {
                self.read_mappings();
                return self;
            }
        }
    }

    pub fn is_at_mark(&self) -> bool {
        self.saved_registers()[15] == libc::SYS_getppid as u64
    }

    /// False once the program has ended.
    pub fn step(&mut self) -> bool {
        self.request(libc::PTRACE_SINGLESTEP, 0);
        self.wait().is_some()
    }

    pub fn read_mappings(&mut self) {
        for mapped in ktau_symbols::mapped_files(self.child.id()).unwrap() {
            let object = self.objects.entry(mapped.path.clone());
            let object = object.or_insert_with(|| Arc::new(Object::new(mapped.open().unwrap())));
            for mapping in mapped.mappings.iter().filter(|mapping| mapping.executable) {
                let bias = object.bias(&(mapping.start..mapping.end), mapping.offset);
                self.space.map(mapping.start..mapping.end, Arc::clone(object), bias);
            }
        }
        self.space.load(&self.vdso, Object::vdso_addresses(self.child.id()).unwrap().start);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A file that it has mapped.
    pub fn object(&self, path: &Path) -> &Object {
        &self.objects[path]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.saved_registers()[21]
    }

    pub fn registers(&self) -> Registers {
        Registers::from_pt_regs(self.saved_registers().first_chunk().unwrap())
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.words(address, 1).first().map(|&(_, word)| word)
    }

    /// Up to `count` words from `start` on, each with its address.
    pub fn words(&self, start: u64, count: usize) -> Vec<(u64, u64)> {
        let mut bytes = vec![0; 8 * count];
        let memory = File::open(format!("/proc/{}/mem", self.child.id())).unwrap();
        let read = memory.read_at(&mut bytes, start).unwrap_or(0);
        let words = bytes[..read].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        (start..).step_by(8).zip(words).collect()
    }

    pub fn stack(&self) -> StackCopy {
        StackCopy { words: self.words(self.registers().stack_pointer(), 1 << 15), top: 0 }
    }

    pub fn unwind(&mut self) -> Unwound {
        self.unwind_copy(&self.stack())
    }

    pub fn unwind_copy(&mut self, stack: &StackCopy) -> Unwound {
        self.unwinder.unwind(&self.space, &self.registers(), stack)
    }

    fn saved_registers(&self) -> [u64; 27] {
        let mut saved = [0_u64; 27];
        self.request(libc::PTRACE_GETREGS, saved.as_mut_ptr() as usize);
        saved
    }

    fn request(&self, request: u32, data: usize) {
        // SAFETY: the only request that writes is given room for the registers.
        assert_eq!(unsafe { libc::ptrace(request, self.child.id(), 0, data) }, 0);
    }

    /// The signal that stopped it.
    fn wait(&self) -> Option<i32> {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        unsafe { libc::waitpid(self.child.id() as i32, &raw mut status, 0) };
        libc::WIFSTOPPED(status).then(|| libc::WSTOPSIG(status))
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

/// The functions that lie in the program itself, the outermost first.
pub fn functions(unwound: &Unwound, debuginfod: &Debuginfod) -> Vec<Arc<Name>> {
    let names = unwound.frames.iter().rev().flat_map(|frame| match frame {
        Frame::Native { object, address } if object.path().ends_with("program") => {
            object.names(*address, debuginfod).to_vec()
        }
        _ => Vec::new(),
    });
    names.collect()
}

/// Their names, each followed by a semicolon.
pub fn path(unwound: &Unwound) -> String {
    functions(unwound, &Debuginfod::default()).iter().map(|it| format!("{};", it.name)).collect()
}
