//! The table of functions that Go's runtime keeps for itself, and that stripping leaves in place.
//!
//! Its layout is that of Go 1.18 and later: `pcHeader` and `_func` in the package `runtime`.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};
use ktau_core::text;
use ktau_symbols::{ElfFile, find_note};

use crate::arch::{Arch, Native};
use crate::names::Name;
use crate::rule::Rule;

const BUILD_ID_NOTE: u32 = 4;
/// The table's first bytes, up to Go 1.19 and since.
const HEADERS: [[u8; 8]; 2] = [
    [0xf0, 0xff, 0xff, 0xff, 0, 0, Native::SHORTEST_INSTRUCTION, 8],
    [0xf1, 0xff, 0xff, 0xff, 0, 0, Native::SHORTEST_INSTRUCTION, 8],
];
const LONGEST_NAME: usize = 16 << 10;

// Offsets in a function's record.
const NAME: usize = 4;
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const UNIT: usize = 32;
const FLAGS: [usize; 2] = [37, 41];

/// The function is the first of its stack.
const TOP_FRAME: u8 = 1;
/// The function moves the stack pointer in a way that the table does not tell.
const SWITCHES_STACK: u8 = 2;
/// These leave a goroutine, which may then run elsewhere, for the start of the scheduler's stack.
const SCHEDULER_ENTRIES: [&[u8]; 2] = [b"runtime.mcall", b"runtime.morestack"];

pub(crate) struct GoTable {
    bytes: Vec<u8>,
    /// Where a record has its flags.
    flags: usize,
    text_start: u64,
    /// The offset from `text_start` and the record of each function, and last the end of the code.
    functions: Vec<(u32, usize)>,
    names: usize,
    units: usize,
    files: usize,
    programs: usize,
}

struct Function {
    code: Range<u64>,
    record: usize,
}

impl GoTable {
    pub fn read(file: &ElfFile) -> Option<Self> {
        file.section_addresses(".go.buildinfo")
            .map(drop)
            .or_else(|| find_note(file, "Go", BUILD_ID_NOTE).map(drop))?;
        // An external linker puts it among other data.
        let sections = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
        let mut bytes = sections.into_iter().find_map(|name| file.section(name))?.bytes;
        let is_header = |word: &[u8; 8]| HEADERS.contains(word);
        bytes.drain(..8 * bytes.as_chunks().0.iter().position(is_header)?);
        let field = |index: usize| Some(u64::from_le_bytes(*bytes.as_chunks().0.get(index)?));
        let offset =
            |index: usize| field(index).map(|it| it as usize).filter(|&it| it < bytes.len());
        let (count, records) = (offset(1)?, offset(8)?);
        let entries = bytes[records..].as_chunks::<8>().0.get(..=count)?.iter().map(|entry| {
            let entry = u64::from_le_bytes(*entry);
            (entry as u32, records + (entry >> 32) as usize)
        });
        Some(Self {
            flags: FLAGS[usize::from(bytes[0] != HEADERS[0][0])],
            text_start: match field(3)? {
                0 => file.section_addresses(".text")?.start,
                start => start,
            },
            functions: entries.collect(),
            names: offset(4)?,
            units: offset(5)?,
            files: offset(6)?,
            programs: offset(7)?,
            bytes,
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.functions[..])
    }

    pub fn code(&self) -> Range<u64> {
        self.start_of(0)..self.start_of(self.functions.len() - 1)
    }

    pub fn name(&self, address: u64) -> Option<Name> {
        let function = self.function(address)?;
        let file = || {
            let number = u32::try_from(self.value(&function, FILES, function.code.start)?).ok()?;
            let place = self.word(function.record + UNIT)? as usize + number as usize;
            self.string(self.files + self.word(self.units + 4 * place)? as usize)
        };
        Some(Name {
            name: text::from_bytes(self.name_of(&function)?),
            file: text::from_bytes(file().unwrap_or_default()),
            line: self.value(&function, LINES, function.code.start).unwrap_or(0).max(0) as u32,
            object: String::new(),
        })
    }

    /// `None` in a function that switches stacks, where only the frame pointer leads on.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        let function = self.function(address)?;
        if self.is_outermost(address) {
            return Some(Rule::outermost());
        }
        let size = self.frame_size(address).filter(|_| !self.has(&function, SWITCHES_STACK))?;
        Some(Rule { function: function.code, ..Native::rule_of_size(size) })
    }

    /// How much the function has on the stack there, beside what a call has pushed.
    pub fn frame_size(&self, address: u64) -> Option<u32> {
        self.value(&self.function(address)?, FRAME_SIZES, address)?.try_into().ok()
    }

    pub fn is_outermost(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| {
            self.has(&function, TOP_FRAME)
                || self.has(&function, SWITCHES_STACK)
                    && self.name_of(&function).is_some_and(|name| SCHEDULER_ENTRIES.contains(&name))
        })
    }

    fn function(&self, address: u64) -> Option<Function> {
        let offset = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        let next = self.functions.partition_point(|&(start, _)| start <= offset);
        let index = next.checked_sub(1).filter(|_| next < self.functions.len())?;
        let code = self.start_of(index)..self.start_of(next);
        Some(Function { code, record: self.functions[index].1 })
    }

    fn start_of(&self, index: usize) -> u64 {
        self.text_start.saturating_add(self.functions[index].0.into())
    }

    fn has(&self, function: &Function, flag: u8) -> bool {
        self.bytes.get(function.record + self.flags).is_some_and(|flags| flags & flag != 0)
    }

    fn name_of(&self, function: &Function) -> Option<&[u8]> {
        self.string(self.names + self.word(function.record + NAME)? as usize)
    }

    /// Runs one of a function's programs, each a list of a change of the value and the length of
    /// the code that the value then holds for.
    fn value(&self, function: &Function, field: usize, address: u64) -> Option<i64> {
        let start = self.word(function.record + field).filter(|&start| start != 0)? as usize;
        let mut program = EndianSlice::new(self.bytes.get(self.programs + start..)?, LittleEndian);
        let (mut value, mut end) = (-1_i64, function.code.start);
        while end <= address {
            let change = program.read_uleb128().ok()?;
            if change == 0 && end != function.code.start {
                return None;
            }
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            let length = program.read_uleb128().ok().filter(|&length| length != 0)?;
            end = end.checked_add(length.checked_mul(Native::SHORTEST_INSTRUCTION.into())?)?;
        }
        Some(value)
    }

    fn word(&self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    fn string(&self, offset: usize) -> Option<&[u8]> {
        let rest = self.bytes.get(offset..)?;
        rest.get(..rest.iter().take(LONGEST_NAME).position(|&byte| byte == 0)?)
    }
}
