//! A function, as a pattern finds it.

/// How many other names a row spells out.
const ALIASES_SHOWN: usize = 3;

/// The code at one address, under the best of its names that match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Bare and demangled. Only a C++ function that is overloaded in its file has its parameter
    /// list, and only an outdated version of a symbol its `@VERSION`. Copies of one function
    /// (clones, generic instances, the variants of a destructor) share a name.
    pub name: String,
    /// The virtual address in the file, which tells functions apart.
    pub address: u64,
    /// In bytes, without cold parts; 0 if the symbol does not say.
    pub size: u64,
    /// Where it comes from, such as `util.c`, if the file has a different function of this name.
    pub source: Option<String>,
    /// Other functions whose calls lead to the same code, as after identical code folding.
    pub aliases: Vec<String>,
    /// Which copy it is, such as `deleting`, if a call may pass through two copies.
    pub variant: Option<String>,
    /// What its calls mean.
    pub role: Role,
}

/// How a [`Function`]'s calls relate to those in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Each is one call.
    Whole,
    /// The compiler has inlined the start of a function, and this is the rest: `NAME.part.N`.
    Part,
    /// It passes every call on to a copy of itself, which counts it.
    Forwarder,
    /// One of the functions that an indirect function can pick.
    Implementation,
    /// An indirect function whose implementations could not be found.
    Unresolved,
}

/// Linkers add these to every file.
const START_UP_CODE: [&str; 8] = [
    "_start",
    "_init",
    "_fini",
    "_dl_relocate_static_pie",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
];

impl Function {
    /// Whether the linker added it, and not the program's author.
    pub fn is_start_up_code(&self) -> bool {
        START_UP_CODE.contains(&&*self.name)
    }

    /// The name, and in parentheses whatever else a count of its calls holds: `rare (or often)`.
    pub fn row_name(&self) -> String {
        let mut details = Vec::from_iter(self.variant.clone());
        if !self.aliases.is_empty() {
            let (shown, hidden) = self.aliases.split_at(self.aliases.len().min(ALIASES_SHOWN));
            details.push(format!("or {}", shown.join(", ")));
            details.extend((!hidden.is_empty()).then(|| format!("or {} more", hidden.len())));
        }
        match details[..] {
            [] => self.name.clone(),
            _ => format!("{} ({})", self.name, details.join(", ")),
        }
    }
}
