//! Bounded reads of an ELF file.
//!
//! The file is read with `pread` and never mapped, so truncating it gives an error, not SIGBUS.
//! Every size that the file states is checked before anything is allocated for it.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as LE, Pod};

use crate::arch::MACHINE;
use crate::{Error, Mapping, Result, Root};

/// A sparse file can be as long as it likes, so its length alone is no bound.
const LARGEST_READ: u64 = 512 << 20;
const LONGEST_SECTION_NAMES: u64 = 16 << 20;

/// A file's device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    /// In the encoding of `st_dev`.
    pub device: u64,
    /// Unique on the device while the file is open or mapped.
    pub inode: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub kind: u32,
    pub executable: bool,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    name: u32,
    pub kind: u32,
    pub executable: bool,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Sections {
    pub all: Vec<Section>,
    names: Vec<u8>,
}

impl Sections {
    pub fn of_kind(&self, kind: u32) -> Option<&Section> {
        self.all.iter().find(|section| section.kind == kind)
    }

    pub fn named(&self, name: &str) -> Option<&Section> {
        self.all.iter().find(|section| {
            string_at(&self.names, section.name.into(), name.len()) == Some(name.as_bytes())
        })
    }
}

/// The NUL-terminated string at `offset`, unless it is longer than `longest`.
pub(crate) fn string_at(table: &[u8], offset: u64, longest: usize) -> Option<&[u8]> {
    let rest = table.get(usize::try_from(offset).ok()?..)?;
    rest.get(..rest.iter().take(longest + 1).position(|&byte| byte == 0)?)
}

/// An open program or library. Opening it reads only its program headers.
#[derive(Debug)]
pub struct ElfFile {
    file: File,
    path: PathBuf,
    id: FileId,
    pub(crate) length: u64,
    pub(crate) root: Root,
    pub(crate) segments: Vec<Segment>,
    section_table: u64,
    section_count: u16,
    section_names: u16,
}

impl ElfFile {
    /// Opens a file of the caller's own mount namespace.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(&Root::default(), path.as_ref())
    }

    /// Opens a file under `root`, where its debug file is then looked for first.
    pub fn open_in(root: &Root, path: &Path) -> Result<Self> {
        let file = root.open(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
        Self::new(file, path.into(), root.clone())
    }

    /// Takes a file that is open already, and that a process knows as `path` under `root`.
    pub fn new(file: File, path: PathBuf, root: Root) -> Result<Self> {
        let status = file.metadata().map_err(|cause| Error::Io { path: path.clone(), cause })?;
        let mut bytes = [0; size_of::<FileHeader64<LE>>()];
        let complete = file.read_exact_at(&mut bytes, 0).is_ok();
        let header = match object::from_bytes::<FileHeader64<LE>>(&bytes) {
            Ok((header, _)) if complete && header.e_ident.magic == elf::ELFMAG => header,
            _ => return Err(Error::NotElf { path }),
        };
        if (header.e_ident.class, header.e_ident.data, header.e_machine.get(LE))
            != (elf::ELFCLASS64, elf::ELFDATA2LSB, MACHINE.number)
        {
            return Err(Error::ForeignMachine { path });
        }
        if !matches!(header.e_type.get(LE), elf::ET_EXEC | elf::ET_DYN) {
            return Err(Error::NotElf { path });
        }
        let mut this = Self {
            file,
            path,
            id: FileId { device: status.dev(), inode: status.ino() },
            length: status.len(),
            root,
            segments: Vec::new(),
            section_table: header.e_shoff.get(LE),
            section_count: header.e_shnum.get(LE),
            section_names: header.e_shstrndx.get(LE),
        };
        this.segments = this.read_segments(header)?;
        Ok(this)
    }

    /// The path as its process sees it: for messages and patterns, not for opening.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What `fstat` says of the open file.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// A path for attaching uprobes, which names this very file for as long as `self` lives.
    pub fn attach_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// Where the byte at a virtual address of the file lies in it. `None` for `.bss`.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.loaded().find(|s| address.wrapping_sub(s.address) < s.file_size)?;
        segment.offset.checked_add(address.wrapping_sub(segment.address))
    }

    /// Where a virtual address of the file, in `.bss` too, lies in a process that has these
    /// mappings of it. `None` until the loader has mapped that part.
    pub fn process_address(&self, address: u64, mappings: &[Mapping]) -> Option<u64> {
        let holder = self.loaded().find(|s| address.wrapping_sub(s.address) < s.memory_size)?;
        // Neighbouring segments share file pages, and a program may map its own file as data, so
        // one mapping does not fix the load bias. All segments must agree on it.
        let code = self.loaded().find(|segment| segment.executable).unwrap_or(holder);
        let is_placed = |segment: &Segment, bias: u64| {
            let address = segment.address.wrapping_add(bias);
            segment.file_size == 0
                || mappings.iter().any(|m| m.address_of(segment.offset) == Some(address))
        };
        mappings
            .iter()
            .filter(|mapping| mapping.executable == code.executable)
            .filter_map(|mapping| Some(mapping.address_of(code.offset)?.wrapping_sub(code.address)))
            .take(16)
            .find(|&bias| self.loaded().take(16).all(|segment| is_placed(segment, bias)))
            .map(|bias| address.wrapping_add(bias))
    }

    pub(crate) fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The code at these addresses, if one executable segment holds all of it.
    pub(crate) fn code(&self, addresses: &Range<u64>) -> Option<Vec<u8>> {
        let size = addresses.end.checked_sub(addresses.start)?;
        let segment = self.loaded().find(|segment| {
            let end = addresses.end.checked_sub(segment.address);
            addresses.start >= segment.address && end.is_some_and(|end| end <= segment.file_size)
        })?;
        let offset = self.file_offset(addresses.start).filter(|_| segment.executable)?;
        self.read(offset, size).ok()
    }

    pub(crate) fn malformed(&self, problem: &'static str) -> Error {
        Error::Malformed { path: self.path.clone(), problem }
    }

    pub(crate) fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        if offset.checked_add(size).is_none_or(|end| end > self.length) {
            return Err(self.malformed("a table runs past the end of the file"));
        }
        if size > LARGEST_READ {
            return Err(self.malformed("a table is larger than 512 MiB"));
        }
        let mut bytes = vec![0; size as usize];
        let outcome = self.file.read_exact_at(&mut bytes, offset);
        outcome.map(|()| bytes).map_err(|cause| Error::Io { path: self.path.clone(), cause })
    }

    pub(crate) fn read_section(&self, section: &Section) -> Result<Vec<u8>> {
        match section.kind {
            elf::SHT_NOBITS => Ok(Vec::new()),
            _ => self.read(section.offset, section.size),
        }
    }

    fn read_segments(&self, header: &FileHeader64<LE>) -> Result<Vec<Segment>> {
        let size = u64::from(header.e_phnum.get(LE)) * size_of::<ProgramHeader64<LE>>() as u64;
        // The kernel refuses to run a program with more than this.
        if size > 64 << 10 {
            return Err(self.malformed("it has too many segments"));
        }
        let table = self.read(header.e_phoff.get(LE), size)?;
        let segments = entries::<ProgramHeader64<LE>>(&table).iter().map(|entry| Segment {
            kind: entry.p_type.get(LE),
            executable: entry.p_flags.get(LE) & elf::PF_X != 0,
            offset: entry.p_offset.get(LE),
            address: entry.p_vaddr.get(LE),
            file_size: entry.p_filesz.get(LE),
            memory_size: entry.p_memsz.get(LE),
            alignment: entry.p_align.get(LE),
        });
        Ok(segments.collect())
    }

    pub(crate) fn sections(&self) -> Result<Sections> {
        let size = u64::from(self.section_count) * size_of::<SectionHeader64<LE>>() as u64;
        let table = self.read(self.section_table, size)?;
        let all: Vec<_> = entries::<SectionHeader64<LE>>(&table)
            .iter()
            .map(|entry| Section {
                name: entry.sh_name.get(LE),
                kind: entry.sh_type.get(LE),
                executable: entry.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0,
                address: entry.sh_addr.get(LE),
                offset: entry.sh_offset.get(LE),
                size: entry.sh_size.get(LE),
                link: entry.sh_link.get(LE),
            })
            .collect();
        let names = match all.get(usize::from(self.section_names)) {
            Some(names) => self.read(names.offset, names.size.min(LONGEST_SECTION_NAMES))?,
            None => Vec::new(),
        };
        Ok(Sections { all, names })
    }
}

impl AsFd for ElfFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// The whole entries of a table.
pub(crate) fn entries<T: Pod>(table: &[u8]) -> &[T] {
    object::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
}
