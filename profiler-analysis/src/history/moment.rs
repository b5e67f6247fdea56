//! An instant of a history, as people type and read it.

use std::ops::Range;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use ktau_core::units;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    /// So many nanoseconds after the history began.
    FromStart(u64),
    TimeOfDay(Time, TimeZone),
    Unix(u64),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, TimeZone::system()).ok_or(
            "give a time of day (03:12 or 03:12:30), a date and time ('2031-05-04 03:12', local \
             unless it ends in UTC or an offset), or a length from the start (90s)",
        )
    }
}

impl Moment {
    fn parse(text: &str, local: TimeZone) -> Option<Self> {
        if let Ok(ns) = units::parse_duration(text) {
            return Some(Self::FromStart(ns));
        }
        // ISO 8601 would take `12` for noon.
        let text = Some(text.trim().to_uppercase()).filter(|it| it.contains([':', '-']))?;
        let (text, zone) = match text.strip_suffix("UTC").or(text.strip_suffix('Z')) {
            Some(rest) => (rest.trim_end(), TimeZone::UTC),
            None => (text.as_str(), local),
        };
        let on_date = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        if let Some(instant) = text.parse::<Timestamp>().ok().or_else(on_date) {
            return Some(Self::Unix(unix_ns(instant)));
        }
        let padding = if text.find(':') == Some(1) { "0" } else { "" };
        let time = format!("{padding}{text}").parse().ok().filter(|_| !text.contains(['+', '-']));
        Some(Self::TimeOfDay(time?, zone))
    }

    /// A time of day is the latest that the history holds, or else the nearest to it.
    pub(super) fn unix_ns_in(&self, history: &Range<u64>) -> u64 {
        let distance =
            |&ns: &u64| history.start.saturating_sub(ns) + ns.saturating_sub(history.end);
        let candidates = self.around(history.start, history.end);
        candidates.into_iter().rev().min_by_key(distance).unwrap_or(history.end)
    }

    /// A time of day is the first after `from_ns`.
    pub(super) fn unix_ns_after(&self, from_ns: u64, history: &Range<u64>) -> u64 {
        let candidates = self.around(history.start, from_ns);
        let later = candidates.iter().find(|&&ns| ns > from_ns);
        later.or(candidates.last()).copied().unwrap_or(from_ns)
    }

    /// What it may mean, ascending: for a time of day, one on each of the days next to `near_ns`.
    fn around(&self, start_ns: u64, near_ns: u64) -> Vec<u64> {
        match self {
            Self::FromStart(ns) => vec![start_ns.saturating_add(*ns)],
            Self::Unix(ns) => vec![*ns],
            Self::TimeOfDay(time, zone) => {
                let date = zone.to_datetime(timestamp(near_ns)).date();
                let on =
                    |days: i32| date.checked_add(days.days()).ok().map(|it| it.to_datetime(*time));
                (-1..=1).filter_map(|days| zone.to_timestamp(on(days)?).ok()).map(unix_ns).collect()
            }
        }
    }
}

fn unix_ns(instant: Timestamp) -> u64 {
    instant.as_nanosecond().clamp(0, u64::MAX.into()) as u64
}

fn timestamp(unix_ns: u64) -> Timestamp {
    Timestamp::from_nanosecond(unix_ns.into()).unwrap_or(Timestamp::MAX)
}

/// Such as `2031-05-04T03:12:30.250+02:00`, which is also a [`Moment`].
pub fn local_time(unix_ns: u64) -> String {
    timestamp(unix_ns).to_zoned(TimeZone::system()).strftime("%FT%T%.3f%:z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3_600_000_000_000;
    /// From 22:00 UTC on the first day of 1970 to 04:00 on the third.
    const HISTORY: Range<u64> = 22 * HOUR..52 * HOUR;

    fn moment(text: &str) -> Option<Moment> {
        Moment::parse(text, TimeZone::fixed(jiff::tz::offset(2)))
    }

    #[test]
    fn each_way_to_write_a_time_is_understood() {
        let hours = |text| moment(text).unwrap().unix_ns_in(&HISTORY) / HOUR;
        let texts = ["2h", "1970-01-02 05:00", "1970-01-02t05:00:00z", "1970-01-02 05:00 UTC"];
        assert_eq!(texts.map(hours), [24, 27, 29, 29]);
        let texts = ["1970-01-02T05:00+01:00", "05:00", " 5:00 utc", "1970-01-02"];
        assert_eq!(texts.map(hours), [28, 51, 29, 22]);
        for bad in ["", "12", "25:00", "yesterday", "-5m", "05:00+01:00"] {
            assert_eq!(moment(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_window_may_span_midnight() {
        let from_ns = moment("23:00").unwrap().unix_ns_in(&HISTORY);
        let to_ns = moment("01:00").unwrap().unix_ns_after(from_ns, &HISTORY);
        assert_eq!([from_ns / HOUR, to_ns / HOUR], [45, 47]);
    }
}
