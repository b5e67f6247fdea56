//! The options that make a run observe more than its profile needs.

use anyhow::{Result, ensure};
use clap::Args;
use ktau_common::task::MAX_COUNTERS;
use ktau_launch::options::OnFork;

use crate::kernel::counters::Counter;

#[derive(Args)]
#[command(next_help_heading = "Traces and counters")]
pub struct ObserveArgs {
    /// Also record every entry, exit and kernel event, for `ktau replay` and Perfetto
    #[arg(long)]
    pub trace: bool,
    /// End the trace at this size, such as 500M or 4G
    #[arg(long, value_name = "SIZE", default_value = "1G", requires = "trace", value_parser = size)]
    pub trace_limit: u64,
    /// Count a perf event for each function, such as cycles, cache-misses or page-faults
    #[arg(long, value_name = "EVENT", value_delimiter = ',')]
    pub counter: Vec<Counter>,
}

impl ObserveArgs {
    /// What the parser of the command line cannot check.
    pub fn check(&self, on_fork: OnFork) -> Result<()> {
        ensure!(
            !self.trace || on_fork == OnFork::Exclude,
            "a child's trace cannot hold its parent's past: leave out --trace or --on-fork include"
        );
        ensure!(
            self.counter.len() <= MAX_COUNTERS,
            "at most {MAX_COUNTERS} counters can be read at once: count the others in another run"
        );
        for (index, counter) in self.counter.iter().enumerate() {
            let is_first = self.counter[..index].iter().all(|other| other.name != counter.name);
            ensure!(is_first, "--counter {} is given twice: give it once", counter.name);
        }
        Ok(())
    }
}

fn size(text: &str) -> Result<u64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let unit = unit.trim_end_matches('B').trim_end_matches('i');
    let power = ["", "K", "M", "G", "T"].iter().position(|name| name.eq_ignore_ascii_case(unit));
    (number.parse::<u64>().ok().zip(power))
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "give a whole size above zero, such as 500M or 4G".to_owned())
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_powers_of_1024() {
        assert_eq!(["7", "2k", "3MB", "1GiB"].map(size), [7, 2048, 3 << 20, 1 << 30].map(Ok));
        for bad in ["", "0", "M", "1.5G", "-1", "9X", "99999999999T"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}
