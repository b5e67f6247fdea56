//! Reports for the terminal. Each view has a file; [`Report`] is what they all draw on.

mod annotations;
mod blocked;
mod branches;
pub mod diff;
mod flat;
mod function;
pub mod header;
mod kernel;
mod marks;
mod memory;
mod noise;
mod opening;
mod order;
pub mod parallel;
pub mod processes;
pub mod ranks;
mod split;
mod stacks;
mod table;
mod tail;
mod threads;
mod tree;
pub mod triggers;
mod waits;

use ktau_core::Group;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;

pub use self::opening::write_overview;
pub use self::order::{Order, SortKey};
pub use self::table::{Page, Style};
use self::table::{Table, left_out};
use crate::find::UnknownFunction;
use crate::findings;
use crate::tail::NoTail;
use crate::totals::Totals;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Flat,
    /// The table of functions alone.
    Brief,
    Tree,
    Function(String),
    Kernel,
    /// Needs [`TotalsBuilder::with_ranges`](crate::totals::TotalsBuilder::with_ranges).
    Stats,
    Latency,
    Tail(String),
    Noise,
    Waits(WaitChoice),
    /// With the failed system calls.
    Io,
}

impl View {
    pub fn names_function(&self) -> bool {
        matches!(
            self,
            Self::Function(_) | Self::Tail(_) | Self::Waits(WaitChoice { function: Some(_), .. })
        )
    }
}

/// Which waits `--waits` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WaitChoice {
    /// Those in this function and in its callees.
    pub function: Option<String>,
    /// The idle ones too.
    pub with_idle: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Function(#[from] UnknownFunction),
    #[error(transparent)]
    Tail(#[from] NoTail),
    #[error("{0} was not measured in this profile; `ktaud` and `ktau run` measure it")]
    NotMeasured(&'static str),
    #[error("this profile lacks some groups, so its user time is unknown; try `--sort cpu`")]
    NoUserTime,
    #[error("functions that come from stacks have no calls or latencies; {0}")]
    NoCalls(&'static str),
    #[error(
        "this profile has no {0}: `ktaud` and `ktau run` record them with the group {1}, unless \
         --no-waits is given. A replay has none"
    )]
    NotRecorded(&'static str, &'static str),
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

    /// The view, under one sentence on the threads' time.
    pub fn write(self, page: &mut Page, view: &View) -> Result<(), Error> {
        self.check(view)?;
        header::threads(page, self.profile, self.totals);
        page.paragraph(&findings::headline(self.profile, self.totals));
        self.view(page, view)
    }

    /// Refuses a view or an order that needs what the profile lacks.
    fn check(self, view: &View) -> Result<(), Error> {
        let needed = match (view, self.order.key) {
            (View::Kernel | View::Noise, _) | (_, SortKey::User) => Some(Group::Kernel),
            (_, SortKey::Cpu) => Some(Group::Sched),
            (_, SortKey::Group(group)) => Some(group),
            _ => None,
        };
        if let Some(group) = needed.filter(|&group| !self.profile.run.measured.contains(group)) {
            return Err(Error::NotMeasured(group.name()));
        }
        if self.order.key == SortKey::User
            && Remainder::of(self.profile.run.measured) != Remainder::User
        {
            return Err(Error::NoUserTime);
        }
        if self.lacks_calls(view)? {
            Err(Error::NoCalls(self.totals.how_to_count()))
        } else {
            Ok(())
        }
    }

    fn view(self, page: &mut Page, view: &View) -> Result<(), Error> {
        match view {
            View::Flat => {
                self.flat(page);
                if self.totals.has_only_frames() {
                    self.stacks(page);
                }
                self.top_waits(page);
                self.blocked(page);
                self.busiest_routines(page);
                self.threads(page);
                self.parallel(page);
                self.annotations(page);
            }
            View::Brief => self.flat(page),
            View::Tree => self.tree(page),
            View::Function(name) => self.function(page, self.totals.find(name)?),
            View::Kernel => {
                self.kernel(page);
                self.errors(page);
            }
            View::Stats => self.stats(page),
            View::Latency => self.latency(page),
            View::Tail(name) => self.tail(page, self.totals.find(name)?)?,
            View::Noise => self.noise(page),
            View::Waits(choice) => {
                let rows = self.totals.waits.rows.as_ref();
                let rows = rows.ok_or(Error::NotRecorded("waits", "SCHED"))?;
                let function = choice.function.as_ref().map(|name| self.function_name(name));
                self.waits(page, rows, &WaitChoice { function: function.transpose()?, ..*choice });
            }
            View::Io if self.totals.waits.errors.is_none() => {
                return Err(Error::NotRecorded("errors or I/O", "SYSCALL"));
            }
            View::Io => self.io(page),
        }
        if matches!(view, View::Tree | View::Stats | View::Latency) {
            self.advise_if_no_function(page);
        }
        Ok(())
    }

    /// The bare name of the function that `name` means.
    fn function_name(self, name: &str) -> Result<String, UnknownFunction> {
        // Folded stacks lack some of the functions that waits have.
        let mut rows = self.totals.waits.rows.iter().flatten();
        if rows.any(|row| row.reason.stack.iter().any(|function| function == name)) {
            return Ok(name.to_owned());
        }
        Ok(self.totals.tree.functions[self.totals.find(name)?].name.clone())
    }

    /// Whether the view needs counted calls of functions that have none.
    fn lacks_calls(self, view: &View) -> Result<bool, Error> {
        let Self { totals, order, .. } = self;
        Ok(match view {
            View::Flat | View::Brief | View::Stats => {
                order.needs_calls() && totals.has_only_frames()
            }
            View::Tree => order.per_call && totals.has_only_frames(),
            View::Latency => totals.has_only_frames(),
            View::Function(name) => order.per_call && totals.is_frame(totals.find(name)?),
            View::Tail(name) => totals.is_frame(totals.find(name)?),
            View::Kernel | View::Noise | View::Waits(_) | View::Io => false,
        })
    }

    /// The functions that the filters and the order choose, and how many there are before `--top`.
    fn chosen(self, counted_only: bool) -> (Vec<usize>, usize) {
        let mut functions = self.order.functions(self.profile, self.totals);
        functions.retain(|&function| !(counted_only && self.totals.is_frame(function)));
        let available = functions.len();
        functions.truncate(self.order.limit());
        (functions, available)
    }
}
