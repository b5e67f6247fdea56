//! Names for the addresses that compiler hooks and the preloaded libraries record.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ktau_core::model::code_address::{self, BEFORE_PLACE};
use ktau_core::model::mpi::{Mpi, MpiBuilder};
use ktau_core::model::tree::{Function, IN_CHILD_SUFFIX};

use crate::lines::Lines;
use crate::{Binary, ElfFile, debug_file};

/// Each holds a descriptor and a symbol table.
const MOST_FILES: usize = 128;
const MOST_PLACES: usize = 1 << 16;
/// GCC moves the body of a construct into a function that is named `PARENT._omp_fn.N`.
const OUTLINED: &str = "._omp_fn.";

/// Finds functions' names, reading each file once.
#[derive(Debug, Default)]
pub struct NameCache {
    files: HashMap<(PathBuf, Vec<u8>), Option<Loaded>>,
    /// By the file and the name that the program gave.
    places: HashMap<(String, String), Option<Place>>,
}

#[derive(Debug)]
struct Loaded {
    binary: Binary,
    lines: OnceCell<Option<Lines>>,
}

/// A name, a file and a line.
type Place = (String, String, u32);

impl NameCache {
    /// The name of the function at a virtual address of a file. An empty `build_id` stands for a
    /// file that has none.
    ///
    /// If the file is gone or is another build, only an installed debug file can give the name.
    pub fn name(&mut self, path: &Path, build_id: &[u8], address: u64) -> Option<String> {
        let binary = &self.file(path, build_id)?.binary;
        // In one row with the plain destructor, each destruction would count twice.
        let variant = if binary.is_deleting_destructor(address) { " (deleting)" } else { "" };
        Some([binary.name_at(address)?, variant].concat())
    }

    fn file(&mut self, path: &Path, build_id: &[u8]) -> Option<&Loaded> {
        let key = (path.to_owned(), build_id.to_owned());
        if self.files.len() == MOST_FILES && !self.files.contains_key(&key) {
            self.files.clear();
        }
        let load = || Some(Loaded { binary: load(path, build_id)?, lines: OnceCell::new() });
        self.files.entry(key).or_insert_with(load).as_ref()
    }

    /// What a [place](code_address::parse_place) in the ELF file `path` is called.
    fn place(&mut self, name: &str, path: &str) -> Option<Place> {
        let (what, address, build_id) = code_address::parse_place(name)?;
        let key = (path.to_owned(), name.to_owned());
        if let Some(known) = self.places.get(&key) {
            return known.clone();
        }
        if self.places.len() == MOST_PLACES {
            self.places.clear();
        }
        let place = self.file(Path::new(path), &build_id).and_then(|file| file.place(address));
        let place =
            place.map(|(name, file, line)| ([what, BEFORE_PLACE, &name].concat(), file, line));
        self.places.entry(key).or_insert(place).clone()
    }

    /// Names the sites of collectives, where it can. Those on one line become one.
    pub fn name_collectives(&mut self, mpi: &mut Mpi) {
        let mut named = MpiBuilder::default();
        for site in &mut mpi.collectives {
            if let Some(place) = self.place(&site.name, &site.file) {
                (site.name, site.file, site.line) = place;
            }
            named.add_collective(site);
        }
        mpi.collectives = named.finish().collectives;
    }

    /// Names those of `functions` that are known by a [code address](code_address), where it can.
    pub fn name_functions(&mut self, functions: &mut [Function]) {
        for function in functions {
            let bare = function.name.trim_end_matches(IN_CHILD_SUFFIX);
            if let Some((address, build_id)) = code_address::parse_name(bare)
                && let Some(name) = self.name(Path::new(&function.file), &build_id, address)
            {
                function.name.replace_range(..bare.len(), &name);
                function.separate = false;
            } else if let Some((name, file, line)) = self.place(bare, &function.file) {
                function.name.replace_range(..bare.len(), &name);
                (function.file, function.line) = (file, line);
            }
        }
    }
}

impl Loaded {
    /// Without a line, the file is `OBJECT+0xADDRESS`, which keeps a function's places apart.
    fn place(&self, address: u64) -> Option<Place> {
        let symbol = self.binary.name_at(address);
        let is_entry = symbol != self.binary.name_at(address.wrapping_sub(1));
        let lines = self.lines.get_or_init(|| Lines::read(self.binary.file())).as_ref();
        let line =
            lines.and_then(|it| if is_entry { it.at_entry(address) } else { it.at(address) });
        let inlined = line.as_ref().and_then(|line| line.function.as_deref());
        let function = inlined.or(symbol).unwrap_or("[unknown]");
        let parent = function.split_once(OUTLINED).map(|(it, _)| it.trim_end_matches(" [clone "));
        let function = parent.unwrap_or(function).to_owned();
        let object = self.binary.file().path().file_name()?.to_string_lossy();
        Some(match line {
            Some(line) => (function, line.file, line.line),
            None => (function, format!("{object}+{address:#x}"), 0),
        })
    }
}

fn load(path: &Path, build_id: &[u8]) -> Option<Binary> {
    let debug_file = debug_file::path_for_build_id(build_id);
    let file = [Some(path), debug_file.as_deref()]
        .into_iter()
        .flatten()
        .filter_map(|path| ElfFile::open(path).ok())
        .find(|file| file.build_id().unwrap_or_default() == build_id)?;
    Binary::load(file).ok()
}
