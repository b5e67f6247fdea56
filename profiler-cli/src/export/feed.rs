//! Keeps the counters up to date with a directory that ktaud may be writing.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use ktau_analysis::export::metrics::Metrics;
use ktau_analysis::history::Interval;
use ktau_analysis::load::{Error, Selection, Source};
use ktau_core::format::output;

pub struct Feed {
    dir: PathBuf,
    selection: Selection,
    most_series: usize,
    pub metrics: Metrics,
    run_id: Option<String>,
    /// For each host of a history, the number of the last interval that is counted.
    counted: HashMap<String, u64>,
}

impl Feed {
    pub fn new(dir: PathBuf, selection: Selection, most_series: usize) -> Self {
        let metrics = Metrics::new(most_series);
        Self { dir, selection, most_series, metrics, run_id: None, counted: HashMap::new() }
    }

    pub fn open(&self) -> Result<Source, Error> {
        let mut source = Source::open(&self.dir)?;
        source.selection = self.selection.clone();
        Ok(source)
    }

    pub fn refresh(&mut self) -> Result<()> {
        let run_id = self.dir.is_dir().then(|| output::run_id(&self.dir)).transpose()?.flatten();
        if std::mem::replace(&mut self.run_id, run_id) != self.run_id {
            self.clear();
        }
        let source = match self.open() {
            Err(Error::Empty { .. }) => return Ok(()),
            source => source?,
        };
        match source.history() {
            Some(history) => self.add_new(history.intervals())?,
            None => match source.load() {
                Err(Error::NoThreadSelected) => {}
                whole => self.metrics.replace(&whole?),
            },
        }
        Ok(())
    }

    fn add_new(&mut self, intervals: &[Interval]) -> Result<()> {
        let last = |counted: &HashMap<String, u64>, it: &Interval| counted.get(&it.writer).copied();
        // What is counted has been joined with what is not, so all is counted anew.
        let is_split = |it: &Interval| {
            last(&self.counted, it)
                .is_some_and(|last| (*it.numbers.start()..*it.numbers.end()).contains(&last))
        };
        let begins_anew = intervals.iter().any(is_split);
        let mut counted = if begins_anew { HashMap::new() } else { self.counted.clone() };
        let mut anew = begins_anew.then(|| Metrics::new(self.most_series));
        let mut result = Ok(());
        for interval in intervals {
            if last(&counted, interval) >= Some(*interval.numbers.end()) {
                continue;
            }
            match interval.read() {
                Ok(mut profile) => {
                    self.selection.apply(&mut profile.threads);
                    anew.as_mut().unwrap_or(&mut self.metrics).add_interval(&profile);
                    counted.insert(interval.writer.clone(), *interval.numbers.end());
                }
                Err(error) => {
                    result = Err(error);
                    break;
                }
            }
        }
        // Half of a new count would look like a reset.
        if result.is_ok() || !begins_anew {
            self.counted = counted;
            anew.into_iter().for_each(|metrics| self.metrics = metrics);
        }
        // The next scrape finds what ktaud has just joined.
        Ok(result.or_else(|error| if error.is_missing_file() { Ok(()) } else { Err(error) })?)
    }

    fn clear(&mut self) {
        (self.metrics, self.counted) = (Metrics::new(self.most_series), HashMap::new());
    }
}
