//! Names for the addresses that compiler hooks record.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ktau_core::code_address;
use ktau_core::tree::Function;

use crate::{Binary, ElfFile, debug_file};

/// Each holds a descriptor and a symbol table.
const MOST_FILES: usize = 128;

/// Finds functions' names, reading each file once.
#[derive(Debug, Default)]
pub struct NameCache {
    files: HashMap<(PathBuf, Vec<u8>), Option<Binary>>,
}

impl NameCache {
    /// The name of the function at a virtual address of a file. An empty `build_id` stands for a
    /// file that has none.
    ///
    /// If the file is gone or is another build, only an installed debug file can give the name.
    pub fn name(&mut self, path: &Path, build_id: &[u8], address: u64) -> Option<&str> {
        let key = (path.to_owned(), build_id.to_owned());
        if self.files.len() == MOST_FILES && !self.files.contains_key(&key) {
            self.files.clear();
        }
        let binary = self.files.entry(key).or_insert_with(|| load(path, build_id));
        binary.as_ref()?.name_at(address)
    }

    /// Names those of `functions` that are known by a [code address](code_address), where it can.
    pub fn name_functions(&mut self, functions: &mut [Function]) {
        for function in functions {
            if let Some((address, build_id)) = code_address::parse_name(&function.name)
                && let Some(name) = self.name(Path::new(&function.file), &build_id, address)
            {
                (function.name, function.separate) = (name.to_owned(), false);
            }
        }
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
