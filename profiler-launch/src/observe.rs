//! The options that make a run observe more than its profile needs.

use std::error::Error;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::Args;
use ktau_common::task::{MAX_COUNTERS, option};

use crate::options::OnFork;

/// Only ktaud knows which counters there are. To `ktau run`, a `Counter` is a name.
#[derive(Args)]
#[command(next_help_heading = "Traces and counters")]
pub struct ObserveOptions<Counter>
where
    Counter: FromStr<Err: Into<Box<dyn Error + Send + Sync>>> + Clone + Send + Sync + 'static,
{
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

/// What the parser of the command line cannot check.
pub fn check(traces: bool, counters: &[impl AsRef<str>], on_fork: OnFork) -> Result<()> {
    ensure!(
        !traces || on_fork == OnFork::Exclude,
        "a child's trace cannot hold its parent's past: leave out --trace or --on-fork include"
    );
    ensure!(
        counters.len() <= MAX_COUNTERS,
        "at most {MAX_COUNTERS} counters can be read at once: count the others in another run"
    );
    for (index, name) in counters.iter().map(AsRef::as_ref).enumerate() {
        let is_first = counters[..index].iter().all(|other| other.as_ref() != name);
        ensure!(is_first, "--counter {name} is given twice: give it once");
    }
    Ok(())
}

/// The bits of [`option`] for a run that `traces` and `counts`.
pub fn bits(traces: bool, counts: bool) -> u32 {
    let tracing = if traces { option::STREAM | option::TRACE } else { 0 };
    tracing | if counts { option::COUNT } else { 0 }
}

/// The bytes in `500M`, `4GiB`, ...
pub fn size(text: &str) -> Result<u64, String> {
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
