//! What each MPI function moved, and in messages of what size.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_core::model::mpi::{Messages, bucket_bounds};
use ktau_core::model::profile::Thread;
use ktau_core::text::printable;
use ktau_core::units::{bytes, count};

use super::listing::Listing;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    functions: BTreeMap<String, Messages>,
    /// By bucket and function, how many were sent and how many received.
    sizes: BTreeMap<u8, BTreeMap<String, [u64; 2]>>,
}

/// Spares a copy of the name where the row is there already.
fn row<'a, T: Default>(rows: &'a mut BTreeMap<String, T>, name: &str) -> Option<&'a mut T> {
    if !rows.contains_key(name) {
        rows.insert(name.to_owned(), T::default());
    }
    rows.get_mut(name)
}

fn or_dash(amount: u64, show: fn(u64) -> String) -> String {
    if amount == 0 { "-".to_owned() } else { show(amount) }
}

impl Traffic {
    pub fn add(&mut self, thread: &Thread) {
        let Some(mpi) = &thread.mpi else { return };
        for more in &mpi.messages {
            if let Some(sum) = row(&mut self.functions, &more.function) {
                sum.sent += more.sent;
                sum.received += more.received;
            }
        }
        for more in &mpi.sizes {
            if let Some(sum) = row(self.sizes.entry(more.bucket).or_default(), &more.function) {
                *sum = [sum[0].saturating_add(more.sent), sum[1].saturating_add(more.received)];
            }
        }
    }

    pub fn by_function(&self) -> Listing {
        let has_any = |(_, it): &(_, &Messages)| it.sent.messages > 0 || it.received.messages > 0;
        let mut functions: Vec<_> = self.functions.iter().filter(has_any).collect();
        functions.sort_by_key(|(_, it)| Reverse(it.sent.bytes.saturating_add(it.received.bytes)));
        let rows = functions.into_iter().map(|(name, Messages { sent, received, .. })| {
            let cells =
                [sent, received].map(|it| [or_dash(it.messages, count), or_dash(it.bytes, bytes)]);
            (cells.concat(), printable(name))
        });
        let headers = &["sends", "sent", "receives", "received", "function"];
        Listing { heading: "MPI messages", headers, rows: rows.collect() }
    }

    pub fn by_size(&self) -> Listing {
        const NAMED: usize = 3;
        let rows = self.sizes.iter().map(|(&bucket, functions)| {
            let total =
                |side: usize| functions.values().fold(0, |sum, it| it[side].saturating_add(sum));
            let mut names: Vec<_> = functions.iter().collect();
            names.sort_by_key(|(_, [sent, received])| Reverse(sent.saturating_add(*received)));
            let rest = (names.len() > NAMED).then(|| "...".to_owned());
            let names = names.iter().take(NAMED).map(|(name, _)| printable(name)).chain(rest);
            let (least, most) = bucket_bounds(bucket);
            let cells =
                vec![count(least), count(most), or_dash(total(0), count), or_dash(total(1), count)];
            (cells, names.collect::<Vec<_>>().join(", "))
        });
        let headers = &["from", "to", "sends", "receives", "mostly by"];
        Listing { heading: "MPI messages by size in bytes", headers, rows: rows.collect() }
    }
}
