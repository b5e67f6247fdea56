//! Finds the function that a user means by a name.

use ktau_core::format::summary::HOW_TO_RECORD;
use ktau_core::model::profile::Function;
use ktau_core::near;
use ktau_core::text::printable;

use crate::names::function_label;
use crate::totals::Totals;

const CANDIDATES_NAMED: usize = 5;
/// Bounds the work on a name of many scopes, as templates make them.
const SPELLINGS_COMPARED: usize = 8;

/// A name that picks no function, or several.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownFunction {
    #[error("no function `{name}` ran; {}", .suggestion.as_deref().unwrap_or("`ktau report` lists those that did"))]
    Missing { name: String, suggestion: Option<String> },
    #[error("no stack held a function `{name}`; {}", .suggestion.as_deref().unwrap_or("it may be inlined, or have met no kernel event and no sample"))]
    OnNoStack { name: String, suggestion: Option<String> },
    #[error("no function `{0}` was recorded, nor any other; {HOW_TO_RECORD}")]
    NoneRecorded(String),
    #[error("`{name}` could be `{}`; give one of these in full", .candidates.join("`, `"))]
    Ambiguous { name: String, candidates: Vec<String> },
}

impl Totals {
    /// The function called `name`, or else the one that is so called without its module, class,
    /// return type or parameters.
    pub fn find(&self, name: &str) -> Result<usize, UnknownFunction> {
        let functions = || self.tree.functions.iter().enumerate().skip(1);
        let matching = |matches: &dyn Fn(&Function) -> bool| -> Vec<usize> {
            functions().filter(|(_, function)| matches(function)).map(|(index, _)| index).collect()
        };
        let mut found =
            matching(&|function| function.name == name || function_label(function) == name);
        if found.iter().all(|&index| self.is_frame(index)) {
            // A function that was counted goes before a frame in some other thread.
            let shortened =
                matching(&|function| short_names(&function.name).any(|short| short == name));
            if found.is_empty() || shortened.iter().any(|&index| !self.is_frame(index)) {
                found = shortened;
            }
        }
        if found.iter().any(|&index| !self.is_frame(index)) {
            found.retain(|&index| !self.is_frame(index));
        } else if found.is_empty() {
            found.extend((1..self.flat.len()).filter(|&index| self.label(index) == name));
        }
        match found[..] {
            [index] => Ok(index),
            [] if functions().next().is_none() => {
                Err(UnknownFunction::NoneRecorded(printable(name)))
            }
            [] => {
                let near = functions().filter_map(|(index, function)| {
                    let spellings = short_names(&function.name).take(SPELLINGS_COMPARED);
                    let distances = spellings.filter_map(|short| near::distance(name, short));
                    Some((distances.min()?, self.label(index)))
                });
                let (name, suggestion) = (printable(name), near::question(near));
                Err(match self.has_only_frames() {
                    true => UnknownFunction::OnNoStack { name, suggestion },
                    false => UnknownFunction::Missing { name, suggestion },
                })
            }
            _ => Err(UnknownFunction::Ambiguous {
                name: printable(name),
                candidates: found.iter().take(CANDIDATES_NAMED).map(|&i| self.label(i)).collect(),
            }),
        }
    }
}

/// The ways to shorten a name, shortest first: for `int db::open(char *)`, these are `open`,
/// `db::open` and `int db::open`.
fn short_names(name: &str) -> impl Iterator<Item = &str> {
    let signature = before_parameters(name);
    let bare = signature.unwrap_or(name).trim_end();
    // In a name that is no signature, a space is just part of it.
    let ends: &[char] = if signature.is_some() { &[':', '.', ' ', '*', '&'] } else { &[':', '.'] };
    let tails = bare.rmatch_indices(ends).map(move |(at, _)| &bare[at + 1..]);
    tails.chain([bare]).filter(|short| !short.is_empty())
}

/// What precedes the last pair of parentheses, unless those are a scope such as
/// `(anonymous namespace)::`.
fn before_parameters(name: &str) -> Option<&str> {
    let end = name.rfind(')').filter(|&end| !name[end + 1..].starts_with("::"))?;
    let mut depth = 0;
    let start = name.as_bytes()[..=end].iter().rposition(|&byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    })?;
    Some(&name[..start]).filter(|bare| !bare.is_empty())
}
