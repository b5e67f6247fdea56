//! Tells the other functions at an address from other spellings of the same one.
//!
//! A symbol table cannot: `read` and `__libc_read` look just like two functions that the linker has
//! folded. So only the conventions of C libraries count as spellings, and all else is reported.

use crate::symbols::Symbol;

/// Each further name is compared with this many that were kept.
const MOST_COMPARED: usize = 16;

/// The names of `others` that are neither `chosen` nor a spelling of another, in their order.
pub(crate) fn other_names<'a>(
    chosen: &'a Symbol,
    others: impl Iterator<Item = &'a Symbol>,
) -> Vec<String> {
    let mut kept = vec![chosen];
    for other in others {
        if !kept.iter().take(MOST_COMPARED).any(|known| is_spelling(other, known)) {
            kept.push(other);
        }
    }
    kept[1..].iter().map(|symbol| symbol.name().to_owned()).collect()
}

fn is_spelling(other: &Symbol, known: &Symbol) -> bool {
    // `.symver` gives a versioned name to a function that the version script then hides.
    let is_behind_version = known.mangled.contains('@') && other.is_local;
    if other.name() == known.name() || other.hidden_version().is_some() || is_behind_version {
        return true;
    }
    other.is_c() && known.is_c() && are_one_in_c(&other.bare, &known.bare)
}

fn are_one_in_c(first: &str, second: &str) -> bool {
    // `sum.avx2` is one of the `target_clones` of `sum`, and `open64` is `open`.
    let stem = |name: &str| {
        let name = name.split('.').next().unwrap_or(name);
        name.strip_suffix("64").unwrap_or(name).trim_start_matches('_').to_owned()
    };
    let is_internal_name_of = |internal: &str, public: &str| {
        (internal.starts_with("__") || internal.starts_with("_IO_"))
            && internal.contains(&stem(public))
    };
    let is_large_file_name_of = |long: &str, short| long.strip_suffix("64") == Some(short);
    let is_clone_of = |clone: &str, name| clone.split_once('.').is_some_and(|it| it.0 == name);
    [(first, second), (second, first)].into_iter().any(|(one, other)| {
        is_internal_name_of(one, other)
            || is_large_file_name_of(one, other)
            || is_clone_of(one, other)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_conventions_of_c_libraries_make_two_names_one() {
        for (public, other) in [
            ("read", "__GI___libc_read"),
            ("puts", "_IO_puts"),
            ("open", "open64"),
            ("open64", "__open"),
            ("sum", "sum.avx2"),
        ] {
            assert!(are_one_in_c(public, other) && are_one_in_c(other, public), "{other}");
        }
        for other in ["often", "get2", "get_more", "_get", "__put"] {
            assert!(!are_one_in_c("get", other), "{other}");
        }
    }
}
