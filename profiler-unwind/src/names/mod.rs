//! Names for addresses: from symbols, debug information and perf maps.

mod debuginfod;
mod dwarf;
mod name;
mod perf_map;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use ktau_symbols::{Binary, ElfFile};

pub use self::debuginfod::Debuginfod;
use self::dwarf::DebugInfo;
pub use self::name::Name;
pub use self::perf_map::{PerfMap, Runtime};

const MAX_CACHED_ADDRESSES: usize = 1 << 17;
/// Every program has these. Their debug information takes 0.15 s and 40 MB to read, and reports give
/// their cost to the program's own functions.
const WITHOUT_LINES: [&str; 4] = ["libc.so", "libc-2", "ld-linux", "ld-2"];

/// All that names the code of one file.
pub(crate) struct Symbols {
    object: String,
    /// The file's own symbols, and those of a downloaded debug file.
    tables: Vec<Binary>,
    debug_info: Option<DebugInfo>,
    by_address: HashMap<u64, Arc<[Arc<Name>]>>,
    distinct: HashSet<Arc<Name>>,
}

impl Symbols {
    pub fn load(object: String, file: Option<&ElfFile>, debuginfod: &Debuginfod) -> Self {
        let mut symbols = Self {
            object,
            tables: Vec::new(),
            debug_info: None,
            by_address: HashMap::default(),
            distinct: HashSet::default(),
        };
        let Some(file) = file else { return symbols };
        let name = symbols.object.rsplit('/').next().unwrap_or_default();
        let needs_lines = !WITHOUT_LINES.iter().any(|start| name.starts_with(start));
        let read = |file: &ElfFile| needs_lines.then(|| DebugInfo::read(file, debuginfod))?;
        let installed = file.debug_file();
        symbols.debug_info = read(file).or_else(|| read(installed.as_ref()?));
        if symbols.debug_info.is_none()
            && (needs_lines || installed.is_none())
            && let Some(downloaded) = debuginfod.debug_file_of(file)
        {
            symbols.debug_info = read(&downloaded);
            symbols.tables.extend(Binary::load(downloaded));
        }
        symbols.tables.extend(file.try_clone().and_then(Binary::load));
        symbols
    }

    pub fn bytes(&self) -> usize {
        let debug_info = self.debug_info.as_ref().map(|info| info.bytes);
        self.tables.iter().map(Binary::bytes).chain(debug_info).sum()
    }

    /// `otherwise` gives a name without the symbols, and whether that is the function's true one.
    pub fn names(
        &mut self,
        address: u64,
        otherwise: impl FnOnce() -> (Name, bool),
    ) -> Arc<[Arc<Name>]> {
        if let Some(names) = self.by_address.get(&address) {
            return Arc::clone(names);
        }
        let mut names =
            self.debug_info.as_ref().map(|info| info.names(address)).unwrap_or_default();
        // A symbol is the name that callers know, where debug information may have an alias.
        let symbol = self.tables.iter().find_map(|table| table.owner_of(address));
        match (names.first_mut(), symbol, otherwise()) {
            (None, _, (name, true)) | (None, None, (name, false)) => names.push(name),
            (None, Some(name), _) => names.push(Name { name, ..Name::default() }),
            (Some(function), _, (name, true)) => *function = name,
            (Some(function), Some(name), _) => function.name = name,
            (Some(function), None, (name, false)) if function.name.is_empty() => {
                function.name = name.name
            }
            (Some(_), None, _) => {}
        }
        let names: Arc<[Arc<Name>]> = names.into_iter().map(|name| self.share(name)).collect();
        if self.by_address.len() == MAX_CACHED_ADDRESSES {
            self.by_address.clear();
        }
        self.by_address.insert(address, Arc::clone(&names));
        names
    }

    fn share(&mut self, name: Name) -> Arc<Name> {
        let name = Name { object: self.object.clone(), ..name };
        if let Some(known) = self.distinct.get(&name) {
            return Arc::clone(known);
        }
        let name = Arc::new(name);
        self.distinct.insert(Arc::clone(&name));
        name
    }
}
