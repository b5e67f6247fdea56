//! Parses one `profile.N.C.T`.

use std::collections::BTreeMap;

use ktau_core::model::profile::UserEvent;
use ktau_core::text::{from_bytes, printable};

use super::decode_text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TauFile {
    pub metric: String,
    pub metadata: BTreeMap<String, String>,
    pub rows: Vec<Row>,
    pub user_events: Vec<UserEvent>,
}

/// A function or a call path. Times are in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// One name for a function, several for a call path.
    pub frames: Vec<String>,
    pub line: usize,
    pub calls: u64,
    pub subcalls: u64,
    pub exclusive: f64,
    pub inclusive: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: expected {expected}, found {found}")]
pub struct ParseError {
    pub line: usize,
    expected: &'static str,
    found: String,
}

/// The lines that are not blank, trimmed, with their numbers.
struct Lines<'a> {
    rest: std::iter::Peekable<std::vec::IntoIter<(usize, &'a str)>>,
    last: usize,
}

impl<'a> Lines<'a> {
    fn parse<T>(
        &mut self,
        expected: &'static str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, ParseError> {
        let Some((line, text)) = self.rest.next() else {
            return Err(ParseError { line: self.last + 1, expected, found: "the end".into() });
        };
        self.last = line;
        parse(text).ok_or_else(|| {
            let (head, tail) = text.split_at(text.floor_char_boundary(100));
            let found =
                format!("`{}{}`", printable(head), if tail.is_empty() { "" } else { "..." });
            ParseError { line, expected, found }
        })
    }

    fn legend(&mut self) -> Option<&'a str> {
        let (line, text) = self.rest.next_if(|(_, text)| text.starts_with('#'))?;
        self.last = line;
        Some(text)
    }
}

pub fn parse(bytes: &[u8]) -> Result<TauFile, ParseError> {
    let text = decode_text(bytes, from_bytes);
    let numbered = (1..).zip(text.lines().map(str::trim));
    let numbered: Vec<_> = numbered.filter(|(_, line)| !line.is_empty()).collect();
    let mut lines = Lines { rest: numbered.into_iter().peekable(), last: 0 };

    let (count, metric) = lines.parse("`N templated_functions`", |line| {
        let (count, rest) = counted(line, "templated_functions")?;
        Some((count, rest.strip_prefix("_MULTI_").unwrap_or("TIME").to_owned()))
    })?;
    let metadata = lines.legend().map(metadata).unwrap_or_default();
    let mut file = TauFile { metric, metadata, ..TauFile::default() };
    for _ in 0..count {
        let row = lines.parse("`\"name\" calls subrs excl incl 0 GROUP=\"...\"`", row)?;
        file.rows.push(Row { line: lines.last, ..row });
    }
    lines.parse("`0 aggregates` after as many rows as line 1 gives", |line| {
        (counted(line, "aggregates")? == (0, "")).then_some(())
    })?;
    if lines.rest.peek().is_some() {
        let (count, _) = lines.parse("`N userevents`", |line| counted(line, "userevents"))?;
        lines.legend();
        for _ in 0..count {
            file.user_events.push(lines.parse("`\"name\" count max min mean sumsqr`", user_event)?);
        }
    }
    if lines.rest.peek().is_some() {
        lines.parse("the end of the file", |_| None::<()>)?;
    }
    Ok(file)
}

/// The number in `N word`, and what follows the word.
fn counted<'a>(line: &'a str, word: &str) -> Option<(u64, &'a str)> {
    let (count, rest) = line.split_once(char::is_whitespace)?;
    Some((count.parse().ok()?, rest.trim_start().strip_prefix(word)?))
}

/// A quoted name, which may itself hold quotes, and five numbers.
fn name_and_numbers(line: &str) -> Option<(&str, [f64; 5])> {
    let (name, numbers) = line.strip_prefix('"')?.rsplit_once('"')?;
    let numbers = numbers.split_whitespace().map(|number| number.parse().ok());
    Some((name, numbers.collect::<Option<Vec<f64>>>()?.try_into().ok()?))
}

fn row(line: &str) -> Option<Row> {
    let line = match line.rsplit_once("GROUP=\"") {
        Some((before, groups)) => groups.contains('"').then_some(before)?,
        None => line,
    };
    let (name, numbers @ [calls, subcalls, exclusive, inclusive, _]) = name_and_numbers(line)?;
    (numbers.iter().all(|number| number.is_finite()) && calls >= 0.0 && subcalls >= 0.0).then(
        || Row {
            frames: frames(name),
            line: 0,
            calls: calls as u64,
            subcalls: subcalls as u64,
            exclusive,
            inclusive,
        },
    )
}

pub(super) fn frames(name: &str) -> Vec<String> {
    name.split(" => ").map(|frame| frame.trim().to_owned()).collect()
}

fn user_event(line: &str) -> Option<UserEvent> {
    name_and_numbers(line).and_then(|(name, figures)| user_event_of(name, figures))
}

pub(super) fn user_event_of(name: &str, figures: [f64; 5]) -> Option<UserEvent> {
    let [count, max, min, mean, sum_of_squares] = figures;
    let (name, sum) = (name.trim().to_owned(), mean * count);
    (count >= 0.0).then_some(UserEvent { name, count: count as u64, min, max, sum, sum_of_squares })
}

/// The attributes in the legend line. TAU itself writes malformed XML at times, and no figure
/// depends on it, so this takes what it can instead of parsing strictly.
fn metadata(line: &str) -> BTreeMap<String, String> {
    let attribute = |text: &str| {
        let (name, rest) = text.split_once("<name>")?.1.split_once("</name>")?;
        let (value, _) = rest.split_once("<value>")?.1.rsplit_once("</value>")?;
        Some((unescape(name), unescape(value)))
    };
    line.split("<attribute>").filter_map(attribute).collect()
}

/// The attributes that hold for a whole process. TAU may give them to its first thread alone.
pub(super) fn process_metadata(metadata: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let keys = ["Hostname", "OS Release", "Command Line", "pid"].into_iter();
    keys.filter_map(|key| Some((key.to_owned(), metadata.get(key)?.clone()))).collect()
}

pub(super) fn unescape(text: &str) -> String {
    if let Some(raw) = text.strip_prefix("<![CDATA[").and_then(|text| text.strip_suffix("]]>")) {
        return raw.to_owned();
    }
    let character = |entity: &str| match entity {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => char::from_u32(match entity.strip_prefix("#x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => entity.strip_prefix('#')?.parse().ok()?,
        }),
    };
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known =
            piece.split_once(';').and_then(|(entity, rest)| Some((character(entity)?, rest)));
        let (first, rest) = known.unwrap_or(('&', piece));
        plain.push(first);
        plain.push_str(rest);
    }
    plain
}
