//! Applies the patterns of names to functions that hooks know only by their address.
//!
//! All of an object's functions are judged at its first hook. That allocates, which a later hook,
//! in a signal handler or inside an allocator, must not.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use ktau_core::engine::site::hash;

use super::objects::Object;
use super::symbols;
use crate::config::settings;
use crate::{process, sys};

struct Verdicts {
    /// A hash of the object's path and build id.
    object: u64,
    /// Each function's address in the file, ascending, and whether it is recorded.
    functions: Vec<(u64, bool)>,
    next: *const Verdicts,
}

/// A list without a lock, since a fork may come at any moment.
static JUDGED: AtomicPtr<Verdicts> = AtomicPtr::new(std::ptr::null_mut());

/// Whether the function at `address` of the object's file is recorded. `None` if it has no name.
pub fn admits(object: &Object, address: u64) -> Option<bool> {
    if !settings::get().selection.has_name_patterns() {
        return Some(true);
    }
    let functions = &verdicts_of(object).functions;
    let index = functions.binary_search_by_key(&address, |&(address, _)| address).ok()?;
    Some(functions[index].1)
}

fn verdicts_of(object: &Object) -> &'static Verdicts {
    let key = hash(hash(0, object.origin.path), object.build_id());
    // SAFETY: they are complete before they are linked, and are never changed or freed.
    let at = |verdicts: *const Verdicts| unsafe { verdicts.as_ref() };
    let mut known = std::iter::successors(at(JUDGED.load(Acquire)), |previous| at(previous.next));
    known.find(|verdicts| verdicts.object == key).unwrap_or_else(|| {
        let path =
            if object.origin.path.is_empty() { b"/proc/self/exe" } else { object.origin.path };
        let functions = judge(Path::new(OsStr::from_bytes(path))).unwrap_or_default();
        let new = Box::leak(Box::new(Verdicts { object: key, functions, next: std::ptr::null() }));
        let _ = JUDGED.fetch_update(AcqRel, Acquire, |first| {
            new.next = first;
            Some(&raw mut *new)
        });
        new
    })
}

fn judge(path: &Path) -> Option<Vec<(u64, bool)>> {
    let table = (!process::is_sandboxed()).then(|| symbols::Table::read(path))??;
    let mut functions: Vec<(u64, &CStr)> = table.functions().collect();
    functions.sort_unstable_by_key(|&(address, _)| address);
    let verdict = |aliases: &[(u64, &CStr)]| {
        let demangled: Vec<_> =
            aliases.iter().filter_map(|(_, name)| sys::demangled(name)).collect();
        let mut spellings: Vec<_> = aliases.iter().map(|(_, name)| name.to_bytes()).collect();
        spellings.extend(demangled.iter().flat_map(|name| [&name[..], bare(name)]));
        (aliases[0].0, settings::get().selection.admits_names(&spellings))
    };
    Some(functions.chunk_by(|one, next| one.0 == next.0).map(verdict).collect())
}

/// A demangled name as reports show it, without its return type and its parameters.
fn bare(name: &[u8]) -> &[u8] {
    let Some(close) = name.iter().rposition(|&byte| byte == b')') else { return name };
    let mut depth = 0;
    let open = name[..=close].iter().rposition(|&byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let name = &name[..open.unwrap_or(name.len())];
    // The return type ends at the last space outside all brackets. An operator may hold both.
    let (mut depth, mut start) = (0, 0);
    for (index, &byte) in name.iter().enumerate() {
        match byte {
            b'o' if depth == 0 && name[index..].starts_with(b"operator") => break,
            b'(' | b'<' | b'{' => depth += 1,
            b')' | b'>' | b'}' => depth -= 1,
            b' ' if depth == 0 => start = index + 1,
            _ => {}
        }
    }
    &name[start..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bare_name_has_no_return_type_and_no_parameters() {
        for (name, bare) in [
            ("Domain::x(int) const", "Domain::x"),
            (
                "unsigned int app::f<std::pair<int, int> >(void (*)(int))",
                "app::f<std::pair<int, int> >",
            ),
            ("(anonymous namespace)::g()", "(anonymous namespace)::g"),
            ("Shape::operator()(int)", "Shape::operator()"),
            ("operator new(unsigned long)", "operator new"),
            ("bool operator< <int>(int, int)", "operator< <int>"),
        ] {
            assert_eq!(super::bare(name.as_bytes()), bare.as_bytes());
        }
    }
}
