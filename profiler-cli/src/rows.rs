//! The options that choose the rows of a table, which reports and comparisons share.

use ktau_analysis::text::Order;
use ktau_core::model::library_frames::Frames;

const DEFAULT_TOP: usize = 50;
const TOP_OF_SEVERAL_TABLES: usize = 15;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Rows")]
pub struct Rows {
    /// The most rows in a table, or 0 for all [default: 50; 15 where a view has several]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show and sort times per call
    #[arg(long)]
    per_call: bool,
    /// Split a function's total time into groups, instead of its self time
    #[arg(long)]
    inclusive: bool,
    /// Only functions whose name holds this text, or matches it if it has * or ?
    #[arg(long, value_name = "PATTERN")]
    filter: Vec<String>,
    /// Leave out such functions
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Give libc and other standard libraries rows of their own, instead of charging their cost to
    /// the program's functions that called them
    #[arg(long)]
    all_frames: bool,
}

impl Rows {
    /// A filter may be for a library's function, so with one, none is hidden.
    pub fn frames(&self) -> Frames {
        if self.all_frames || !self.filter.is_empty() { Frames::All } else { Frames::Program }
    }

    /// Whether `--top 0` was given.
    pub fn wants_all(&self) -> bool {
        self.top == Some(0)
    }

    /// `several_tables` is for a view whose later tables would push the first off the screen.
    pub fn order(&self, several_tables: bool) -> Order {
        let default_top = if several_tables { TOP_OF_SEVERAL_TABLES } else { DEFAULT_TOP };
        Order {
            top: Some(self.top.unwrap_or(default_top)).filter(|&top| top > 0),
            per_call: self.per_call,
            inclusive: self.inclusive,
            include: self.filter.clone(),
            exclude: self.exclude.clone(),
            ..Order::default()
        }
    }
}
