//! Decodes the records of [`ktau_common::stack::record`].

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use ktau_common::stack::python::PythonCodeRecord;
use ktau_common::stack::record::{
    AdoptionRecord, CommandRecord, CostRecord, Header, MappingRecord, ProcessRecord, StackRecord,
};
use ktau_core::text;

pub enum Record<'a> {
    Process(ProcessRecord),
    Command(CommandRecord, &'a [u8]),
    Mapping(MappingRecord, &'a [u8]),
    Adoption(AdoptionRecord),
    Stack(StackRecord, StackWords<'a>),
    Cost(CostRecord),
    /// The bytes of a [`PythonCodeRecord`], without its unused end.
    PythonCode(&'a [u8]),
    /// One of [`ktau_common::wait::record`], whole.
    Wait(&'a [u8]),
}

type Words<'a> = &'a [[u8; 8]];

pub struct StackWords<'a> {
    pub scanned: Words<'a>,
    pub linked: Words<'a>,
    pub interpreted: Words<'a>,
}

pub fn words(stored: Words) -> impl Iterator<Item = u64> {
    stored.iter().map(|&word| u64::from_ne_bytes(word))
}

pub fn decode(bytes: &[u8]) -> Option<(Header, Record<'_>)> {
    let (header, _) = split::<Header>(bytes)?;
    let record = match header.kind {
        ProcessRecord::KIND => Record::Process(split(bytes)?.0),
        CommandRecord::KIND => split(bytes).map(|(record, rest)| Record::Command(record, rest))?,
        MappingRecord::KIND => split(bytes).map(|(record, rest)| Record::Mapping(record, rest))?,
        AdoptionRecord::KIND => Record::Adoption(split(bytes)?.0),
        CostRecord::KIND => Record::Cost(split(bytes)?.0),
        PythonCodeRecord::KIND => Record::PythonCode(bytes),
        StackRecord::KIND => {
            let (record, rest) = split::<StackRecord>(bytes)?;
            let (scanned, rest) = rest.as_chunks().0.split_at_checked(record.scanned as usize)?;
            let (linked, interpreted) = rest.split_at_checked(record.linked as usize)?;
            Record::Stack(record, StackWords { scanned, linked, interpreted })
        }
        kind if ktau_common::wait::record::KINDS.contains(&kind) => Record::Wait(bytes),
        _ => return None,
    };
    Some((header, record))
}

fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (fields, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(fields), rest))
}

pub fn python_code(bytes: &[u8]) -> PythonCodeRecord {
    let mut record = PythonCodeRecord::zeroed();
    let room = bytemuck::bytes_of_mut(&mut record);
    let length = bytes.len().min(room.len());
    room[..length].copy_from_slice(&bytes[..length]);
    record
}

/// The path that follows a [`MappingRecord`].
pub fn path(parts: &[u8]) -> PathBuf {
    let parts = parts.rsplit(|&byte| byte == 0).filter(|part| !part.is_empty());
    [OsStr::new("/")].into_iter().chain(parts.map(OsStr::from_bytes)).collect()
}

/// The arguments in `bytes`, of which there were `length` before they were cut to fit.
pub fn command_line(bytes: &[u8], length: usize) -> Vec<String> {
    let kept = &bytes[..length.min(bytes.len())];
    let arguments = kept.strip_suffix(b"\0").unwrap_or(kept).split(|&byte| byte == 0);
    let cut = (length > bytes.len()).then(|| "...".to_owned());
    arguments.map(text::from_bytes).chain(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_keeps_empty_arguments_and_shows_a_cut() {
        assert_eq!(command_line(b"a\0\0b c\0junk", 7), ["a", "", "b c"]);
        assert_eq!(command_line(b"a\0lon", 9), ["a", "lon", "..."]);
        assert_eq!(path(b"a b\0lib\0usr\0"), PathBuf::from("/usr/lib/a b"));
    }
}
