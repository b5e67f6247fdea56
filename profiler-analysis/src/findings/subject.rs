//! The figures that the rules look at.

use std::borrow::Cow;
use std::cmp::Reverse;

use ktau_core::model::cost::Cost;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;

use crate::overview::Overview;
use crate::parts::own_costs;
use crate::times::Times;
use crate::totals::Totals;

pub(super) struct Subject<'a> {
    pub profile: &'a Profile,
    pub overview: &'a Overview,
    pub totals: &'a Totals,
    pub times: Times,
    pub remainder: Remainder,
    /// Each function's own cost with that of its library calls, whichever frames the view has.
    own: Vec<Cow<'a, Cost>>,
}

impl<'a> Subject<'a> {
    pub fn new(profile: &'a Profile, overview: &'a Overview) -> Self {
        let totals = &overview.totals;
        let own = if totals.frames == Frames::All && totals.has_frames() {
            let tree = totals.tree.without_library_frames(None);
            own_costs(&tree).into_iter().map(|cost| Cow::Owned(cost.into_owned())).collect()
        } else {
            totals.flat.iter().map(|row| Cow::Borrowed(&row.own)).collect()
        };
        let (times, remainder) = (totals.times(profile), Remainder::of(profile.run.measured));
        Self { profile, overview, totals, times, remainder, own }
    }

    pub fn outside_functions(&self) -> &Cost {
        &self.own[0]
    }

    /// The functions that have any of a figure in their own cost, most first. The root is none.
    pub fn functions_by(&self, figure: impl Fn(&Cost) -> u64) -> Vec<(usize, u64, &Cost)> {
        let rows = self.own.iter().enumerate().skip(1).map(|(at, own)| (at, figure(own), &**own));
        let mut rows = Vec::from_iter(rows.filter(|&(_, ns, _)| ns > 0));
        rows.sort_by_key(|&(_, ns, _)| Reverse(ns));
        rows
    }
}
