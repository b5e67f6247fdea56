//! Ranks against the median rank.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration};

use super::{Order, Page, left_out};
use crate::figures::signed;
use crate::ranks::{OUTLIER_CAVEAT, Outlier, Ranks};

pub fn write(page: &mut Page, profile: &Profile, ranks: &Ranks, order: &Order) {
    let hosts: BTreeSet<_> =
        ranks.ranks.iter().map(|rank| &rank.host).filter(|host| !host.is_empty()).collect();
    page.paragraph(&format!(
        "{} on {}",
        counted(ranks.ranks.len() as u64, "rank"),
        counted(hosts.len().max(1) as u64, "host")
    ));
    if ranks.has_stacks {
        page.paragraph(&format!(
            "Functions come from stacks. Their kernel time is counted, and their {} time sampled.",
            Remainder::of(profile.run.measured).name()
        ));
    }
    let outliers: Vec<_> =
        ranks.outliers.iter().filter(|outlier| order.allows(&outlier.function)).collect();
    let part = |outlier: &Outlier| outlier.grown_part(profile);
    page.blank();
    page.paragraph(&match outliers.first() {
        None if ranks.ranks.len() < 2 => "There is no second rank to compare with.".to_owned(),
        None => "No rank stands out from the median.".to_owned(),
        Some(worst) => worst.explanation(profile),
    });
    if let Some(worst) = outliers.first() {
        page.paragraph(&format!("`--rank {}` shows that rank alone.", worst.rank.node));
    }

    let rows = outliers.iter().map(|outlier| {
        let cells = vec![
            outlier.rank.node.to_string(),
            printable(&outlier.rank.host),
            duration(outlier.own_ns),
            duration(outlier.median_ns),
            format!("{} {}", part(outlier), signed(0, outlier.growth.1)),
            outlier.culprit.as_ref().map(|(name, _)| name.clone()).unwrap_or_default(),
        ];
        (cells, outlier.function.clone())
    });
    let headers = ["rank", "<host", "self", "others' median", "<grew most", "<culprit", "function"];
    order.table(page, &format!("Outliers ({OUTLIER_CAVEAT})"), &headers, rows);

    // With few outliers, the table above says it all.
    if outliers.len() > 5 {
        summed(page, order, &outliers, "culprit", |outlier| outlier.culprit.clone());
        summed(page, order, &outliers, "host", |o| Some((printable(&o.rank.host), o.excess_ns())));
        summed(page, order, &outliers, "group", |o| Some((part(o).to_owned(), o.growth.1)));
    }

    let rows = ranks.spreads.iter().filter(|spread| order.allows(&spread.function)).map(|spread| {
        let [least, most] =
            [spread.least, spread.most].map(|(ns, rank)| [duration(ns), rank.to_string()]);
        (
            [[count(spread.ranks as u64), duration(spread.median_ns)], least, most].concat(),
            spread.function.clone(),
        )
    });
    order.table(
        page,
        "Self time over the ranks",
        &["ranks", "median", "min", "at", "max", "at", "function"],
        rows,
    );
    let throttled: Vec<_> = ranks.throttled.iter().filter(|(name, _)| order.allows(name)).collect();
    for (function, coverage) in throttled.iter().take(order.limit()) {
        page.warning(&coverage.sentence(function, &profile.run));
    }
    left_out(page, throttled.len(), order.limit(), "throttled function", "--top 0");
    super::memory::of_ranks(page, &ranks.ranks, order);
}

/// The outliers' time under the names that `key` gives them.
fn summed(
    page: &mut Page,
    order: &Order,
    outliers: &[&Outlier],
    what: &str,
    key: impl Fn(&Outlier) -> Option<(String, u64)>,
) {
    let mut sums: BTreeMap<String, (u64, BTreeSet<u32>)> = BTreeMap::new();
    for outlier in outliers {
        if let Some((name, ns)) = key(outlier) {
            let (sum_ns, ranks) = sums.entry(name).or_default();
            *sum_ns = sum_ns.saturating_add(ns);
            ranks.insert(outlier.rank.node);
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, (ns, _))| Reverse(*ns));
    let rows = sums
        .into_iter()
        .map(|(name, (ns, ranks))| (vec![duration(ns), count(ranks.len() as u64)], name));
    order.table(page, &format!("Outliers by {what}"), &["excess", "ranks", what], rows);
}
