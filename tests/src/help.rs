//! Reads what `--help` prints.

/// A description is indented further, and may wrap just before an option that it mentions.
const DEEPEST_DEFINITION: usize = 6;

/// The short and long names of the option that a line defines, if it defines one.
pub fn defined_options(line: &str) -> impl Iterator<Item = &str> {
    let is_definition = line.len() - line.trim_start().len() <= DEEPEST_DEFINITION;
    let words = line.split([' ', ',']).filter(|word| !word.is_empty());
    words.take_while(move |word| is_definition && word.starts_with('-'))
}
