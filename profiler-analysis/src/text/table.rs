//! Tables of figures with a name at the end of each row, and paragraphs, fitted to a terminal.

use std::collections::HashMap;
use std::fmt::Write;

use ktau_core::units::counted;
use unicode_width::UnicodeWidthStr;

use crate::names::shorten;

pub(super) const GAP: usize = 2;
/// Names get this much room before columns of figures do.
pub(super) const NAME_ROOM: usize = 18;
/// What columns and paragraphs are fitted to where there is no terminal.
const FILE_WIDTH: usize = 120;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The terminal's width. Without one, names are never shortened.
    pub width: Option<usize>,
    pub color: bool,
}

/// Text being written. Whatever goes in must be safe on a terminal already.
#[derive(Debug)]
pub struct Page {
    pub(super) style: Style,
    text: String,
}

#[derive(Default)]
pub(super) struct Table {
    headers: Vec<String>,
    rows: Vec<(Vec<String>, String)>,
}

impl Table {
    /// The last header is the names'. A header that starts with `<` is that of a column of text.
    pub fn new(headers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { headers: headers.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, figures: impl IntoIterator<Item = String>, name: impl Into<String>) {
        self.rows.push((figures.into_iter().collect(), name.into()));
    }
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    /// The text so far. The page goes on empty.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub(super) fn width(&self) -> usize {
        self.style.width.unwrap_or(FILE_WIDTH)
    }

    fn line(&mut self, escape: &str, line: &str) {
        let _ = match self.style.color && !escape.is_empty() {
            true => writeln!(self.text, "\x1b[{escape}m{}\x1b[0m", line.trim_end()),
            false => writeln!(self.text, "{}", line.trim_end()),
        };
    }

    fn wrapped(&mut self, escape: &str, text: &str) {
        let (indent, text) = text.split_at(text.len() - text.trim_start_matches(' ').len());
        self.hanging(escape, indent, text);
    }

    /// On a terminal it is wrapped at spaces, clear of `lead`. In a file it stays one line, for
    /// `grep`.
    fn hanging(&mut self, escape: &str, lead: &str, text: &str) {
        let mut line = lead.to_owned();
        for (index, word) in text.split_inclusive(' ').enumerate() {
            let too_long = |width| line.width() + word.trim_end().width() > width;
            if index > 0 && self.style.width.is_some_and(too_long) {
                self.line(escape, &std::mem::replace(&mut line, " ".repeat(lead.width())));
            }
            line += word;
        }
        self.line(escape, &line);
    }

    /// A paragraph beside a mark or a bar.
    pub(super) fn item(&mut self, lead: &str, text: &str) {
        self.hanging("", lead, text);
    }

    /// It is never wrapped, so that it can be copied.
    pub(super) fn command(&mut self, command: &str) {
        self.line("36", &format!("    {command}"));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.wrapped("", text);
    }

    pub(super) fn warning(&mut self, text: &str) {
        self.wrapped("33", text);
    }

    pub(super) fn title(&mut self, text: &str) {
        self.wrapped("1", text);
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// A table under a heading. An empty one is left out.
    pub(super) fn table(&mut self, heading: &str, table: Table) {
        let Table { mut headers, rows } = table;
        if rows.is_empty() {
            return;
        }
        let name_header = headers.pop().unwrap_or_default();
        // The index and width of each column that has anything in it.
        let columns = headers.iter().enumerate().filter_map(|(index, header)| {
            let widest = rows.iter().filter_map(|(cells, _)| Some(cells.get(index)?.width())).max();
            Some((
                index,
                widest.filter(|&width| width > 0)?.max(header.trim_start_matches('<').width()),
            ))
        });
        let columns: Vec<(usize, usize)> = columns.collect();
        let used: usize = columns.iter().map(|(_, width)| width + GAP).sum();
        let room =
            self.style.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(NAME_ROOM));
        let laid_out = |cells: &[String], name: &str| {
            let mut line = String::new();
            for &(index, width) in &columns {
                let cell = cells.get(index).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.width());
                let sides = if headers[index].starts_with('<') {
                    [cell, &padding]
                } else {
                    [&padding, cell]
                };
                let _ = write!(line, "{}{:GAP$}", sides.concat(), "");
            }
            line + name
        };

        self.blank();
        self.title(heading);
        let titles: Vec<_> = headers.iter().map(|header| header.replacen('<', "", 1)).collect();
        self.line("2", &laid_out(&titles, &name_header));
        let short: Vec<String> = rows.iter().map(|(_, name)| shorten(name, room)).collect();
        // Two names that would look alike when shortened stay whole.
        let mut meaning: HashMap<&str, Option<&str>> = HashMap::new();
        for (short, (_, name)) in short.iter().zip(&rows) {
            meaning.entry(short).or_insert(Some(name)).take_if(|known| known != name);
        }
        for (short, (figures, name)) in short.iter().zip(&rows) {
            let name = if meaning[short.as_str()].is_some() { short } else { name };
            self.line("", &laid_out(figures, name));
        }
    }
}

/// Says how many rows a table left out, if any, and which option shows them.
pub(super) fn left_out(page: &mut Page, available: usize, shown: usize, noun: &str, option: &str) {
    if available > shown {
        let rest = counted((available - shown) as u64, &format!("more {noun}"));
        page.paragraph(&format!("... and {rest}: see {option}"));
    }
}
