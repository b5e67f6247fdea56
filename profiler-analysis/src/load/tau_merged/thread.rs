//! One thread of a merged profile.

use std::collections::BTreeMap;
use std::sync::Arc;

use ktau_core::model::profile::UserEvent;
use ktau_core::model::tree::ROOT_NAME;

use super::error::{MergedError, corrupt};
use super::limits;
use crate::load::tau_file::{self, Row, TauFile};

pub(super) type Name = Arc<str>;

#[derive(Clone, Debug, Default)]
pub struct MergedThread {
    /// Its N, C and T.
    pub numbers: [i64; 3],
    pub(super) metadata: BTreeMap<String, String>,
    /// The metadata of its job and of its process, for the keys that it lacks.
    pub(super) common: [Arc<BTreeMap<String, String>>; 2],
    pub(super) metrics: Arc<[Name]>,
    /// Each with its calls and its calls of others.
    timers: Vec<(Name, [u64; 2])>,
    /// Exclusive and inclusive, by timer and then by metric.
    values: Vec<f64>,
    /// Each with its count, maximum, minimum, mean and sum of squares.
    events: Vec<(Name, [f64; 5])>,
    name_bytes: usize,
}

impl MergedThread {
    /// `figures` are the calls, the calls of others, and then two for each metric.
    pub(super) fn add_timer(&mut self, name: &Name, figures: &[f64]) -> Result<(), MergedError> {
        let is_sound = figures.iter().all(|figure| figure.is_finite());
        match *figures {
            [calls @ (0.0..), subcalls @ (0.0..), ref values @ ..]
                if is_sound && values.len() == 2 * self.metrics.len() =>
            {
                self.timers.push((name.clone(), [calls as u64, subcalls as u64]));
                self.values.extend(values);
            }
            _ => return Err(corrupt(format!("a row of thread {} is impossible", self.label()))),
        }
        self.count_name(name, self.metrics.len())
    }

    pub(super) fn add_event(&mut self, name: &Name, figures: [f64; 5]) -> Result<(), MergedError> {
        // A merged profile lists the events that a thread never had, too.
        if figures[0] > 0.0 {
            self.events.push((name.clone(), figures));
        }
        self.count_name(name, self.metrics.len())
    }

    /// Makes way for a later snapshot.
    pub(super) fn clear_rows(&mut self) {
        (self.timers, self.values, self.events, self.name_bytes) = Default::default();
    }

    fn count_name(&mut self, name: &str, copies: usize) -> Result<(), MergedError> {
        self.name_bytes += (name.len() + size_of::<Row>()) * copies.max(1);
        limits::check_piece(self.name_bytes, "a thread with rows")
    }

    pub(super) fn check_size(&self) -> Result<(), MergedError> {
        let len: usize = self.all_metadata().map(|(key, value)| key.len() + value.len()).sum();
        limits::check_piece(len * self.metrics.len(), "a thread with metadata")
    }

    fn all_metadata(&self) -> impl Iterator<Item = (&String, &String)> {
        self.common.iter().flat_map(|common| common.iter()).chain(&self.metadata)
    }

    pub(super) fn has_rows(&self) -> bool {
        !self.metrics.is_empty() && (!self.timers.is_empty() || !self.events.is_empty())
    }

    /// Such as `3.0.1`.
    pub fn label(&self) -> String {
        self.numbers.map(|number| number.to_string()).join(".")
    }

    /// A file for each metric. The rows have no line numbers.
    pub fn files(&self) -> Vec<TauFile> {
        let mut metadata = BTreeMap::new();
        metadata.extend(self.all_metadata().map(|(key, value)| (key.clone(), value.clone())));
        let event = |(name, figures): &(Name, _)| tau_file::user_event_of(name, *figures);
        let user_events: Vec<UserEvent> = self.events.iter().filter_map(event).collect();
        let file = |(index, metric): (usize, &Name)| TauFile {
            metric: metric.to_string(),
            metadata: metadata.clone(),
            rows: self.rows(index),
            user_events: user_events.clone(),
        };
        self.metrics.iter().enumerate().map(file).collect()
    }

    fn rows(&self, metric: usize) -> Vec<Row> {
        let values = self.values.chunks(2 * self.metrics.len());
        let row = |((name, [calls, subcalls]), values): (&(Name, [u64; 2]), &[f64])| Row {
            frames: tau_file::frames(name),
            line: 0,
            calls: *calls,
            subcalls: *subcalls,
            exclusive: values[2 * metric],
            inclusive: values[2 * metric + 1],
        };
        let ran = |row: &Row| row.calls > 0 || row.exclusive != 0.0 || row.inclusive != 0.0;
        let mut rows: Vec<Row> = self.timers.iter().zip(values).map(row).filter(ran).collect();
        // The readers expect the outermost function first, and these files sort by name.
        let weight = |row: &Row| if row.frames[0] == ROOT_NAME { f64::MAX } else { row.inclusive };
        let flat = rows.iter().enumerate().filter(|(_, row)| row.frames.len() == 1);
        if let Some((outermost, _)) = flat.max_by(|a, b| weight(a.1).total_cmp(&weight(b.1))) {
            rows[..=outermost].rotate_right(1);
        }
        rows
    }
}
