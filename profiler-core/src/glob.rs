//! Matches whole names against patterns with wildcards.
//!
//! In every pattern `?` matches one element of the name. The constructors differ in what an element
//! is, in what matches any run of them, and in whether `[...]` is a set.

use std::ops::RangeInclusive;

/// A pattern over bytes or characters. Matching takes at most pattern times name steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob<T> {
    tokens: Vec<Token<T>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token<T> {
    Literal(T),
    AnyOne,
    AnyRun,
    Set { negated: bool, ranges: Vec<RangeInclusive<T>> },
}

impl Glob<u8> {
    /// For names that need not be text. `*` matches any run.
    pub fn bytes(pattern: &[u8]) -> Self {
        Self { tokens: pattern.iter().map(|&byte| Token::new(byte, b'*')).collect() }
    }

    /// For the function lists of TAU's select files, where `*` is a pointer and `#` matches any
    /// run.
    pub fn tau(pattern: &[u8]) -> Self {
        Self { tokens: pattern.iter().map(|&byte| Token::new(byte, b'#')).collect() }
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.matches_elements(name.iter().copied())
    }
}

impl Glob<char> {
    /// `*` matches any run. Brackets match themselves, as the thread `[kworker]` needs.
    pub fn text(pattern: &str) -> Self {
        Self { tokens: pattern.chars().map(|character| Token::new(character, b'*')).collect() }
    }

    /// Like [`text`](Self::text), with the shell's sets: `[abc]`, `[a-c]` and `[!a-c]`. `None` if a
    /// set is not closed, as in `operator[]`.
    pub fn with_sets(pattern: &str) -> Option<Self> {
        let characters: Vec<char> = pattern.chars().collect();
        let (mut rest, mut tokens) = (&characters[..], Vec::new());
        while let [first, after @ ..] = rest {
            let token;
            (token, rest) = match first {
                '[' => parse_set(after)?,
                _ => (Token::new(*first, b'*'), after),
            };
            tokens.push(token);
        }
        Some(Self { tokens })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matches_elements(name.chars())
    }
}

/// The set that begins after a `[`, and what follows it. Its first member may be a `]`.
fn parse_set(text: &[char]) -> Option<(Token<char>, &[char])> {
    let negated = text.first() == Some(&'!');
    let text = &text[usize::from(negated)..];
    let end = 1 + text.get(1..)?.iter().position(|&character| character == ']')?;
    let (mut members, mut ranges) = (&text[..end], Vec::new());
    loop {
        let range;
        (range, members) = match members {
            [low, '-', high, rest @ ..] => (*low..=*high, rest),
            [single, rest @ ..] => (*single..=*single, rest),
            [] => return Some((Token::Set { negated, ranges }, &text[end + 1..])),
        };
        ranges.push(range);
    }
}

impl<T: Copy + Ord + From<u8>> Token<T> {
    fn new(element: T, any_run: u8) -> Self {
        match element {
            _ if element == any_run.into() => Self::AnyRun,
            _ if element == b'?'.into() => Self::AnyOne,
            _ => Self::Literal(element),
        }
    }

    fn accepts(&self, element: T) -> bool {
        match self {
            Self::Literal(literal) => *literal == element,
            Self::AnyOne | Self::AnyRun => true,
            Self::Set { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&element)) != *negated
            }
        }
    }
}

impl<T: Copy + Ord + From<u8>> Glob<T> {
    fn matches_elements(&self, mut name: impl Iterator<Item = T> + Clone) -> bool {
        let mut tokens = &self.tokens[..];
        // What follows the latest run, and the part of the name that the run has not taken. Only
        // the latest run ever needs to grow.
        let mut latest_run = None;
        loop {
            if let [Token::AnyRun, rest @ ..] = tokens {
                tokens = rest;
                latest_run = Some((rest, name.clone()));
                continue;
            }
            let Some(element) = name.next() else { return tokens.is_empty() };
            match (tokens, &mut latest_run) {
                ([token, rest @ ..], _) if token.accepts(element) => tokens = rest,
                (_, Some((after_run, untaken))) => {
                    untaken.next();
                    (tokens, name) = (*after_run, untaken.clone());
                }
                (_, None) => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_runs_and_single_elements() {
        let matches = |pattern, name| Glob::text(pattern).matches(name);
        assert!(matches("a*c", "abcbc") && matches("*", "") && matches("a?c**", "abc"));
        assert!(!matches("a*c", "abcb") && !matches("a?", "a") && !matches("", "a"));
        assert!(matches("?", "é") && matches("[a]", "[a]") && !matches("[a]", "a"));
        assert!(Glob::bytes(b"a??*").matches(b"a\xff\xfe"));
    }

    #[test]
    fn a_star_is_a_pointer_to_tau() {
        let glob = Glob::tau(b"#sort(int *)");
        assert!(glob.matches(b"void sort(int *)") && !glob.matches(b"void sort(int x)"));
    }

    #[test]
    fn sets_are_the_shells() {
        let matches = |pattern, name| Glob::with_sets(pattern).unwrap().matches(name);
        assert!(matches("[gs]et", "set") && matches("f[0-9a]", "f7") && !matches("f[0-9]", "f-"));
        assert!(matches("[!a-c]", "d") && !matches("[!a-c]", "b"));
        assert!(matches("[]]", "]") && matches("[*]", "*") && matches("[a-]", "-"));
        for unclosed in ["operator[]", "[", "[!]", "a[b"] {
            assert_eq!(Glob::with_sets(unclosed), None);
        }
    }

    #[test]
    fn many_runs_do_not_take_exponential_time() {
        assert!(!Glob::text(&format!("{}b", "*a".repeat(50))).matches(&"a".repeat(1000)));
    }
}
