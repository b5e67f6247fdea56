//! Finds the offsets of structure fields, and the ids of types, in the kernel's BTF.
//!
//! Rust eBPF has no CO-RE and aya keeps BTF's members to itself, so this reads just enough of the
//! format: a header, then types numbered from 1, each of three words and a tail by its kind.

use std::collections::HashMap;

const MAGIC: u16 = 0xeb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
const FUNCTION: u32 = 12;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const MEMBER_BYTES: usize = 12;

pub struct Layouts<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts, by its id less one.
    starts: Vec<usize>,
    structures: HashMap<&'a [u8], u32>,
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl<'a> Layouts<'a> {
    pub fn parse(btf: &'a [u8]) -> Option<Self> {
        if u16::from_ne_bytes(*btf.first_chunk()?) != MAGIC {
            return None;
        }
        let section = |at: usize| {
            let start = word(btf, 4)? as usize + word(btf, at)? as usize;
            btf.get(start..)?.get(..word(btf, at + 4)? as usize)
        };
        let mut layouts = Self {
            types: section(8)?,
            strings: section(16)?,
            starts: Vec::new(),
            structures: HashMap::new(),
        };
        let mut start = 0;
        while let Some((kind, count)) = layouts.kind_and_count(start) {
            layouts.starts.push(start);
            if (kind == STRUCT || kind == UNION) && count > 0 {
                let name = layouts.string(word(layouts.types, start)?)?;
                layouts.structures.entry(name).or_insert(layouts.starts.len() as u32);
            }
            start += 12
                + match kind {
                    1 | VARIABLE | 17 => 4,
                    3 => 12,
                    STRUCT | UNION | SECTION | 19 => count * 12,
                    6 | 13 => count * 8,
                    2 | 7..=12 | 16 | 18 => 0,
                    _ => return None,
                };
        }
        Some(layouts)
    }

    pub fn structure(&self, name: &str) -> Option<u32> {
        self.structures.get(name.as_bytes()).copied()
    }

    pub fn structure_bytes(&self, name: &str) -> Option<u32> {
        word(self.types, self.start_of(self.structure(name)?)? + 8)
    }

    pub fn function(&self, name: &str) -> Option<u32> {
        self.find(FUNCTION, name)
    }

    /// How many arguments a function has that a type of this name points to.
    pub fn arguments(&self, typedef: &str) -> Option<usize> {
        let referent = |id| word(self.types, self.start_of(id)? + 8);
        let prototype = referent(referent(self.find(TYPEDEF, typedef)?)?)?;
        Some(self.kind_and_count(self.start_of(prototype)?)?.1)
    }

    fn start_of(&self, id: u32) -> Option<usize> {
        self.starts.get((id as usize).checked_sub(1)?).copied()
    }

    fn find(&self, wanted: u32, name: &str) -> Option<u32> {
        let is_it = |&start: &usize| {
            self.kind_and_count(start).is_some_and(|(kind, _)| kind == wanted)
                && word(self.types, start).and_then(|at| self.string(at)) == Some(name.as_bytes())
        };
        self.starts.iter().position(is_it).map(|index| index as u32 + 1)
    }

    /// The offset of each variable within a CPU's own area.
    pub fn per_cpu_variables(&self) -> HashMap<&'a [u8], u32> {
        let name_at = |start: usize| self.string(word(self.types, start)?);
        let section = self.starts.iter().find_map(|&start| match self.kind_and_count(start)? {
            (SECTION, count) if name_at(start)? == b".data..percpu" => Some((start, count)),
            _ => None,
        });
        let (start, count) = section.unwrap_or_default();
        let variables = (0..count).filter_map(|index| {
            let entry = start + 12 + index * MEMBER_BYTES;
            let variable = self.starts.get((word(self.types, entry)? as usize).checked_sub(1)?)?;
            Some((name_at(*variable)?, word(self.types, entry + 4)?))
        });
        variables.collect()
    }

    /// The offset in bits of a path such as `task_struct.se.cfs_rq`.
    pub fn bit_offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let structure = self.structure(names.next()?)?;
        let found = names.try_fold((0, structure), |(offset, id), name| {
            self.member(id, name.as_bytes()).map(|(inner, id)| (offset + inner, id))
        });
        Some(found?.0)
    }

    /// The offset and type of a member, which may lie in an unnamed structure or union.
    fn member(&self, id: u32, name: &[u8]) -> Option<(u32, u32)> {
        let start = self.start_of(id)?;
        let (kind, count) = self.kind_and_count(start)?;
        if (TYPEDEF..=11).contains(&kind) {
            return self.member(word(self.types, start + 8)?, name);
        } else if kind != STRUCT && kind != UNION {
            return None;
        }
        // With this flag, the top byte of an offset is the width of a bit field.
        let mask = if word(self.types, start + 4)? >> 31 == 1 { 0xff_ffff } else { u32::MAX };
        (0..count).map(|index| start + 12 + index * MEMBER_BYTES).find_map(|member| {
            let (id, offset) =
                (word(self.types, member + 4)?, word(self.types, member + 8)? & mask);
            match self.string(word(self.types, member)?)? {
                b"" => self.member(id, name).map(|(inner, id)| (offset + inner, id)),
                found => (found == name).then_some((offset, id)),
            }
        })
    }

    fn kind_and_count(&self, start: usize) -> Option<(u32, usize)> {
        word(self.types, start + 4).map(|info| (info >> 24 & 0x1f, (info & 0xffff) as usize))
    }

    fn string(&self, offset: u32) -> Option<&'a [u8]> {
        Some(
            std::ffi::CStr::from_bytes_until_nul(self.strings.get(offset as usize..)?)
                .ok()?
                .to_bytes(),
        )
    }
}
