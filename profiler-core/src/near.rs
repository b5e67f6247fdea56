//! What a mistyped name was probably meant to be.

use crate::text::printable;

/// How many names a question offers.
pub const MOST_SUGGESTIONS: usize = 3;

/// How far `name` is from what was `typed`, if that may be a slip for it: a typing error, the
/// wrong case, or a piece of it.
pub fn distance(typed: &str, name: &str) -> Option<usize> {
    let (typed, name) = (typed.to_lowercase(), name.to_lowercase());
    let allowed = typed.len().div_ceil(4);
    let edits = (name.len().abs_diff(typed.len()) <= allowed)
        .then(|| strsim::osa_distance(&typed, &name))
        .filter(|&edits| edits <= allowed);
    edits.or_else(|| (typed.len() > 2 && name.contains(&typed)).then_some(allowed + 1))
}

/// A few of the names with the least [`distance`], the shortest first.
pub fn nearest<N: AsRef<str> + Ord>(near: impl Iterator<Item = (usize, N)>) -> Vec<N> {
    let mut near: Vec<_> =
        near.map(|(distance, name)| (distance, name.as_ref().len(), name)).collect();
    near.sort_unstable();
    near.dedup();
    let least = near.first().map(|(distance, ..)| *distance);
    let nearest = near.into_iter().take_while(|(distance, ..)| Some(*distance) == least);
    nearest.take(MOST_SUGGESTIONS).map(|(.., name)| name).collect()
}

/// Such as ``did you mean `read` or `readv`?``. `None` without names.
pub fn did_you_mean(names: &[impl AsRef<str>]) -> Option<String> {
    let names: Vec<_> = names.iter().map(|name| printable(name.as_ref())).collect();
    (!names.is_empty()).then(|| format!("did you mean `{}`?", names.join("` or `")))
}

/// Offers the [`nearest`] of names whose distances the caller has worked out.
pub fn question<N: AsRef<str> + Ord>(near: impl Iterator<Item = (usize, N)>) -> Option<String> {
    did_you_mean(&nearest(near))
}

/// The [`question`] for those of `names` that are near what was `typed`.
pub fn suggestion<N: AsRef<str> + Ord>(
    typed: &str,
    names: impl IntoIterator<Item = N>,
) -> Option<String> {
    question(names.into_iter().filter_map(|name| Some((distance(typed, name.as_ref())?, name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nearest_names_are_offered() {
        let names = ["pread64", "ready", "reap", "write"];
        assert_eq!(suggestion("Read", names).unwrap(), "did you mean `reap` or `ready`?");
        assert_eq!(suggestion("ead6", names).unwrap(), "did you mean `pread64`?");
        assert_eq!(suggestion("close", names), None);
    }
}
