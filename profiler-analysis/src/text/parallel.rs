//! OpenMP's constructs, and MPI's collectives, messages and matrix.

use std::cmp::Reverse;

use ktau_core::model::profile::Profile;
use ktau_core::units::{bytes, count, counted};

use super::{Order, Page, Report, Table};
use crate::parallel::matrix::Flow;
use crate::parallel::{BetweenRanks, Listing};

/// With more, a row of the matrix would not fit on a terminal.
const MOST_RANKS_IN_GRID: u64 = 8;

impl Report<'_> {
    pub(super) fn parallel(self, page: &mut Page) {
        for listing in self.totals.parallel.listings() {
            write_listing(page, self.order, listing);
        }
    }
}

pub fn write(page: &mut Page, profile: &Profile, ranks: BetweenRanks, order: &Order) {
    let (finding, listings) = ranks.findings(profile);
    if let Some(finding) = finding {
        page.blank();
        page.paragraph(&finding);
    }
    for listing in listings {
        write_listing(page, order, listing);
    }
    match ranks.matrix.finish() {
        (ranks @ ..=MOST_RANKS_IN_GRID, flows) => grid(page, ranks as usize, &flows),
        (_, flows) => largest_flows(page, order, flows),
    }
}

fn write_listing(page: &mut Page, order: &Order, listing: Listing) {
    let rows = listing.rows.into_iter().filter(|(_, name)| order.allows(name));
    order.table(page, listing.heading, listing.headers, rows);
}

fn grid(page: &mut Page, ranks: usize, flows: &[Flow]) {
    let receivers = (0..ranks).map(|rank| format!("to {rank}"));
    let mut table =
        Table::new(["from".into()].into_iter().chain(receivers).chain(["in all".into()]));
    for row in flows.chunk_by(|a, b| a.from == b.from) {
        let mut cells = vec!["-".to_owned(); ranks];
        for flow in row {
            cells[flow.to as usize] = bytes(flow.traffic.bytes);
        }
        let all = row.iter().map(|flow| flow.traffic.bytes).fold(0, u64::saturating_add);
        table.row([row[0].from.to_string()].into_iter().chain(cells), bytes(all));
    }
    page.table("Who sent to whom, without collectives", table);
}

fn largest_flows(page: &mut Page, order: &Order, mut flows: Vec<Flow>) {
    flows.sort_by_key(|flow| Reverse(flow.traffic.bytes));
    let mut table = Table::new(["sent", "messages", "from", "to"]);
    for Flow { from, to, traffic } in flows.iter().take(order.limit()) {
        table
            .row([bytes(traffic.bytes), count(traffic.messages), from.to_string()], to.to_string());
    }
    page.table("Who sent most to whom, without collectives", table);
    if flows.len() > order.limit() {
        let rest = counted((flows.len() - order.limit()) as u64, "more pair");
        page.paragraph(&format!("... and {rest}: see --top 0, or the matrix in the HTML report"));
    }
}
