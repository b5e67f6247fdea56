//! The series of one counter. There are at most so many, and none ever goes down.

use std::collections::BTreeMap;

use prometheus::{CounterVec, Opts, Registry};

/// The value of a label for which there is no room.
const OTHER: &str = "[other]";
const LONGEST_LABEL: usize = 200;
/// A series that has not grown for this long gives up its room, once that is needed.
const STALE_NS: u64 = 3_600_000_000_000;

#[derive(Clone, Copy)]
pub struct Definition {
    /// One that ends in `_seconds_total` is given nanoseconds.
    pub name: &'static str,
    pub help: &'static str,
    /// Past the limit of series, they give way in this order.
    pub labels: &'static [&'static str],
}

#[derive(Default)]
struct Series {
    sum: u64,
    /// The greatest that the sum has been.
    shown: u64,
    grown_unix_ns: u64,
}

pub struct Family {
    definition: Definition,
    most: usize,
    series: BTreeMap<Vec<String>, Series>,
}

impl Family {
    pub fn new(definition: Definition, most: usize) -> Self {
        Self { definition, most, series: BTreeMap::new() }
    }

    /// False if a label had to give way.
    pub fn add(&mut self, labels: &[&str], amount: u64, unix_ns: u64) -> bool {
        let cut = |label: &&str| label[..label.floor_char_boundary(LONGEST_LABEL)].to_owned();
        let mut labels = Vec::from_iter(labels.iter().map(cut));
        // Half of the room is for series with all their labels, and each label that gives way opens
        // some of the rest.
        let room = |lost: usize, all: usize| self.most / 2 + self.most / 2 * lost / all - 1;
        let mut lost = 0;
        while lost < labels.len()
            && self.series.len() >= room(lost, labels.len())
            && !self.series.contains_key(&labels)
        {
            OTHER.clone_into(&mut labels[lost]);
            lost += 1;
        }
        let series = self.series.entry(labels).or_default();
        series.sum = series.sum.saturating_add(amount);
        series.shown = series.shown.max(series.sum);
        series.grown_unix_ns = unix_ns;
        lost == 0
    }

    /// Before the whole run is added once more. A figure that has moved to another label since
    /// stays where it was too.
    pub fn restart(&mut self) {
        self.series.values_mut().for_each(|series| series.sum = 0);
    }

    pub fn expire(&mut self, unix_ns: u64) {
        if self.series.len() + 1 >= self.most / 2 {
            self.series.retain(|_, series| unix_ns.saturating_sub(series.grown_unix_ns) < STALE_NS);
        }
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        let Definition { name, help, labels } = self.definition;
        let counters = CounterVec::new(Opts::new(name, help), labels)?;
        let unit = if name.ends_with("_seconds_total") { 1e9 } else { 1.0 };
        for (labels, series) in &self.series {
            counters.get_metric_with_label_values(labels)?.inc_by(series.shown as f64 / unit);
        }
        registry.register(Box::new(counters))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLS: Definition =
        Definition { name: "calls_total", help: "", labels: &["program", "routine"] };

    #[test]
    fn past_the_limit_labels_give_way_and_the_sum_stays() {
        let mut family = Family::new(CALLS, 20);
        let kept =
            (0..1000).filter(|it| family.add(&[&format!("p{it}"), &format!("r{}", it / 2)], 3, 0));
        assert_eq!(kept.count(), 9);
        assert!(family.series.len() <= 20);
        assert_eq!(family.series.values().map(|series| series.shown).sum::<u64>(), 3000);
        assert!(family.add(&["p0", "r0"], 1, STALE_NS), "a series that has its room keeps it");
        family.expire(STALE_NS);
        assert!(family.add(&["new", "r0"], 1, STALE_NS) && family.series.len() == 2);
    }

    #[test]
    fn a_counter_does_not_go_down() {
        let mut family = Family::new(CALLS, 20);
        let shown = [5, 3, 7].map(|amount| {
            family.restart();
            family.add(&["p", "r"], amount, 0);
            family.series.values().map(|series| series.shown).sum::<u64>()
        });
        assert_eq!(shown, [5, 5, 7]);
    }
}
