//! Figures as the reports show them, beyond the plain ones of [`ktau_core::units`].

use ktau_core::units::{duration, percent};

/// `ns / divisor`, with a dash for nothing at all, so that the eye finds the rest.
pub fn time(ns: u64, divisor: u64) -> String {
    if ns == 0 { "-".to_owned() } else { duration(ns / divisor.max(1)) }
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

/// A value of unknown unit and size, in a few digits.
pub fn number(value: f64) -> String {
    if value != 0.0 && !(0.001..1e12).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = if value.abs() < 100.0 { 3 } else { 1 };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
