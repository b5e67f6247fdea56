//! Figures as the reports show them, beyond the plain ones of [`ktau_core::units`].

use ktau_core::model::cost::Cost;
use ktau_core::units::{duration, percent};

/// `ns / divisor`, with a dash for nothing at all, so that the eye finds the rest.
pub fn time(ns: u64, divisor: u64) -> String {
    if ns == 0 { "-".to_owned() } else { duration(ns / divisor.max(1)) }
}

/// Like [`time`], for a time that holds the user time of `cost`: marked if that was sampled.
pub fn marked_time(ns: u64, divisor: u64, cost: &Cost) -> String {
    let mark = if ns == 0 { "" } else { cost.sampled_mark() };
    format!("{mark}{}", time(ns, divisor))
}

pub fn wall_time(cost: &Cost, divisor: u64) -> String {
    marked_time(cost.wall_ns(), divisor, cost)
}

/// The change from `before_ns` to `after_ns`.
pub fn signed(before_ns: u64, after_ns: u64) -> String {
    let sign = if after_ns > before_ns { "+" } else { "-" };
    match before_ns.abs_diff(after_ns) {
        0 => "0".to_owned(),
        ns => format!("{sign}{}", duration(ns)),
    }
}

/// Such as `450 us (45.0%)`.
pub fn time_and_share(ns: u64, whole_ns: u64) -> String {
    format!("{} ({})", duration(ns), percent(ns, whole_ns))
}

/// `a, b and c`
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    match Vec::from_iter(items).split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        Some((only, _)) => only.clone(),
        None => String::new(),
    }
}

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = u64>) -> Option<u64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    median_of_sorted(values.len(), |index| values[index])
}

pub fn median_of_sorted(length: usize, value_at: impl Fn(usize) -> u64) -> Option<u64> {
    Some(value_at(length.checked_sub(1)? / 2).midpoint(value_at(length / 2)))
}

/// A value of unknown unit and size, in a few digits.
pub fn number(value: f64) -> String {
    if value != 0.0 && !(0.001..1e12).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = if value.abs() < 100.0 { 3 } else { 1 };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
