//! Static probes (USDT), as `<sys/sdt.h>` records them in `.note.stapsdt`.

use std::collections::BTreeMap;

use ktau_core::{elf_note, text};

use crate::arch::MACHINE;
use crate::pattern::near_names;
use crate::{ElfFile, Error, Result};

const NOTE_TYPE: u32 = 3;
const LARGEST_SECTION: u64 = 16 << 20;

/// A static probe with every place where the compiler put it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticProbe {
    /// Such as `postgresql`.
    pub provider: String,
    /// Such as `query__start`.
    pub name: String,
    /// By offset; never empty.
    pub sites: Vec<StaticProbeSite>,
}

/// One place where a static probe fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StaticProbeSite {
    /// The file offset of its `nop`.
    pub offset: u64,
    /// The file offset of the counter that must be raised for the program to reach the site: the
    /// uprobe's `ref_ctr_offset`.
    pub semaphore_offset: Option<u64>,
}

impl ElfFile {
    /// All static probes, by provider and name. A site that is not a `nop` in code is left out.
    pub fn static_probes(&self) -> Result<Vec<StaticProbe>> {
        let sections = self.sections()?;
        let Some(section) = sections.named(".note.stapsdt") else { return Ok(Vec::new()) };
        let bytes = self.read(section.offset, section.size.min(LARGEST_SECTION))?;
        let base = sections.named(".stapsdt.base").map(|section| section.address);
        let mut probes = BTreeMap::<_, Vec<_>>::new();
        for note in elf_note::parse(&bytes, 4) {
            if (note.owner, note.kind) == (b"stapsdt", NOTE_TYPE)
                && let Some((names, site)) = self.parse_site(note.descriptor, base)
            {
                probes.entry(names).or_default().push(site);
            }
        }
        let probe = |((provider, name), mut sites): (_, Vec<StaticProbeSite>)| {
            sites.sort_unstable();
            sites.dedup_by_key(|site| site.offset);
            StaticProbe { provider, name, sites }
        };
        Ok(probes.into_iter().map(probe).collect())
    }

    /// The static probe `[PROVIDER:]NAME`. As in DTrace, `-` may stand for `__`.
    pub fn static_probe(&self, wanted: &str) -> Result<StaticProbe> {
        let (path, name) = (self.path().to_owned(), wanted.to_owned());
        let full_name = |probe: &StaticProbe| format!("{}:{}", probe.provider, probe.name);
        let wanted = wanted.replace('-', "__");
        let spell = |probe: &StaticProbe| match wanted.contains(':') {
            true => full_name(probe),
            false => probe.name.clone(),
        };
        let all = self.static_probes()?;
        let found: Vec<_> = all.iter().filter(|p| spell(p).replace('-', "__") == wanted).collect();
        match found[..] {
            [probe] => Ok(probe.clone()),
            [] if all.is_empty() => Err(Error::NoStaticProbes { path }),
            [] => {
                let names: Vec<_> = all.iter().map(spell).collect();
                let near = near_names(&wanted, names.iter().map(String::as_str));
                Err(Error::NoSuchStaticProbe { path, name, near })
            }
            _ => {
                let choices = found.into_iter().map(full_name).collect();
                Err(Error::AmbiguousStaticProbe { path, name, choices })
            }
        }
    }

    /// A descriptor holds the addresses of the site, of `.stapsdt.base` and of the semaphore, then
    /// the provider and the name. Prelinking moves the sections and leaves the note as it was.
    fn parse_site(
        &self,
        descriptor: &[u8],
        base: Option<u64>,
    ) -> Option<((String, String), StaticProbeSite)> {
        let word = |at: usize| Some(u64::from_le_bytes(*descriptor.get(at..)?.first_chunk()?));
        let noted_base = word(8)?;
        let moved_by = base.map_or(0, |base| base.wrapping_sub(noted_base));
        let address = word(0)?.wrapping_add(moved_by);
        if self.code(&(address..address.checked_add(MACHINE.nop.len() as u64)?))? != MACHINE.nop {
            return None;
        }
        let semaphore_offset = match word(16)? {
            0 => None,
            semaphore => Some(self.file_offset(semaphore.wrapping_add(moved_by))?),
        };
        let mut strings = descriptor.get(24..)?.split(|&byte| byte == 0).map(text::from_bytes);
        let site = StaticProbeSite { offset: self.file_offset(address)?, semaphore_offset };
        Some(((strings.next()?, strings.next()?), site))
    }
}
