//! Which functions a text report lists, and in what order.

use std::cmp::Reverse;
use std::str::FromStr;

use ktau_core::Group;
use ktau_core::glob::Glob;
use ktau_core::model::profile::Profile;

use super::{Page, Table, left_out};
use crate::totals::Totals;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortKey {
    #[default]
    Own,
    /// Self time without idle waits.
    Active,
    Callees,
    Total,
    User,
    /// Time on a CPU.
    Cpu,
    Group(Group),
    Calls,
    /// Earliest first.
    FirstCall,
    /// The longest time without any probe before a call.
    Gap,
    P99,
    Max,
    Name,
}

const SORT_KEYS: [(&str, SortKey); 12] = [
    ("self", SortKey::Own),
    ("active", SortKey::Active),
    ("callees", SortKey::Callees),
    ("total", SortKey::Total),
    ("user", SortKey::User),
    ("cpu", SortKey::Cpu),
    ("calls", SortKey::Calls),
    ("first", SortKey::FirstCall),
    ("gap", SortKey::Gap),
    ("p99", SortKey::P99),
    ("max", SortKey::Max),
    ("name", SortKey::Name),
];

impl SortKey {
    /// As `--sort` takes it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Group(group) => group.name(),
            _ => SORT_KEYS.iter().find(|&&(_, key)| key == self).map_or("", |&(name, _)| name),
        }
    }
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = SORT_KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map(|&(_, key)| key).or(Group::from_name(text).map(Self::Group)).ok_or_else(|| {
            let (keys, groups) = (SORT_KEYS.map(|(name, _)| name), Group::ALL.map(Group::name));
            format!("choose one of {}, or a group: {}", keys.join(", "), groups.join(", "))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Order {
    pub key: SortKey,
    /// Times are shown and sorted per call.
    pub per_call: bool,
    /// It is the total that is split into groups and sorted by them, not the self time.
    pub inclusive: bool,
    pub reverse: bool,
    /// The most rows in a table.
    pub top: Option<usize>,
    /// Patterns with `*` and `?`. One with neither matches anywhere in a name.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// Functions with less total time are left out.
    pub least_ns: u64,
}

impl Order {
    pub(super) fn limit(&self) -> usize {
        self.top.unwrap_or(usize::MAX)
    }

    /// Writes a table of the first rows, as many as the limit allows.
    pub(super) fn table(
        &self,
        page: &mut Page,
        heading: &str,
        headers: &[&str],
        rows: impl IntoIterator<Item = (Vec<String>, String)>,
    ) {
        let mut table = Table::new(headers.iter().copied());
        let mut rows = rows.into_iter();
        for (cells, name) in rows.by_ref().take(self.limit()) {
            table.row(cells, name);
        }
        page.table(heading, table);
        left_out(page, rows.count(), 0, "row", "--top 0");
    }

    /// Whether it shows or sorts by something that only counted calls have.
    pub(super) fn needs_calls(&self) -> bool {
        use SortKey::{Calls, FirstCall, Gap, Max, P99};
        self.per_call || matches!(self.key, Calls | FirstCall | Gap | P99 | Max)
    }

    pub(super) fn divisor(&self, calls: u64) -> u64 {
        if self.per_call { calls.max(1) } else { 1 }
    }

    pub(super) fn allows(&self, name: &str) -> bool {
        let matches = |pattern: &String| match pattern.contains(['*', '?']) {
            true => Glob::text(pattern).matches(name),
            false => name.contains(pattern),
        };
        (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }

    /// The functions that pass the filters, in order. The root counts as one.
    pub(super) fn functions(&self, profile: &Profile, totals: &Totals) -> Vec<usize> {
        let passes = |&index: &usize| {
            totals.is_listed(index)
                && totals.flat[index].total.wall_ns() >= self.least_ns
                && self.allows(&totals.label(index))
        };
        let mut indices: Vec<usize> = (0..totals.flat.len()).filter(passes).collect();
        indices.sort_by_cached_key(|&index| {
            (Reverse(self.weight(profile, totals, index)), totals.label(index))
        });
        if self.reverse {
            indices.reverse();
        }
        indices
    }

    fn weight(&self, profile: &Profile, totals: &Totals, index: usize) -> u64 {
        let (row, function) = (&totals.flat[index], &totals.tree.functions[index]);
        let split = if self.inclusive { &row.total } else { &row.own };
        let ns = match self.key {
            SortKey::Own => row.own.wall_ns(),
            SortKey::Active => row.own.without(totals.idle(profile).own(index)).wall_ns(),
            SortKey::Callees => row.total.without(&row.own).wall_ns(),
            SortKey::Total => row.total.wall_ns(),
            SortKey::User => split.user_ns,
            SortKey::Cpu => split.on_cpu_ns(&profile.events),
            SortKey::Group(group) => split.groups(&profile.events)[group].exclusive_ns,
            SortKey::Calls => return row.calls,
            SortKey::FirstCall => return u64::MAX - function.first_call_ns,
            SortKey::Gap => return function.longest_gap_ns,
            SortKey::P99 => return function.durations.quantile_ns(0.99).unwrap_or(0),
            SortKey::Max => return function.durations.range_ns.map_or(0, |range| range.1),
            SortKey::Name => return 0,
        };
        ns / self.divisor(row.calls)
    }
}
