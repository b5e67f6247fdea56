//! Durations, counts and sizes as people read and type them.

/// Three significant digits: `950 ns`, `12.3 us`, `4.56 ms`, `7.89 s`. Seconds are the largest
/// unit.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "us", "ms", "s"])
}

/// `512 B`, `1.50 KiB`, ...
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let mut value = amount as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// `1,234,567`
pub fn count(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `1 call`, `2,000 calls`, `2 processes`, for nouns with a regular plural.
pub fn counted(amount: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", count(amount), if amount == 1 { "" } else { plural })
}

/// `a, b, c, d, e and 7 more`
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(SHOWN)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {} more", count(more as u64)),
    }
}

/// `12.5%`, or `-` for a part of nothing.
pub fn percent(part: u64, whole: u64) -> String {
    match whole {
        0 => "-".to_owned(),
        _ => format!("{:.1}%", part as f64 * 100.0 / whole as f64),
    }
}

/// Text that [`parse_duration`] could not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadDuration(String);

impl std::fmt::Display for BadDuration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?} is not a duration; give a number and one of ns, us, ms, s, m, h, d, as in 1.5s",
            self.0
        )
    }
}

impl std::error::Error for BadDuration {}

/// The nanoseconds in `1.5s`, `200 ms`, ... Only zero may go without a unit.
pub fn parse_duration(text: &str) -> Result<u64, BadDuration> {
    let parse = || {
        let text = text.trim();
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = text.split_at(digits);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mantissa: u128 = [whole, fraction].concat().parse().ok()?;
        let unit_ns: u128 = match unit.trim_start() {
            "" if mantissa == 0 => 0,
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" | "sec" => 1_000_000_000,
            "m" | "min" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            "d" => 86_400_000_000_000,
            _ => return None,
        };
        let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        (mantissa.checked_mul(unit_ns)? / divisor).try_into().ok()
    };
    parse().ok_or_else(|| BadDuration(text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0, 999, 1000, 99_950, 999_500, 12_345_000_000_000].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 us", "100 us", "1.00 ms", "12345 s"]);
        assert_eq!([12, 123, 1234, 1_234_567].map(count), ["12", "123", "1,234", "1,234,567"]);
        assert_eq!(bytes(1536), "1.50 KiB");
    }

    #[test]
    fn durations_parse_exactly() {
        let good = ["1.5s", " 200 ms", ".1us", "0", "2m"].map(|text| parse_duration(text).unwrap());
        assert_eq!(good, [1_500_000_000, 200_000_000, 100, 0, 120_000_000_000]);
        for bad in ["", "5", "s", "-1s", "1.2.3s", "1,5s", "1e3s", "99999999999999h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
