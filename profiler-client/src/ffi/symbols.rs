//! Reads the function symbols of an ELF file. The library cannot take a dependency for that.

use std::ffi::CStr;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_FUNC: u8 = 2;

pub struct Table {
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Table {
    /// The full table, or in a stripped file that of the exported symbols.
    pub fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.len();
        let read = |offset: u64, len: u64| {
            let mut bytes = vec![0; (len <= size).then_some(len as usize)?];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let header = read(0, size_of::<Elf64_Ehdr>() as u64)?;
        let first = u64::from_ne_bytes(field(&header, offset_of!(Elf64_Ehdr, e_shoff))?);
        let count = u16::from_ne_bytes(field(&header, offset_of!(Elf64_Ehdr, e_shnum))?);
        let sections = read(first, u64::from(count) * size_of::<Elf64_Shdr>() as u64)?;
        let sections = || sections.chunks_exact(size_of::<Elf64_Shdr>());
        let contents = |section: &[u8]| {
            let offset = u64::from_ne_bytes(field(section, offset_of!(Elf64_Shdr, sh_offset))?);
            read(offset, u64::from_ne_bytes(field(section, offset_of!(Elf64_Shdr, sh_size))?))
        };
        let of_type = |wanted: u32| {
            sections()
                .find(|it| field(it, offset_of!(Elf64_Shdr, sh_type)) == Some(wanted.to_ne_bytes()))
        };
        let symbols = of_type(SHT_SYMTAB).or_else(|| of_type(SHT_DYNSYM))?;
        let names = u32::from_ne_bytes(field(symbols, offset_of!(Elf64_Shdr, sh_link))?);
        Some(Self {
            symbols: contents(symbols)?,
            names: contents(sections().nth(names as usize)?)?,
        })
    }

    /// Each with its address in the file.
    pub fn functions(&self) -> impl Iterator<Item = (u64, &CStr)> {
        self.symbols.chunks_exact(size_of::<Elf64_Sym>()).filter_map(|symbol| {
            let [info] = field(symbol, offset_of!(Elf64_Sym, st_info))?;
            let address = u64::from_ne_bytes(field(symbol, offset_of!(Elf64_Sym, st_value))?);
            let name = u32::from_ne_bytes(field(symbol, offset_of!(Elf64_Sym, st_name))?);
            let name = CStr::from_bytes_until_nul(self.names.get(name as usize..)?).ok()?;
            (info & 0xf == STT_FUNC && address != 0).then_some((address, name))
        })
    }
}

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}
