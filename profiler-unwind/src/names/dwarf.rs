//! Files, lines and inlined functions, from DWARF.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{AttributeValue, Dwarf, EndianArcSlice, LittleEndian, SectionId, UnitOffset, UnitRef};
use ktau_core::text;
use ktau_symbols::{ElfFile, Root, bare_name};
use object::read::elf::ElfFile64;
use object::{CompressionFormat, Object, ObjectSection, ReadCache};

use super::debuginfod::Debuginfod;
use super::name::Name;

type Bytes = EndianArcSlice<LittleEndian>;

/// With more than this, a file's functions are named by its symbols alone.
const MAX_BYTES: u64 = 512 << 20;
/// Locations of variables, macros and types are of no use here, and are often the larger half.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
/// From an inlined copy to its function, and from there to a declaration.
const MAX_REFERENCES: usize = 4;

pub(super) struct DebugInfo {
    context: addr2line::Context<Bytes>,
    pub bytes: usize,
}

impl DebugInfo {
    pub fn read(file: &ElfFile, debuginfod: &Debuginfod) -> Option<Self> {
        file.section_addresses(SectionId::DebugInfo.name())?;
        let mut bytes = 0;
        let mut dwarf = sections(&file.as_fd().try_clone_to_owned().ok()?.into(), &mut bytes)?;
        dwarf.sup =
            supplement(file, debuginfod).and_then(|file| sections(&file, &mut bytes)).map(Arc::new);
        Some(Self { context: addr2line::Context::from_dwarf(dwarf).ok()?, bytes })
    }

    /// The outermost first. Only that one's name can be empty.
    pub fn names(&self, address: u64) -> Vec<Name> {
        let mut names = Vec::new();
        let Ok(mut frames) = self.context.find_frames(address).skip_all_loads() else {
            return names;
        };
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
        while let Ok(Some(frame)) = frames.next() {
            let symbol = frame.function.as_ref().map(|function| function.name.bytes());
            let declared =
                unit.zip(frame.dw_die_offset).and_then(|(unit, at)| declaration(unit, at));
            let file = || frame.location.as_ref()?.file.map(|file| (file.to_owned(), 0));
            let (file, line) = declared.or_else(file).unwrap_or_default();
            let name = bare_name(&text::from_bytes(symbol.unwrap_or_default()));
            names.pop_if(|inner| inner.name.is_empty());
            names.push(Name { name, file, line, object: String::new() });
        }
        names.reverse();
        // A compiler that splits a function and joins it again records it as inlined into itself.
        if names.len() > 1 && names[0] == names[1] {
            names.remove(1);
        }
        names
    }
}

/// Adds their size to `total`.
fn sections(file: &File, total: &mut usize) -> Option<Dwarf<Bytes>> {
    let headers = ReadCache::new(file);
    let elf = ElfFile64::<object::LittleEndian, _>::parse(&headers).ok()?;
    let stored = |id: SectionId| {
        let section = elf.section_by_name(id.name()).filter(|_| NEEDED.contains(&id))?;
        section.compressed_file_range().ok()
    };
    let sizes = NEEDED.into_iter().filter_map(stored);
    let sizes = sizes.map(|range| range.compressed_size.max(range.uncompressed_size));
    *total += Some(sizes.fold(0, u64::saturating_add)).filter(|&sum| sum <= MAX_BYTES)? as usize;
    let contents = |id: SectionId| {
        let Some(range) = stored(id) else { return Some(Vec::new()) };
        let mut bytes = vec![0; range.compressed_size as usize];
        file.read_exact_at(&mut bytes, range.offset).ok()?;
        match range.format {
            CompressionFormat::None => Some(bytes),
            CompressionFormat::Zlib => {
                let mut inflated = vec![0; range.uncompressed_size as usize];
                let input = std::iter::once(&bytes[..]);
                miniz_oxide::inflate::decompress_slice_iter_to_slice(
                    &mut inflated,
                    input,
                    true,
                    true,
                )
                .ok()?;
                Some(inflated)
            }
            _ => None,
        }
    };
    Dwarf::load(|id| contents(id).map(|bytes| Bytes::new(bytes.into(), LittleEndian)).ok_or(()))
        .ok()
}

/// The file in which `dwz` keeps what the debug files of one package have in common.
fn supplement(file: &ElfFile, debuginfod: &Debuginfod) -> Option<File> {
    let link = file.section(".gnu_debugaltlink")?.bytes;
    let (name, build_id) = link.split_at(link.iter().position(|&byte| byte == 0)?);
    let path = file.path().parent()?.join(OsStr::from_bytes(name));
    let is_same_build = |candidate: &File| {
        let headers = ReadCache::new(candidate);
        let elf = ElfFile64::<object::LittleEndian, _>::parse(&headers);
        elf.and_then(|elf| elf.build_id()) == Ok(Some(&build_id[1..]))
    };
    let roots = [file.root().clone(), Root::default()];
    let installed = roots.iter().filter_map(|root| root.open(&path).ok()).find(is_same_build);
    installed.or_else(|| debuginfod.fetch(&build_id[1..]).filter(is_same_build))
}

/// The file and line on which a function begins.
fn declaration(unit: UnitRef<Bytes>, mut offset: UnitOffset) -> Option<(String, u32)> {
    let (mut file, mut line) = (None, None);
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(offset).ok()?;
        let value = |name| entry.attr_value(name).ok().flatten();
        file = file.or_else(|| value(gimli::DW_AT_decl_file));
        line = line.or_else(|| value(gimli::DW_AT_decl_line)?.udata_value());
        match value(gimli::DW_AT_abstract_origin).or_else(|| value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(origin)) => offset = origin,
            _ => break,
        }
    }
    let AttributeValue::FileIndex(index) = file? else { return None };
    let header = unit.line_program.as_ref()?.header();
    let entry = header.file(index)?;
    let parts = [entry.directory(header), Some(entry.path_name())].into_iter().flatten();
    let parts = unit.comp_dir.clone().into_iter().chain(parts.flat_map(|it| unit.attr_string(it)));
    let mut path = PathBuf::new();
    for part in parts {
        // DWARF 5 repeats the unit's directory, which need not be absolute.
        if path != OsStr::from_bytes(part.bytes()) {
            path.push(OsStr::from_bytes(part.bytes()));
        }
    }
    Some((text::from_bytes(path.as_os_str().as_bytes()), line.unwrap_or(0).try_into().ok()?))
}
