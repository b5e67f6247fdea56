//! A table that the text report and the page both show.

/// Its texts are safe on a terminal.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Listing {
    pub heading: &'static str,
    /// The last is that of the names. One that starts with `<` is that of a column of text.
    pub headers: &'static [&'static str],
    /// Cells, and a name.
    pub rows: Vec<(Vec<String>, String)>,
}
