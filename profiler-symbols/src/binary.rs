//! A file with its symbols loaded: finds functions and plans their probes.

use std::ops::Range;
use std::sync::OnceLock;

use ktau_core::format::patch_plan::PatchPlan;
use object::elf;

use crate::aarch64::Aarch64;
use crate::debug_file;
use crate::decoder::{Code, Decoder};
use crate::elf::Sections;
use crate::flow::{PatchRefusal, Patcher, X86_64};
use crate::got::GlobalOffsetTable;
use crate::pattern::near_names;
use crate::search::Search;
use crate::symbol_sections::SymbolSections;
use crate::symbols::{Symbol, SymbolTable};
use crate::unwind::UnwindTable;
use crate::{ElfFile, Error, Function, Pattern, ProbePlan, Refusal, Result, Role};

const DECODER: &dyn Decoder = if cfg!(target_arch = "aarch64") { &Aarch64 } else { &X86_64 };

/// A program or library with the functions of its `.dynsym`, and of its `.symtab`, its debug file
/// or its MiniDebugInfo.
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
    got: OnceLock<GlobalOffsetTable>,
}

impl Binary {
    /// Reads the symbols. A file without any loads too; [`find`](Self::find) then says so.
    pub fn load(file: ElfFile) -> Result<Self> {
        let sections = file.sections()?;
        let exported = SymbolSections::read(&file, &sections, elf::SHT_DYNSYM)?;
        let mut all = SymbolSections::read(&file, &sections, elf::SHT_SYMTAB)?;
        if all.is_none()
            && let Some(debug) = debug_file::find(&file, &sections)
        {
            all = SymbolSections::read(&debug, &debug.sections()?, elf::SHT_SYMTAB)?;
        }
        let all = all.or_else(|| SymbolSections::mini_debug_info(&file, &sections));
        let is_stripped = all.is_none();
        let mut table = SymbolTable::default();
        for symbols in exported.into_iter().chain(all) {
            table.read(&symbols).map_err(|problem| file.malformed(problem))?;
        }
        table.finish();
        let is_go = file.is_go();
        let (unwind, got) = (OnceLock::new(), OnceLock::new());
        Ok(Self { file, sections, is_stripped, is_go, table, unwind, got })
    }

    /// The file itself.
    pub fn file(&self) -> &ElfFile {
        &self.file
    }

    /// The functions that the pattern's NAME matches, by address. Each comes once, under the best
    /// of its aliases that match. Whether the file is meant is [`Pattern::applies_to`]'s question.
    pub fn matching(&self, pattern: &Pattern) -> Vec<Function> {
        let code = Code { file: &self.file, table: &self.table, unwind: &|| self.unwind() };
        let got = || self.got.get_or_init(|| GlobalOffsetTable::read(&self.file, &self.sections));
        Search { decoder: DECODER, code, got: &got, pattern }.functions()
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

    /// Whether it has only the symbols that it exports.
    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    /// The name of the function whose body holds this virtual address.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.table.containing(address).map(Symbol::name)
    }

    /// Whether that function is the destructor which `delete` calls, and which calls the plain one.
    pub(crate) fn is_deleting_destructor(&self, address: u64) -> bool {
        let symbol = self.table.containing(address);
        symbol.is_some_and(|it| it.mangled.ends_with("D0Ev") && it.name().contains("::~"))
    }

    /// Decodes one of this file's functions and chooses its probe points.
    pub fn plan(&self, function: &Function) -> std::result::Result<ProbePlan, Refusal> {
        let code = Code { file: &self.file, table: &self.table, unwind: &|| self.unwind() };
        DECODER.plan(&code, self.extent(&code, function)?)
    }

    /// Plans to have each of these functions call the hooks with its key. The second result says
    /// for each whether it will. The plan's names and warnings are left to the caller. For x86_64
    /// alone.
    pub fn patch(
        &self,
        functions: &[(&Function, u64)],
    ) -> Result<(PatchPlan, Vec<std::result::Result<(), PatchRefusal>>)> {
        let code = Code { file: &self.file, table: &self.table, unwind: &|| self.unwind() };
        let mut patcher = Patcher::new(&code, &self.sections)?;
        let add = |&(function, key)| patcher.add(function, self.extent(&code, function), key);
        let verdicts = functions.iter().map(add).collect();
        Ok((patcher.finish(), verdicts))
    }

    /// The addresses of a function whose calls can be counted.
    fn extent(&self, code: &Code, function: &Function) -> std::result::Result<Range<u64>, Refusal> {
        match function.role {
            _ if self.is_go => Err(Refusal::Go),
            Role::Unresolved => Err(Refusal::IndirectFunction),
            Role::Forwarder => Err(Refusal::Forwarder),
            Role::Whole | Role::Part | Role::Implementation => {
                code.extent(function.address, function.size).ok_or(Refusal::UnknownSize)
            }
        }
    }

    pub(crate) fn unwind(&self) -> &UnwindTable {
        self.unwind.get_or_init(|| UnwindTable::read(&self.file, &self.sections))
    }
}
