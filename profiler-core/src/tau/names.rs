//! Names that pprof, ParaProf and Hatchet all read whole, and tell apart.
//!
//! The format has no escapes, so whatever one of them would misread is spelled `\xNN`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use crate::Group;
use crate::fingerprint::fingerprint;
use crate::profile::{Function, Profile};
use crate::text::{printable, push_escaped};
use crate::tree::ROOT_NAME;

/// Room for a name of 4 KiB with every byte escaped.
const LONGEST_NAME: usize = 17 << 10;

pub(super) fn escape(name: &str) -> String {
    if name.is_empty() {
        // No byte is spelled like this.
        return "\\x".to_owned();
    }
    let text = printable(name);
    // Hatchet takes the last of three words for a module if there is a slash.
    let like_module = text.contains('/') && text.split_whitespace().count() == 3;
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        let misread = match character {
            '"' => true,
            '>' => before.ends_with('='),
            '=' => before.ends_with("GROUP"),
            '{' => before.ends_with('['),
            '}' => after.starts_with(']'),
            ' ' => {
                let at_edge = before.is_empty() || after.is_empty() || before.ends_with(' ');
                at_edge || like_module || after.starts_with("C ") || after.starts_with("[@] ")
            }
            _ => character.is_whitespace(),
        };
        if misread {
            push_escaped(&mut escaped, character.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            escaped.push(character);
        }
    }
    if escaped.len() > LONGEST_NAME {
        escaped.truncate(escaped.floor_char_boundary(LONGEST_NAME));
        let _ = write!(escaped, "...{:016x}", fingerprint(name.as_bytes()));
    }
    escaped
}

/// The name of every row of a profile, the same in each of its threads.
#[derive(Default)]
pub(super) struct Names<'a> {
    taken: HashSet<String>,
    functions: HashMap<FunctionKey<'a>, String>,
    /// A group is under the empty text, and each of its routines under a colon and the name.
    kernel: HashMap<(Group, String), String>,
}

type FunctionKey<'a> = (&'a str, Option<(&'a str, u32)>, bool);

fn key(function: &Function) -> FunctionKey<'_> {
    let site = function.separate.then_some((function.file.as_str(), function.line));
    (&function.name, site, function.throttled)
}

impl<'a> Names<'a> {
    /// Functions choose first, so it is the kernel's `read` that gives way to a program's.
    pub fn new(profile: &'a Profile, routine_suffix: &str) -> Self {
        let mut names = Self::default();
        names.taken.insert(ROOT_NAME.to_owned());
        let functions = profile.threads.iter().flat_map(|t| t.tree.functions.iter().skip(1));
        for key @ (name, site, throttled) in functions.map(key) {
            if !names.functions.contains_key(&key) {
                let site = site.map(|(file, line)| format!("@{file}:{line}")).unwrap_or_default();
                let mark = if throttled { " [THROTTLED]" } else { "" };
                let unique = names.take(&format!("{name}{site}{mark}"), "user");
                names.functions.insert(key, unique);
            }
        }
        for group in Group::ALL {
            let unique = names.take(group.name(), "kernel");
            names.kernel.insert((group, String::new()), unique);
        }
        let shares = profile.events.events().iter().flat_map(|event| event.shares());
        let routines: BTreeSet<_> =
            shares.filter_map(|share| Some((share.group, share.routine?))).collect();
        for (group, (prefix, name)) in routines {
            let unique = names.take(&format!("{prefix}{name}{routine_suffix}"), group.name());
            names.kernel.insert((group, format!(":{prefix}{name}")), unique);
        }
        names
    }

    fn take(&mut self, wanted: &str, distinction: &str) -> String {
        let mut name = escape(wanted);
        while !self.taken.insert(name.clone()) {
            let _ = write!(name, "[{distinction}]");
        }
        name
    }

    /// The names of a thread's functions, in their order.
    pub fn functions(&self, functions: &'a [Function]) -> Vec<&str> {
        let named =
            functions.iter().skip(1).map(|function| self.functions[&key(function)].as_str());
        [ROOT_NAME].into_iter().chain(named).collect()
    }

    pub fn group(&self, group: Group) -> &str {
        &self.kernel[&(group, String::new())]
    }

    pub fn routine(&self, group: Group, name: &str) -> &str {
        &self.kernel[&(group, format!(":{name}"))]
    }
}
