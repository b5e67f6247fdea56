//! Reports for the terminal. Each view has a file; [`Report`] is what they all draw on.

mod annotations;
pub mod diff;
mod flat;
mod function;
pub mod header;
mod kernel;
mod noise;
mod order;
pub mod ranks;
mod split;
mod table;
mod tail;
mod tree;

use ktau_core::Group;
use ktau_core::profile::Profile;
use ktau_core::units::counted;

pub use self::order::{Order, SortKey};
use self::table::Table;
pub use self::table::{Page, Style};
use crate::find::UnknownFunction;
use crate::tail::NoTail;
use crate::totals::Totals;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Flat,
    Tree,
    Function(String),
    Kernel,
    /// Needs [`TotalsBuilder::with_ranges`](crate::totals::TotalsBuilder::with_ranges).
    Stats,
    Latency,
    Tail(String),
    Noise,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Function(#[from] UnknownFunction),
    #[error(transparent)]
    Tail(#[from] NoTail),
    #[error("{0} was not measured in this profile; `ktaud` and `ktau run` measure it")]
    NotMeasured(&'static str),
}

/// A set of threads, and the run that they belong to.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub profile: &'a Profile,
    pub totals: &'a Totals,
    pub order: &'a Order,
}

impl Report<'_> {
    /// A heading for one of several sets of threads.
    pub fn heading(page: &mut Page, title: &str) {
        page.blank();
        page.title(&format!("=== {title}"));
    }

    pub fn write(self, page: &mut Page, view: &View) -> Result<(), Error> {
        let needed = match (view, self.order.key) {
            (View::Kernel | View::Noise, _) | (_, SortKey::User) => Some(Group::Kernel),
            (_, SortKey::Group(group)) => Some(group),
            _ => None,
        };
        if let Some(group) = needed.filter(|&group| !self.profile.run.measured.contains(group)) {
            return Err(Error::NotMeasured(group.name()));
        }
        header::threads(page, self.profile, self.totals);
        match view {
            View::Flat => {
                self.flat(page);
                self.top_routines(page, self.totals.whole(), "Top kernel routines", 10);
                self.threads(page);
                self.annotations(page);
            }
            View::Tree => self.tree(page),
            View::Function(name) => self.function(page, self.totals.find(name)?),
            View::Kernel => self.kernel(page),
            View::Stats => self.stats(page),
            View::Latency => self.latency(page),
            View::Tail(name) => self.tail(page, self.totals.find(name)?)?,
            View::Noise => self.noise(page),
        }
        if matches!(view, View::Tree | View::Stats | View::Latency) {
            self.advise_if_no_function(page);
        }
        Ok(())
    }

    /// The functions that the filters and the order choose, and how many there are before `--top`.
    fn chosen(self) -> (Vec<usize>, usize) {
        let mut functions = self.order.functions(self.profile, self.totals);
        let available = functions.len();
        functions.truncate(self.order.limit());
        (functions, available)
    }
}

/// Says how many rows a table left out, if any, and which option shows them.
fn left_out(page: &mut Page, available: usize, shown: usize, noun: &str, option: &str) {
    if available > shown {
        let rest = counted((available - shown) as u64, &format!("more {noun}"));
        page.paragraph(&format!("... and {rest}: see {option}"));
    }
}
