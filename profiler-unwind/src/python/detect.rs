//! Finds the interpreter in a program or library, by the symbols that even a stripped one exports.

use std::collections::HashMap;
use std::ops::Range;

use ktau_common::stack::python::{Memory, PythonLayout};
use ktau_symbols::ElfFile;
use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, Sym64};

use super::layouts::{self, DEBUG_OFFSETS_WORDS};
use super::memory::FileMemory;
use crate::arch::{Arch, Native};
use crate::cfi::CallFrames;

/// A function has a few jumps to others, and bytes that only look like jumps.
const LEAST_JUMPS_TO_COLD_PART: usize = 16;
const MAX_EVALUATOR_BYTES: u64 = 4 << 20;

/// The interpreter in a file.
#[derive(Clone, Debug)]
pub struct Python {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// Where its structures have their fields.
    pub layout: PythonLayout,
    /// `_PyEval_EvalFrameDefault`, and the part that the compiler has split off it.
    pub(crate) evaluator: [Range<u64>; 2],
}

/// An interpreter whose frames cannot be read. It has its version, as text.
#[derive(Clone, Debug)]
pub struct UnknownPython(pub String);

impl Python {
    /// `None` if the file has no interpreter.
    pub(crate) fn find<'a>(
        file: &ElfFile,
        call_frames: impl FnOnce() -> Option<&'a CallFrames>,
    ) -> Option<Result<Self, UnknownPython>> {
        // Other files' tables of symbols are not worth reading. The section came with 3.10.
        let has_the_name = file.path().file_name()?.to_string_lossy().contains("python");
        if !has_the_name && file.section_addresses(".PyRuntime").is_none() {
            return None;
        }
        let symbols = Symbols::read(file, ".dynsym", ".dynstr")
            .filter(|symbols| symbols.find("_PyEval_EvalFrameDefault").is_some())
            .or_else(|| Symbols::read(file, ".symtab", ".strtab"))?;
        let evaluator = symbols.find("_PyEval_EvalFrameDefault")?;
        let memory = FileMemory { file, bias: 0 };
        let Some((runtime, minor)) = symbols.find("_PyRuntime").zip(symbols.minor(&memory)) else {
            return Some(Err(UnknownPython("before 3.9".to_owned())));
        };
        let mut start = [0; DEBUG_OFFSETS_WORDS];
        // Where it is not in the file, the version needs none of it.
        memory.read(&mut start, runtime.start, 8 * DEBUG_OFFSETS_WORDS as u32);
        let Some(layout) = layouts::of_version(minor, &start) else {
            return Some(Err(UnknownPython(format!("3.{minor}"))));
        };
        let cold_part = call_frames().and_then(|frames| cold_part(&memory, frames, &evaluator));
        let evaluator = [evaluator, cold_part.unwrap_or_default()];
        Some(Ok(Self { runtime: runtime.start, layout, evaluator }))
    }
}

struct Symbols {
    table: Vec<u8>,
    names: Vec<u8>,
}

impl Symbols {
    fn read(file: &ElfFile, table: &str, names: &str) -> Option<Self> {
        Some(Self { table: file.section(table)?.bytes, names: file.section(names)?.bytes })
    }

    fn find(&self, name: &str) -> Option<Range<u64>> {
        let count = self.table.len() / size_of::<Sym64<LE>>();
        let (symbols, _) = object::slice_from_bytes::<Sym64<LE>>(&self.table, count).ok()?;
        let symbol = symbols.iter().find(|symbol| {
            let text = self.names.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            let rest = text.strip_prefix(name.as_bytes());
            rest.and_then(<[u8]>::first) == Some(&0) && symbol.st_shndx.get(LE) != SHN_UNDEF
        })?;
        let start = symbol.st_value.get(LE);
        Some(start..start.checked_add(symbol.st_size.get(LE))?)
    }

    /// `Py_Version` came with 3.11. The two versions before it each brought a function.
    fn minor(&self, memory: &FileMemory) -> Option<u8> {
        if let Some(version) = self.find("Py_Version") {
            let mut word = [0];
            return memory.read(&mut word, version.start, 4).then_some((word[0] >> 16) as u8);
        }
        let brought = [("Py_NewRef", 10), ("PyCMethod_New", 9)];
        brought.into_iter().find(|(name, _)| self.find(name).is_some()).map(|(_, minor)| minor)
    }
}

/// A build that is guided by a profile moves much of the evaluator to a function that has no
/// exported name. It is the one that the rest jumps into most.
fn cold_part(memory: &FileMemory, frames: &CallFrames, hot: &Range<u64>) -> Option<Range<u64>> {
    let mut code = vec![0; (hot.end - hot.start).min(MAX_EVALUATOR_BYTES) as usize];
    rustix::io::pread(memory.file, &mut code[..], memory.file.file_offset(hot.start)?).ok()?;
    let mut jumps: HashMap<Range<u64>, usize> = HashMap::new();
    let outside = Native::possible_jumps(&code, hot.start).filter(|target| !hot.contains(target));
    for function in outside.filter_map(|target| frames.function(target)) {
        *jumps.entry(function).or_default() += 1;
    }
    let (function, count) = jumps.into_iter().max_by_key(|&(_, count)| count)?;
    (count >= LEAST_JUMPS_TO_COLD_PART).then_some(function)
}
