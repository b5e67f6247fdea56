//! What a mistyped name was probably meant to be.

const MOST_SUGGESTIONS: usize = 3;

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

/// Such as ``did you mean `read` or `readv`?``, of the names with the least [`distance`].
pub fn question<N: AsRef<str> + Ord>(near: impl Iterator<Item = (usize, N)>) -> Option<String> {
    let mut near: Vec<_> = near.collect();
    near.sort_unstable();
    near.dedup();
    let nearest = near.chunk_by(|a, b| a.0 == b.0).next()?.iter().take(MOST_SUGGESTIONS);
    let names: Vec<_> = nearest.map(|(_, name)| name.as_ref()).collect();
    Some(format!("did you mean `{}`?", names.join("` or `")))
}

/// The [`question`] for those of `names` that are near what was `typed`.
pub fn suggestion<N: AsRef<str> + Ord>(
    typed: &str,
    names: impl IntoIterator<Item = N>,
) -> Option<String> {
    question(names.into_iter().filter_map(|name| Some((distance(typed, name.as_ref())?, name))))
}
