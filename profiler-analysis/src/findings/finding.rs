//! One finding, and the view that tells more.

use ktau_core::Group;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Whole sentences, safe on a terminal.
    pub text: String,
    /// Whether it is about something that stands out.
    pub is_notable: bool,
    pub deeper: Option<Deeper>,
}

/// Functions go by their indices in the totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deeper {
    Function(usize),
    Tail(usize),
    /// The functions with most time in this group.
    Group(Group),
    Waits,
    Noise,
    Programs,
    Ranks,
}

impl Finding {
    pub(super) fn plain(text: String, deeper: Option<Deeper>) -> Self {
        Self { text, is_notable: false, deeper }
    }

    pub(super) fn notable(text: String, deeper: Deeper) -> Self {
        Self { text, is_notable: true, deeper: Some(deeper) }
    }
}
