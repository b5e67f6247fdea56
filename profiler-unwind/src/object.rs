//! A file of code, with its tables.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ktau_core::text;
use ktau_symbols::{ElfFile, Root, Variables};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::arch::{Arch, Native};
use crate::cfi::CallFrames;
use crate::go::GoTable;
use crate::names::{Debuginfod, Name, Symbols};
use crate::python::{Python, UnknownPython};
use crate::rule::Rule;

/// A program or a library. It keeps its file open, and equals only itself.
pub struct Object {
    serial: u64,
    path: PathBuf,
    file: Option<ElfFile>,
    entry_point: u64,
    call_frames: OnceLock<CallFrames>,
    go: OnceLock<Option<GoTable>>,
    python: OnceLock<Option<Result<Python, UnknownPython>>>,
    symbols: Mutex<Option<Symbols>>,
    symbol_bytes: OnceLock<usize>,
    variables: OnceLock<Variables>,
}

impl Object {
    /// Reads no table yet.
    pub fn new(file: ElfFile) -> Self {
        let (path, entry_point) = (file.path().to_owned(), file.entry_point());
        Self { file: Some(file), entry_point, ..Self::unreadable(path) }
    }

    /// A file of which only the path is known. Its addresses are offsets.
    pub fn unreadable(path: PathBuf) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            path,
            file: None,
            entry_point: 0,
            call_frames: OnceLock::new(),
            go: OnceLock::new(),
            python: OnceLock::new(),
            symbols: Mutex::new(None),
            symbol_bytes: OnceLock::new(),
            variables: OnceLock::new(),
        }
    }

    /// The code that the kernel maps into every 64-bit process, copied from this one.
    pub fn vdso() -> Option<Self> {
        let addresses = Self::vdso_addresses(std::process::id())?;
        let mut image = vec![0; addresses.end.checked_sub(addresses.start)? as usize];
        File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, addresses.start).ok()?;
        let mut copy = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
        copy.write_all(&image).ok()?;
        ElfFile::new(copy, "[vdso]".into(), Root::default()).ok().map(Self::new)
    }

    /// Where a running process has that code. The start is its bias.
    pub fn vdso_addresses(pid: u32) -> Option<Range<u64>> {
        let maps = text::from_bytes(&std::fs::read(format!("/proc/{pid}/maps")).ok()?);
        let line = maps.lines().find(|line| line.ends_with(" [vdso]") && !line.contains('/'))?;
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    }

    /// As its process sees it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if it could not be read.
    pub fn file(&self) -> Option<&ElfFile> {
        self.file.as_ref()
    }

    /// Where it starts, if it is a program or a dynamic loader.
    pub fn entry_point(&self) -> u64 {
        self.entry_point
    }

    /// The dynamic loader that a program asks for.
    pub fn loader(&self) -> Option<PathBuf> {
        let name = self.file()?.segment(object::elf::PT_INTERP)?.bytes;
        Some(std::ffi::OsStr::from_bytes(name.split(|&byte| byte == 0).next()?).into())
    }

    /// The addresses of its code.
    pub fn code(&self) -> impl Iterator<Item = Range<u64>> {
        self.file.iter().flat_map(ElfFile::code_segments).map(|(addresses, _)| addresses)
    }

    /// The bias of an executable mapping of the file from `offset` on.
    pub fn bias(&self, addresses: &Range<u64>, offset: u64) -> u64 {
        let end = offset.saturating_add(addresses.end.saturating_sub(addresses.start));
        let mut segments = self.file.iter().flat_map(ElfFile::code_segments);
        let mapped = segments.find(|(code, start)| {
            *start < end && offset < start.saturating_add(code.end - code.start)
        });
        let address_less_offset = mapped.map_or(0, |(code, start)| code.start.wrapping_sub(start));
        addresses.start.wrapping_sub(offset).wrapping_sub(address_less_offset)
    }

    /// The addresses of the functions that Go's compiler made, which all keep frame pointers.
    pub fn go_code(&self) -> Option<Range<u64>> {
        self.go().map(GoTable::code)
    }

    /// The CPython interpreter that it holds, if any.
    pub fn python(&self) -> Option<&Result<Python, UnknownPython>> {
        self.python.get_or_init(|| Python::find(self.file()?, || self.call_frames())).as_ref()
    }

    /// The function at an address, and then each function inlined there. Never empty.
    pub fn names(&self, address: u64, debuginfod: &Debuginfod) -> Arc<[Arc<Name>]> {
        let mut symbols = self.symbols.lock().unwrap_or_else(PoisonError::into_inner);
        let symbols = symbols.get_or_insert_with(|| {
            Symbols::load(
                text::from_bytes(self.path.as_os_str().as_bytes()),
                self.file(),
                debuginfod,
            )
        });
        self.symbol_bytes.get_or_init(|| symbols.bytes());
        symbols.names(address, || self.name_without_symbols(address))
    }

    /// The name and the addresses of the static variable at an address. Without a symbol, it is
    /// `FILE+0xADDRESS`.
    pub fn variable(&self, address: u64) -> Option<(String, Range<u64>)> {
        let file = self.file().filter(|file| file.has_data_at(address))?;
        let named = self.variables.get_or_init(|| Variables::read(file)).at(address);
        Some(named.unwrap_or_else(|| (self.place(address), address..address.saturating_add(1))))
    }

    /// About how much memory the tables take that have been read so far.
    pub fn bytes(&self) -> usize {
        let go = self.go.get().and_then(Option::as_ref).map(GoTable::bytes);
        let tables =
            [self.call_frames.get().map(CallFrames::bytes), go, self.symbol_bytes.get().copied()];
        tables.into_iter().chain([self.variables.get().map(Variables::bytes)]).flatten().sum()
    }

    /// Go's own table survives stripping. Elsewhere the unwind table still tells where the
    /// function starts.
    fn name_without_symbols(&self, address: u64) -> (Name, bool) {
        if let Some(name) = self.go().and_then(|go| go.name(address)) {
            return (name, true);
        }
        let function = self.call_frames().and_then(|frames| frames.function(address));
        let start = match function {
            Some(function) => function.start,
            None if self.is_start_up_code(address) => self.entry_point,
            None => address,
        };
        let offset = self.file().and_then(|file| file.file_offset(start)).unwrap_or(start);
        (Name { name: self.place(offset), ..Name::default() }, false)
    }

    fn place(&self, number: u64) -> String {
        let file = text::from_bytes(self.path.file_name().unwrap_or_default().as_bytes());
        format!("{file}+{number:#x}")
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// How to find the caller of the code at an address, if any table says.
    pub(crate) fn rule(&self, address: u64) -> Option<Rule> {
        let described = self.go().and_then(|go| go.rule(address));
        described.or_else(|| self.call_frames()?.rule(address)).or_else(|| {
            if self.call_frames()?.is_in_initialiser(address) {
                return Some(Native::rule_of_initialiser());
            }
            if let Some(rule) = Native::rule_of_signal_return(self.file()?, address) {
                return Some(rule);
            }
            // A coroutine's first function is made to return to the very start of another.
            let next = || self.call_frames()?.function(address.checked_add(1)?);
            (self.is_start_up_code(address) || next().is_some()).then(Rule::outermost)
        })
    }

    fn is_start_up_code(&self, address: u64) -> bool {
        self.entry_point != 0 && address.wrapping_sub(self.entry_point) < Native::START_UP_BYTES
    }

    pub(crate) fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::read(self.file()?)).as_ref()
    }

    fn call_frames(&self) -> Option<&CallFrames> {
        self.file().map(|file| self.call_frames.get_or_init(|| CallFrames::read(file)))
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path.fmt(formatter)
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.serial.hash(state);
    }
}
