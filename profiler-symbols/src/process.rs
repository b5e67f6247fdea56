//! The files that a running process has mapped.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{ElfFile, Error, FileId, Mapping, Result, Root};

/// A file from which a process has mapped code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile {
    /// The process.
    pub pid: u32,
    /// As `/proc/PID/maps` gives it, so it is known without opening the file. On overlayfs and
    /// btrfs it can differ from [`ElfFile::id`]: compare like with like.
    pub id: FileId,
    /// As the process sees it, without the kernel's ` (deleted)`.
    pub path: PathBuf,
    /// Whether this is the main program and not a library.
    pub is_program: bool,
    /// All its mappings, by address, those of data too.
    pub mappings: Vec<Mapping>,
}

impl MappedFile {
    /// Opens the very file that is mapped, even if it was deleted or is in another mount
    /// namespace. Without root, only a file that is still in its place can be opened.
    pub fn open(&self) -> Result<ElfFile> {
        let failed = |cause| Error::Io { path: self.path.clone(), cause };
        let root = Root::of_process(self.pid).map_err(failed)?;
        let links = self.mappings.iter().map(|mapping| {
            format!("/proc/{}/map_files/{:x}-{:x}", self.pid, mapping.start, mapping.end)
        });
        let program = self.is_program.then(|| format!("/proc/{}/exe", self.pid));
        // The process may have mapped something else there since. Devices are not compared,
        // because stacked file systems report another one in `maps`.
        let is_same = |file: &fs::File| file.metadata().is_ok_and(|s| s.ino() == self.id.inode);
        let file = links
            .chain(program)
            .filter_map(|link| Root::default().open(Path::new(&link)).ok())
            .find(is_same)
            .or_else(|| root.open(&self.path).ok().filter(is_same))
            .ok_or_else(|| Error::Replaced { path: self.path.clone() })?;
        ElfFile::new(file, self.path.clone(), root)
    }
}

/// The main program of a process, and then its other files with an executable mapping.
///
/// A process whose first thread has exited shows none: pass the id of a living thread.
pub fn mapped_files(pid: u32) -> Result<Vec<MappedFile>> {
    let path = PathBuf::from(format!("/proc/{pid}/maps"));
    let maps = fs::read(&path).map_err(|cause| Error::Io { path, cause })?;
    let link = format!("/proc/{pid}/exe");
    let program_path = fs::read_link(&link).ok().map(|path| clean(path.as_os_str().as_bytes()));
    let program_inode = fs::metadata(&link).ok().map(|status| status.ino());

    let mut files: Vec<MappedFile> = Vec::new();
    let mut places = HashMap::new();
    for (id, mapping, path) in maps.split(|&byte| byte == b'\n').filter_map(parse_line) {
        let place = *places.entry(id).or_insert_with(|| {
            let path = clean(path);
            let is_program = Some(&path) == program_path.as_ref()
                && program_inode.is_none_or(|inode| inode == id.inode);
            files.push(MappedFile { pid, id, path, is_program, mappings: Vec::new() });
            files.len() - 1
        });
        files[place].mappings.push(mapping);
    }
    files.retain(|file| file.is_program || file.mappings.iter().any(|mapping| mapping.executable));
    files.sort_by_key(|file| !file.is_program);
    Ok(files)
}

fn parse_line(line: &[u8]) -> Option<(FileId, Mapping, &[u8])> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    let executable = field()?.contains('x');
    let mapping =
        Mapping { start: hex(start)?, end: hex(end)?, offset: hex(field()?)?, executable };
    let (major, minor) = field()?.split_once(':')?;
    let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
    let inode = field()?.parse().ok().filter(|&inode| inode != 0)?;
    Some((FileId { device, inode }, mapping, fields.next()?.trim_ascii_start()))
}

/// Undoes the two things that the kernel does to a path in `maps`.
fn clean(path: &[u8]) -> PathBuf {
    let mut rest = path.strip_suffix(b" (deleted)").unwrap_or(path);
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some((&first, tail)) = rest.split_first() {
        let newline = rest.strip_prefix(b"\\012");
        bytes.push(if newline.is_some() { b'\n' } else { first });
        rest = newline.unwrap_or(tail);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_newlines() {
        let line = b"1000-3000 r-xp 00002000 fe:01 77      /a b/c\\012d (deleted)";
        let (id, mapping, path) = parse_line(line).unwrap();
        assert_eq!(id, FileId { device: 0xfe01, inode: 77 });
        assert_eq!(mapping.address_of(0x2fff), Some(0x1fff));
        assert_eq!(mapping.address_of(0x4000), None);
        assert_eq!(clean(path), Path::new("/a b/c\nd"));
        assert!(parse_line(b"1000-3000 r-xp 00000000 00:00 0      [vdso]").is_none());
    }
}
