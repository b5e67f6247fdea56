//! The options for a run that is left on.

use std::time::Duration;

use clap::Args;
use ktau_history::{Retention, SMALLEST_SIZE};
use ktau_launch::options::{duration, size};

use crate::model::trigger::Trigger;

#[derive(Args)]
#[command(next_help_heading = "Leaving it on")]
pub struct HistoryArgs {
    /// Keep each --interval apart for this long, such as 1h, and join the older ones into one. A
    /// history that the directory has already goes on
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "trace")]
    history: Option<Duration>,
    /// Join intervals sooner, the oldest first, to stay within this size
    #[arg(long, value_name = "SIZE", default_value = "256M", requires = "history", value_parser = history_size)]
    history_size: u64,
    /// Capture the seconds around each call of a function, or of a routine such as runqueue or
    /// fdatasync, that takes longer than this, as in 'handle>50ms'
    #[arg(long, value_name = "NAME>TIME", conflicts_with_all = ["trace", "on_fork"])]
    pub trigger: Vec<Trigger>,
    /// How many of the latest captures to keep
    #[arg(long, value_name = "N", default_value = "20", requires = "trigger")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub max_captures: u16,
}

impl HistoryArgs {
    pub fn retention(&self) -> Option<Retention> {
        let time_ns = self.history?.as_nanos() as u64;
        Some(Retention { time_ns, bytes: self.history_size })
    }
}

fn history_size(text: &str) -> Result<u64, String> {
    let too_small = || format!("give at least {}K", SMALLEST_SIZE >> 10);
    Some(size(text)?).filter(|&bytes| bytes >= SMALLEST_SIZE).ok_or_else(too_small)
}
