//! The source line of an address, from DWARF.

use std::sync::Arc;

use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};
use ktau_core::text;

use crate::{ElfFile, bare_name, debug_file};

/// Locations of variables, macros and types are of no use here, and are often the larger half.
const UNNEEDED: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

pub(crate) struct Lines(addr2line::Context<EndianArcSlice<LittleEndian>>);

pub(crate) struct Line {
    /// The innermost function, even if it was inlined.
    pub function: Option<String>,
    /// Without its directory.
    pub file: String,
    pub line: u32,
}

impl std::fmt::Debug for Lines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Lines")
    }
}

impl Lines {
    /// From the file or its debug file. Compressed sections are not read.
    pub fn read(file: &ElfFile) -> Option<Self> {
        let debug_file = match file.section_addresses(SectionId::DebugInfo.name()) {
            Some(_) => None,
            None => Some(debug_file::find(file, &file.sections().ok()?)?),
        };
        let file = debug_file.as_ref().unwrap_or(file);
        let section = |id: SectionId| {
            let contents = (!UNNEEDED.contains(&id)).then(|| file.section(id.name())).flatten();
            let bytes: Arc<[u8]> = contents.map(|it| it.bytes).unwrap_or_default().into();
            Ok::<_, ()>(EndianArcSlice::new(bytes, LittleEndian))
        };
        addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok().map(Self)
    }

    /// Where the code at `address` comes from.
    pub fn at(&self, address: u64) -> Option<Line> {
        let frame = self.0.find_frames(address).skip_all_loads().ok()?.next().ok()??;
        let function = frame.function.map(|it| bare_name(&text::from_bytes(it.name.bytes())));
        let location = frame.location?;
        let file = location.file?.rsplit('/').next()?.to_owned();
        Some(Line { function, file, line: location.line? })
    }

    /// The first line of the function that begins at `address`. Optimised code has several lines
    /// there, some of them of inlined functions, and [`Lines::at`] gives the last.
    pub fn at_entry(&self, address: u64) -> Option<Line> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut rows = unit.line_program.clone()?.rows();
        while let Some((header, row)) = rows.next_row().ok()? {
            if row.address() == address && !row.end_sequence() {
                let path = unit.attr_string(row.file(header)?.path_name()).ok()?;
                let file = text::from_bytes(path.bytes().rsplit(|&byte| byte == b'/').next()?);
                return Some(Line {
                    function: None,
                    file,
                    line: row.line()?.get().try_into().ok()?,
                });
            }
        }
        None
    }
}
