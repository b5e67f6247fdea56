//! Names that pprof, ParaProf and Hatchet all read whole, and tell apart.
//!
//! The format has no escapes, so whatever one of them would misread is spelled `\xNN`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use crate::Group;
use crate::fingerprint::fingerprint;
use crate::model::profile::{Function, Profile, Thread};
use crate::model::tree::ROOT_NAME;
use crate::text::{printable, push_escaped};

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FunctionKey<'a> {
    name: &'a str,
    site: Option<(&'a str, u32)>,
    object: &'a str,
    throttled: bool,
    is_frame: bool,
}

fn key(function: &Function) -> FunctionKey<'_> {
    FunctionKey {
        name: &function.name,
        site: function.separate.then_some((function.file.as_str(), function.line)),
        object: &function.object,
        throttled: function.throttled,
        is_frame: function.is_frame(),
    }
}

impl<'a> Names<'a> {
    /// Functions choose first, so it is the kernel's `read` that gives way to a program's. Frames
    /// choose last, since libc has one for every system call.
    pub fn new(profile: &'a Profile, routine_suffix: &str) -> Self {
        let mut names = Self::default();
        names.taken.insert(ROOT_NAME.to_owned());
        let trees = profile.threads.iter().map(Thread::shown_tree);
        let functions = trees.flat_map(|tree| tree.functions.iter().skip(1));
        for function in functions.clone().filter(|function| !function.is_frame()) {
            names.add(function);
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
        for frame in functions.filter(|function| function.is_frame()) {
            names.add(frame);
        }
        names
    }

    fn add(&mut self, function: &'a Function) {
        let key = key(function);
        if !self.functions.contains_key(&key) {
            let site = key.site.map(|(file, line)| format!("@{file}:{line}")).unwrap_or_default();
            let mark = if key.throttled { " [THROTTLED]" } else { "" };
            let distinction = Some(function.object_name()).filter(|object| !object.is_empty());
            let unique =
                self.take(&format!("{}{site}{mark}", key.name), distinction.unwrap_or("user"));
            self.functions.insert(key, unique);
        }
    }

    fn take(&mut self, wanted: &str, distinction: &str) -> String {
        let mut name = escape(wanted);
        let mut attempt = 0;
        while !self.taken.insert(name.clone()) {
            attempt += 1;
            let number = if attempt > 1 { format!(":{attempt}") } else { String::new() };
            name = escape(&format!("{wanted}[{distinction}{number}]"));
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
