//! The named figures that the page lists for the run and for each function.

use ktau_core::model::cost::Cost;
use ktau_core::model::estimates::Estimates;
use ktau_core::model::profile::Profile;

use crate::figures::time_and_share;

/// A name and a value.
pub(super) type Fact = (String, String);

/// The facts that have a value.
pub(super) fn given<const N: usize>(
    facts: [(&str, Option<String>); N],
) -> impl Iterator<Item = Fact> {
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)))
}

pub(super) fn estimate_facts(profile: &Profile, cost: &Cost) -> impl Iterator<Item = Fact> {
    let estimates = Estimates::of(cost, profile);
    let unseen = estimates.unseen_kernel_ns.map(|ns| time_and_share(ns, estimates.base_ns()));
    given([("estimated overhead", estimates.overhead_text()), ("unseen kernel time", unseen)])
}
