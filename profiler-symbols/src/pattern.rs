//! Which functions the user means.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use ktau_core::glob::Glob;
use ktau_core::near;

use crate::Error;

/// `NAME` for functions of the main program, or `LIBRARY:NAME`.
///
/// NAME is a glob (`*`, `?`, `[a-c]`) over whole demangled names. C++ names match with or without
/// their parameter list. A name or a mangled symbol also matches itself, whatever it contains.
///
/// LIBRARY is a glob over the whole path if it has a `/`, else over the file name, which may be
/// cut short before a `.` or a version and may lack its `lib`: `c`, `libc` and `libc.so.6` are one.
///
/// ```
/// # use std::path::Path;
/// let pattern: ktau_symbols::Pattern = "libstdc++:std::thread::*".parse()?;
/// assert!(pattern.applies_to(Path::new("/usr/lib/libstdc++.so.6.0.30"), false));
/// assert!(pattern.matches("std::thread::join"));
/// # Ok::<(), ktau_symbols::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    library: Option<Part>,
    name: Part,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Part {
    text: String,
    /// `None` for text such as `operator[]`, which can only be meant literally.
    compiled: Option<Glob<char>>,
}

impl Part {
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), compiled: Glob::with_sets(text) }
    }

    fn matches(&self, text: &str) -> bool {
        self.text == text || self.compiled.as_ref().is_some_and(|glob| glob.matches(text))
    }
}

impl Pattern {
    /// The LIBRARY part, if there is one.
    pub fn library(&self) -> Option<&str> {
        self.library.as_ref().map(|library| library.text.as_str())
    }

    /// Whether the pattern is about this file, which is or is not its process's main program.
    pub fn applies_to(&self, path: &Path, is_program: bool) -> bool {
        let Some(library) = &self.library else { return is_program };
        if library.text.contains('/') {
            return library.matches(&path.to_string_lossy());
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let starts_suffix = |&(at, separator): &(usize, &str)| {
            separator == "." || name[at + 1..].starts_with(|c: char| c.is_ascii_digit())
        };
        let stems = name.match_indices(['.', '-']).filter(starts_suffix).map(|(at, _)| &name[..at]);
        stems.chain([&*name]).any(|stem| {
            library.matches(stem) || stem.strip_prefix("lib").is_some_and(|s| library.matches(s))
        })
    }

    /// Whether the NAME part matches this text.
    pub fn matches(&self, name: &str) -> bool {
        self.name.matches(name)
    }

    /// Whether it matches a static probe of this file. The LIBRARY part may name its provider, and
    /// `-` may stand for `__`.
    pub fn matches_static_probe(&self, path: &Path, provider: &str, name: &str) -> bool {
        let is_meant = |library: &Part| library.matches(provider) || self.applies_to(path, false);
        self.library.as_ref().is_none_or(is_meant)
            && (self.matches(name) || self.matches(&name.replace("__", "-")))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name.text
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (library, name) = match text.split_once(':') {
            // A colon can also be half of `::`, or sit in brackets as in `{shim:vtable#0}`.
            Some((library, name))
                if !name.starts_with(':') && !library.contains(['{', '<', '(']) =>
            {
                (Some(library), name)
            }
            _ => (None, text),
        };
        if name.is_empty() || library == Some("") {
            return Err(Error::EmptyPattern { pattern: text.to_owned() });
        }
        Ok(Self { library: library.map(Part::new), name: Part::new(name) })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.library() {
            Some(library) => write!(formatter, "{library}:{}", self.name()),
            None => formatter.write_str(self.name()),
        }
    }
}

/// The few names that `wanted` is most likely a slip for: a typing error, the wrong case, a
/// missing namespace, or a piece of the name.
pub(crate) fn near_names<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let bare = |name| str::split(name, '(').next().unwrap_or(name);
    let wanted = bare(wanted).replace(['*', '?'], "");
    let distance = |name| {
        let name = bare(name);
        let unqualified = name.rsplit("::").next().unwrap_or(name);
        [name, unqualified]
            .into_iter()
            .filter_map(|spelling| near::distance(&wanted, spelling))
            .min()
    };
    let nearest = near::nearest(names.filter_map(|name| Some((distance(name)?, name))));
    nearest.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        text.parse().unwrap()
    }

    #[test]
    fn only_a_lone_colon_names_a_library() {
        for (text, library) in [
            ("db::open", None),
            ("*::open", None),
            ("{shim:vtable#0}", None),
            ("libdb:db::open", Some("libdb")),
            ("/opt/libdb.so:*", Some("/opt/libdb.so")),
        ] {
            assert_eq!(pattern(text).library(), library);
            assert_eq!(pattern(text).to_string(), text);
        }
        for text in ["", "libc:", ":read"] {
            assert!(text.parse::<Pattern>().is_err());
        }
    }

    #[test]
    fn a_library_is_named_by_its_stem() {
        let applies = |text, path| pattern(text).applies_to(Path::new(path), false);
        for text in ["c:f", "libc:f", "libc.so:f", "libc.so.6:f", "/lib/*:f", "*:f"] {
            assert!(applies(text, "/lib/libc.so.6"), "{text}");
        }
        assert!(applies("libc:f", "/lib/libc-2.31.so"));
        assert!(!applies("libc:f", "/lib/libcrypto.so.3"));
        assert!(!applies("libc:f", "/lib/libc-client.so"));
        assert!(!applies("f", "/lib/libc.so.6"));
    }

    #[test]
    fn punctuation_in_names_matches_itself() {
        for name in ["v::operator[]", "f(char**)", "<[T] as a::B>::c"] {
            assert!(pattern(name).matches(name));
        }
        assert!(pattern("[gs]et**Command").matches("setexCommand"));
        assert!(!pattern("get").matches("getCommand"));
    }

    #[test]
    fn a_near_name_may_lack_its_namespace() {
        let names = ["main", "preprocessCommands", "db::process_command"];
        assert_eq!(near_names("processcommand", names.into_iter()), ["db::process_command"]);
    }
}
