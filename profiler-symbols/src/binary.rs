//! A file with its symbols loaded: finds functions and plans their probes.

use std::sync::OnceLock;

use object::elf;

use crate::elf::Sections;
use crate::pattern::near_names;
use crate::symbols::{Symbol, SymbolTable};
use crate::unwind::UnwindTable;
use crate::{ElfFile, Error, Function, Pattern, ProbePlan, Refusal, Result};
use crate::{debug_file, find_note, x86_64};

const GO_BUILD_ID_NOTE: u32 = 4;

/// A program or library with the functions of its `.symtab`, `.dynsym` and debug file.
///
/// Loading demangles every name, so keep one per [`FileId`](crate::FileId).
#[derive(Debug)]
pub struct Binary {
    file: ElfFile,
    sections: Sections,
    is_stripped: bool,
    is_go: bool,
    pub(crate) table: SymbolTable,
    unwind: OnceLock<UnwindTable>,
}

impl Binary {
    /// Reads the symbols. A file without any loads too; [`find`](Self::find) then says so.
    pub fn load(file: ElfFile) -> Result<Self> {
        let sections = file.sections()?;
        let mut table = SymbolTable::default();
        table.read(&file, &sections, elf::SHT_DYNSYM)?;
        let mut is_stripped = !table.read(&file, &sections, elf::SHT_SYMTAB)?;
        let debug_file = is_stripped.then(|| debug_file::find(&file, &sections)).flatten();
        if let Some(debug) = &debug_file {
            is_stripped = !table.read(debug, &debug.sections()?, elf::SHT_SYMTAB)?;
        }
        table.finish();
        let is_go =
            [".go.buildinfo", ".gopclntab"].iter().any(|name| sections.named(name).is_some())
                || find_note(&file, "Go", GO_BUILD_ID_NOTE).is_some();
        Ok(Self { file, sections, is_stripped, is_go, table, unwind: OnceLock::new() })
    }

    /// The file itself.
    pub fn file(&self) -> &ElfFile {
        &self.file
    }

    /// The functions that the pattern's NAME matches, by address. Each comes once, under the best
    /// of its aliases that match. Whether the file is meant is [`Pattern::applies_to`]'s question.
    pub fn matching(&self, pattern: &Pattern) -> Vec<Function> {
        // Otherwise `*lock*` would match every function that takes a lock as a parameter.
        let has_parameters = pattern.name().contains('(');
        let matches = |symbol: &&Symbol| {
            let signature = symbol.signature.as_deref().filter(|_| has_parameters);
            pattern.matches(&symbol.bare)
                || pattern.name() == symbol.mangled
                || signature.is_some_and(|signature| pattern.matches(signature))
        };
        let found = self.table.functions().filter_map(|aliases| aliases.iter().find(matches));
        found.map(Symbol::to_function).collect()
    }

    /// Like [`matching`](Self::matching), but finding nothing is an error: [`Error::NoSymbols`],
    /// or [`Error::NoMatch`] with near names.
    pub fn find(&self, pattern: &Pattern) -> Result<Vec<Function>> {
        let found = self.matching(pattern);
        if !found.is_empty() {
            return Ok(found);
        }
        let path = self.file.path().to_owned();
        if self.table.symbols.is_empty() {
            let debug_file = self.file.build_id().and_then(|id| debug_file::path_for_build_id(&id));
            return Err(Error::NoSymbols { path, debug_file });
        }
        let near = near_names(pattern.name(), self.table.symbols.iter().map(Symbol::name));
        Err(Error::NoMatch { path, pattern: pattern.to_string(), near, stripped: self.is_stripped })
    }

    /// The name of the function whose body holds this virtual address.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.table.containing(address).map(Symbol::name)
    }

    /// Decodes one of this file's functions and chooses its probe points.
    pub fn plan(&self, function: &Function) -> std::result::Result<ProbePlan, Refusal> {
        if self.is_go {
            return Err(Refusal::Go);
        }
        if function.is_ifunc {
            return Err(Refusal::IndirectFunction);
        }
        let start = function.address;
        let end = match function.size {
            0 => self.unwind().piece_containing(start).filter(|p| p.start == start).map(|p| p.end),
            size => start.checked_add(size),
        };
        x86_64::plan(self, start..end.ok_or(Refusal::UnknownSize)?)
    }

    pub(crate) fn unwind(&self) -> &UnwindTable {
        self.unwind.get_or_init(|| UnwindTable::read(&self.file, &self.sections))
    }
}
