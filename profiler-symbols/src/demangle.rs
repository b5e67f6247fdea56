//! Turns a symbol into the name that its author wrote.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// Back references let a short symbol spell an exponentially long name.
const LONGEST_NAME: usize = 16 << 10;

/// What compilers append to a copy that stands for the whole function. A `.part` does not: the
/// function itself calls it, so sharing the name would count calls twice.
const CLONES: [&str; 4] = ["constprop", "isra", "localalias", "specialized"];
/// What link-time optimisers append to a static function, to make its name unique.
const RENAMINGS: [&str; 3] = ["lto_priv", "llvm", "__uniq"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Demangled {
    pub bare: String,
    /// With the parameter list, for C++.
    pub signature: Option<String>,
    pub is_rust: bool,
}

/// The symbol of the function that this symbol is a rarely run piece of.
pub(crate) fn owner_of_cold_part(symbol: &str) -> Option<&str> {
    let (owner, rest) = symbol.rsplit_once(".cold")?;
    rest.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()).then_some(owner)
}

/// The symbol without its version and whatever the compiler has appended.
pub(crate) fn stem(symbol: &str) -> &str {
    symbol.split(['.', '@']).next().unwrap_or(symbol)
}

pub(crate) fn is_clone(symbol: &str) -> bool {
    symbol.split('.').skip(1).any(|suffix| CLONES.contains(&suffix))
}

pub(crate) fn is_renamed_static(symbol: &str) -> bool {
    symbol.split('.').skip(1).any(|suffix| RENAMINGS.contains(&suffix))
}

/// The NAME of `NAME.part.N`.
pub(crate) fn without_part_suffix(name: &str) -> Option<&str> {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(".part.")
}

pub(crate) fn demangle(symbol: &str) -> Demangled {
    let symbol = symbol.split_once('@').map_or(symbol, |(unversioned, _)| unversioned);
    let mut symbol = Cow::from(without_copy_suffixes(symbol));
    if let Some(whole) = without_part_suffix(&symbol) {
        symbol = [without_copy_suffixes(whole), &symbol[whole.len()..]].concat().into();
    }
    if let Some(bare) = rust(&symbol) {
        return Demangled { bare, signature: None, is_rust: true };
    }
    cpp(&symbol).unwrap_or_else(|| Demangled {
        bare: symbol.into(),
        signature: None,
        is_rust: false,
    })
}

fn without_copy_suffixes(mut symbol: &str) -> &str {
    loop {
        let unnumbered = symbol.trim_end_matches(|c: char| c.is_ascii_digit());
        match unnumbered.strip_suffix('.').unwrap_or(symbol).rsplit_once('.') {
            Some((rest, suffix)) if CLONES.contains(&suffix) || RENAMINGS.contains(&suffix) => {
                symbol = rest
            }
            _ => return symbol,
        }
    }
}

fn rust(symbol: &str) -> Option<String> {
    // Rust's older scheme is a subset of C++'s, told apart by the hash at its end.
    let has_hash = || symbol.rsplit_once("17h").is_some_and(|(_, s)| s.get(16..17) == Some("E"));
    if !(symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash()) {
        return None;
    }
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

fn cpp(symbol: &str) -> Option<Demangled> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let (mangled, suffix) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    // The parser is large and has panicked on odd symbols; one of those must not end a daemon.
    let attempt = std::panic::catch_unwind(|| {
        let parsed = cpp_demangle::Symbol::new(mangled).ok()?;
        let spell = |options: DemangleOptions| {
            let mut name = Bounded::default();
            parsed.structured_demangle(&mut name, &options.no_return_type()).ok()?;
            Some(without_abi_tags(&name.0) + suffix)
        };
        let bare = spell(DemangleOptions::new().no_params())?;
        let signature = spell(DemangleOptions::new()).filter(|signature| *signature != bare);
        Some(Demangled { bare, signature, is_rust: false })
    });
    attempt.ok().flatten()
}

fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next().unwrap_or_default();
    pieces.fold(first.to_owned(), |name, piece| name + piece.split_once(']').map_or(piece, |p| p.1))
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bare() {
        for (symbol, bare) in [
            ("read@@GLIBC_2.2.5", "read"),
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.part.0", "parse.part.0"),
            ("parse.isra.0.part.1.constprop.0", "parse.part.1"),
            ("sha256", "sha256"),
            ("_ZN2db4openEi.isra.0", "db::open"),
            ("_ZN2db4openEi.part.0", "db::open.part.0"),
            ("_ZN2db4nameB5cxx11Ev", "db::name"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4load", "mycrate::load"),
            ("_Znot mangled", "_Znot mangled"),
        ] {
            assert_eq!(demangle(symbol).bare, bare);
        }
        assert_eq!(demangle("_ZNK2db4openEi").signature.unwrap(), "db::open(int) const");
    }

    #[test]
    fn cold_parts_name_their_owner() {
        assert_eq!(owner_of_cold_part("f.isra.0.cold"), Some("f.isra.0"));
        assert_eq!(owner_of_cold_part("f.cold.12"), Some("f"));
        assert_eq!(owner_of_cold_part("_ZN1a..colder"), None);
    }

    #[test]
    fn a_name_that_doubles_with_every_reference_stays_mangled() {
        let levels = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
        let doubling: String = levels.map(|level| format!("S_IS{level}_S{level}_E")).collect();
        let name = demangle(&format!("_Z1f1aIiiE{doubling}"));
        assert_eq!((name.bare.as_str(), name.signature), ("f", None));
    }
}
