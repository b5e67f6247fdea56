//! The peak memory of each rank.

use std::cmp::Reverse;

use ktau_core::text::printable;
use ktau_core::units::{bytes, counted};

use super::{Order, Page};
use crate::figures::median;
use crate::ranks::Rank;

pub(super) fn of_ranks(page: &mut Page, ranks: &[Rank], order: &Order) {
    let mut peaks: Vec<_> =
        ranks.iter().filter_map(|rank| Some((rank.peak_rss_bytes?, rank))).collect();
    peaks.sort_by_key(|&(peak, rank)| (Reverse(peak), rank.node));
    let Some(median) = median(peaks.iter().map(|&(peak, _)| peak)) else { return };
    let sum = peaks.iter().map(|&(peak, _)| peak).fold(0, u64::saturating_add);
    let mut heading = format!("Peak resident memory: median {}, sum {}", bytes(median), bytes(sum));
    if peaks.len() < ranks.len() {
        let unknown = counted((ranks.len() - peaks.len()) as u64, "rank");
        heading += &format!("; not measured for {unknown}");
    }
    let rows = peaks
        .into_iter()
        .map(|(peak, rank)| (vec![bytes(peak), rank.node.to_string()], printable(&rank.host)));
    order.table(page, &heading, &["peak", "rank", "host"], rows);
}
