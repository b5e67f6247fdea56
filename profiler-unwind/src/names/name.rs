//! What a frame is called.

/// A function, as a profile shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name {
    /// Bare and demangled. `FILE+0xOFFSET` is the start of a function that has no name.
    pub name: String,
    /// The source file in which the function begins, or empty.
    pub file: String,
    /// The line on which it begins, or 0.
    pub line: u32,
    /// The path of its program or library, or empty.
    pub object: String,
}
