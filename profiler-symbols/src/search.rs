//! Finds the functions that a pattern means, and works out what a count of each would hold.
//!
//! Names and addresses are not one to one:
//!
//! | In the file | Result |
//! |---|---|
//! | several names at one address | one function, with [aliases](Function::aliases) |
//! | copies of one function | one name for all, but a copy that only calls another is a [`Role::Forwarder`] |
//! | different functions of one name | each has its [source](Function::source), or its `@VERSION` |
//! | `NAME.part.N` | found under NAME too, and keeps its own name |
//! | an indirect function | each implementation, under its name |

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::decoder::{Call, Code, Decoder};
use crate::demangle::{stem, without_part_suffix};
use crate::function::{Function, Role};
use crate::got::GlobalOffsetTable;
use crate::symbols::Symbol;
use crate::{Pattern, aliases, namesakes};

/// More copies than this are not checked for calls among them.
const MOST_COPIES: usize = 64;
const MOST_INDIRECT_FUNCTIONS: usize = 4096;

pub(crate) struct Search<'a> {
    pub decoder: &'a dyn Decoder,
    pub code: Code<'a>,
    /// Read only if it is needed.
    pub got: &'a dyn Fn() -> &'a GlobalOffsetTable,
    pub pattern: &'a Pattern,
}

impl<'a> Search<'a> {
    /// By address.
    pub fn functions(&self) -> Vec<Function> {
        let mut found = BTreeMap::new();
        let mut has_indirect = false;
        for names in self.code.table.functions() {
            let Some(chosen) = names.iter().find(|symbol| self.matches(symbol)) else { continue };
            has_indirect |= chosen.is_ifunc;
            if !chosen.is_ifunc {
                found.insert(chosen.address, (chosen, function(chosen, names.iter())));
            }
        }
        self.compare_namesakes(&mut found);
        let mut found: BTreeMap<_, _> =
            found.into_iter().map(|(address, (_, function))| (address, function)).collect();
        let mut unresolved = Vec::new();
        if has_indirect {
            unresolved = self.add_implementations(&mut found);
        }
        let mut found: Vec<_> = found.into_values().chain(unresolved).collect();
        found.sort_by_key(|function| function.address);
        found
    }

    fn matches(&self, symbol: &Symbol) -> bool {
        // Otherwise `*lock*` would match every function that takes a lock as a parameter.
        let has_parameters = self.pattern.name().contains('(');
        let signature = symbol.signature.as_deref().filter(|_| has_parameters);
        self.pattern.name() == symbol.mangled
            || [&*symbol.bare].into_iter().chain(signature).any(|name| {
                self.pattern.matches(name)
                    || without_part_suffix(name).is_some_and(|whole| self.pattern.matches(whole))
            })
    }

    /// Looks at every function of each name that was found, whether or not it matches itself.
    fn compare_namesakes(&self, found: &mut BTreeMap<u64, (&'a Symbol, Function)>) {
        let mut by_name: HashMap<&str, Vec<&Symbol>> =
            found.values().map(|(symbol, _)| (symbol.name(), Vec::new())).collect();
        for symbol in &self.code.table.symbols {
            if let Some(group) = by_name.get_mut(symbol.name())
                && group.last().is_none_or(|last| last.address != symbol.address)
            {
                group.push(symbol);
            }
        }
        let object = self.code.file.path().file_name().unwrap_or_default().to_string_lossy();
        for (name, mut group) in by_name.into_iter().filter(|(_, group)| group.len() > 1) {
            let mut change = |symbol: &Symbol, change: &dyn Fn(&mut Function)| match found
                .get_mut(&symbol.address)
            {
                Some((chosen, function)) if chosen.name() == name => change(function),
                _ => {}
            };
            group.retain(|symbol| {
                let Some(version) = symbol.hidden_version() else { return !symbol.is_ifunc };
                change(symbol, &|function| function.name = format!("{name}@{version}"));
                false
            });
            let definitions = namesakes::definitions(&group);
            let labels = namesakes::labels(self.code.table, &object, &definitions);
            let mut copies = HashMap::<_, Vec<&Symbol>>::new();
            for (&symbol, definition) in group.iter().zip(definitions) {
                change(symbol, &|function| function.source = labels.get(&definition).cloned());
                copies.entry(definition).or_default().push(symbol);
            }
            for copies in copies.values().filter(|copies| (2..=MOST_COPIES).contains(&copies.len()))
            {
                // Rust's copies are instances of a generic function, whose calls are all real.
                for &copy in copies.iter().filter(|copy| !copy.is_rust) {
                    change(copy, &|function| self.check_calls_among(copies, copy, function));
                }
            }
        }
    }

    /// A deleting destructor calls the plain one, or has it inlined. Only in the second case is its
    /// own call the only trace of a destruction.
    fn check_calls_among(&self, copies: &[&Symbol], copy: &Symbol, function: &mut Function) {
        for call in self.calls(function) {
            let is_other = |other: &&&Symbol| other.address != copy.address;
            let Some(callee) = copies.iter().filter(is_other).find(|it| it.address == call.target)
            else {
                continue;
            };
            if call.is_certain && self.matches(callee) {
                function.role = Role::Forwarder;
                return;
            }
            // Between clones, a call that depends on a condition is a recursion.
            function.variant = variant(stem(&copy.mangled), stem(&callee.mangled))
                .map(str::to_owned)
                .or(function.variant.take());
        }
    }

    /// Returns the indirect functions whose implementations cannot be found.
    fn add_implementations(&self, found: &mut BTreeMap<u64, Function>) -> Vec<Function> {
        // Those that do not match count too: `memcpy` and `memmove` pick the same code.
        let indirect = self.code.table.functions().filter(|names| names[0].is_ifunc);
        let (mut picked_by, mut unresolved) = (BTreeMap::<u64, Vec<&Symbol>>::new(), Vec::new());
        for (index, names) in indirect.enumerate() {
            let resolver = self.code.extent(names[0].address, names[0].size);
            let resolver = resolver.filter(|_| index < MOST_INDIRECT_FUNCTIONS);
            let picked =
                resolver.and_then(|it| self.decoder.implementations(&self.code, (self.got)(), it));
            for &address in picked.iter().flatten() {
                picked_by.entry(address).or_default().extend(names);
            }
            if let (None, Some(chosen)) = (picked, names.iter().find(|it| self.matches(it))) {
                unresolved
                    .push(Function { role: Role::Unresolved, ..function(chosen, names.iter()) });
            }
        }
        let mut implementations = BTreeMap::new();
        for (address, names) in picked_by {
            let Some(chosen) = names.iter().find(|symbol| self.matches(symbol)) else { continue };
            let own = self.code.table.starting_at(address);
            let named = function(chosen, names.iter().copied().chain(own));
            let size = own.first().map_or(0, |symbol| symbol.size);
            let role = Role::Implementation;
            implementations.insert(address, Function { address, size, role, ..named });
        }
        self.check_fallbacks(&mut implementations);
        found.extend(implementations);
        unresolved
    }

    /// One implementation may hand its hard cases to another, which would then count them again.
    fn check_fallbacks(&self, implementations: &mut BTreeMap<u64, Function>) {
        let (mut forwarders, mut involved) = (HashSet::new(), BTreeSet::new());
        for (&address, function) in &*implementations {
            for call in self.calls(function).into_iter().filter(|call| call.target != address) {
                match implementations.get(&call.target) {
                    Some(callee) if callee.name != function.name => {}
                    Some(_) if call.is_certain => _ = forwarders.insert(address),
                    Some(_) => involved.extend([address, call.target]),
                    None => {}
                }
            }
        }
        for (address, function) in implementations {
            if forwarders.contains(address) {
                function.role = Role::Forwarder;
            } else if involved.contains(address) {
                function.variant = Some(format!("implementation at {address:#x}"));
            }
        }
    }

    fn calls(&self, function: &Function) -> Vec<Call> {
        let extent = self.code.extent(function.address, function.size);
        extent
            .map(|extent| self.decoder.calls(&self.code, (self.got)(), extent))
            .unwrap_or_default()
    }
}

fn function<'a>(chosen: &'a Symbol, names: impl Iterator<Item = &'a Symbol>) -> Function {
    Function {
        name: chosen.name().to_owned(),
        address: chosen.address,
        size: chosen.size,
        source: None,
        aliases: aliases::other_names(chosen, names),
        variant: None,
        role: if without_part_suffix(&chosen.bare).is_some() { Role::Part } else { Role::Whole },
    }
}

/// The Itanium ABI's word for a constructor or destructor, whose symbol differs from `other`'s in
/// the digit of its `C1`, `D0` or the like. `None` if they are the same.
fn variant(symbol: &str, other: &str) -> Option<&'static str> {
    let (digit, _) = symbol.bytes().zip(other.bytes()).find(|(own, other)| own != other)?;
    Some(match digit {
        b'0' => "deleting",
        b'1' => "complete object",
        b'2' => "base object",
        _ => "another variant",
    })
}
