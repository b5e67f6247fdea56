//! The part of a run that a throttled function's figures cover.

use ktau_core::model::profile::{Function, Run};
use ktau_core::units::{counted, duration, percent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// When the first thread stopped recording it, counted from the start of the run.
    pub until_ns: Option<u64>,
    /// The calls after that.
    pub skipped_calls: Option<u64>,
}

impl Coverage {
    /// `None` for a function that was recorded throughout.
    pub fn of(function: &Function) -> Option<Self> {
        function.throttled.then(|| Self {
            until_ns: function.throttled_at_ns,
            skipped_calls: function.known_skipped_calls(),
        })
    }

    /// Such as `the first 12.0 ms (0.4%) of the run`.
    pub fn part(self, run: &Run) -> String {
        match self.until_ns {
            Some(ns) => {
                format!("the first {} ({}) of the run", duration(ns), percent(ns, run.duration_ns))
            }
            None => "its first calls".to_owned(),
        }
    }

    /// What can follow the function's name.
    pub fn predicate(self, run: &Run) -> String {
        let later =
            self.skipped_calls.map(|calls| format!(", without {}", counted(calls, "later call")));
        format!(
            "was throttled for being tiny and hot, so its figures cover only {}{}; `--keep-hot` records all",
            self.part(run),
            later.unwrap_or_default()
        )
    }

    pub fn sentence(self, function: &str, run: &Run) -> String {
        format!("{function} {}.", self.predicate(run))
    }
}
