//! Tells different functions of one name, such as statics of two source files, from copies of one.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::demangle::{is_clone, is_renamed_static};
use crate::symbols::{SourceId, Symbol, SymbolTable};

/// What the copies of one function have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Definition {
    /// The program has only one of this name.
    External,
    StaticOf(SourceId),
    /// A static function of an unknown source file.
    StaticAt(u64),
}

/// The definition of each of these symbols, which have one name and different addresses.
pub(crate) fn definitions(namesakes: &[&Symbol]) -> Vec<Definition> {
    let originals = || namesakes.iter().filter(|symbol| !is_clone(&symbol.mangled));
    let mut spellings = HashMap::<&str, usize>::new();
    for symbol in originals() {
        *spellings.entry(&symbol.mangled).or_default() += 1;
    }
    let of_original = |symbol: &Symbol| match symbol.source {
        _ if !symbol.can_be_static() => Definition::External,
        _ if is_renamed_static(&symbol.mangled) => Definition::StaticAt(symbol.address),
        _ if !symbol.is_local => Definition::External,
        Some(source) => Definition::StaticOf(source),
        // The linker makes hidden functions local, and lists them under no source file.
        None if spellings.get(&*symbol.mangled) > Some(&1) => Definition::StaticAt(symbol.address),
        None => Definition::External,
    };
    let known: HashSet<_> = originals().map(|symbol| of_original(symbol)).collect();
    // Clones are local, whatever they are clones of.
    let of = |symbol: &&Symbol| match of_original(symbol) {
        own @ Definition::StaticOf(_)
            if !known.contains(&own) && known.contains(&Definition::External) =>
        {
            Definition::External
        }
        own => own,
    };
    namesakes.iter().map(of).collect()
}

/// What to call each of these definitions, if there are several. The external one needs no label.
pub(crate) fn labels(
    table: &SymbolTable,
    object: &str,
    definitions: &[Definition],
) -> HashMap<Definition, String> {
    let distinct: BTreeSet<_> = definitions.iter().copied().collect();
    let mut uses = HashMap::<&str, usize>::new();
    let mut label = |definition| match definition {
        Definition::External => None,
        Definition::StaticAt(address) => Some(format!("{object}+{address:#x}")),
        // Symbol tables leave out the directory.
        Definition::StaticOf(source) => {
            let name = table.source_name(source);
            let uses = uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1);
            Some(if *uses == 1 { name.to_owned() } else { format!("{name}#{uses}") })
        }
    };
    let several = distinct.iter().filter(|_| distinct.len() > 1);
    several.filter_map(|&definition| Some((definition, label(definition)?))).collect()
}
