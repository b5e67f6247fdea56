//! The command line's options for probes.

use clap::Args;

use crate::probes::{ProbeOptions, UsdtRegion};

#[derive(Args)]
pub struct ProbeArgs {
    /// Make regions of the functions that match, without a rebuild: a glob over demangled names,
    /// in the program or as LIBRARY:GLOB
    #[arg(long, value_name = "PATTERN", conflicts_with = "all", help_heading = "Probes")]
    #[arg(conflicts_with = "instrument")]
    pub probe: Vec<String>,
    /// Make a region between static probes, such as query__start..query__done, or with several
    /// ends 'begin..commit|abort'
    #[arg(long, value_name = "START..END", conflicts_with = "all", help_heading = "Probes")]
    #[arg(conflicts_with = "instrument")]
    usdt: Vec<UsdtRegion>,
    /// Keep probing a function past 100,000 calls of under 10 us each
    #[arg(long, help_heading = "Probes")]
    keep_hot: bool,
    /// Put the probes into every process that runs their files, also those that are not profiled,
    /// so that no child misses its first calls
    #[arg(long, conflicts_with = "no_follow", help_heading = "Probes")]
    probe_system_wide: bool,
    /// Show the functions and static probes that a pattern matches, and profile nothing. With
    /// --instrument, show which of them it can patch
    #[arg(long, value_name = "PATTERN", conflicts_with = "all", help_heading = "Probes")]
    #[arg(num_args = 0..=1, action = clap::ArgAction::Append)]
    pub list: Option<Vec<String>>,
}

impl ProbeArgs {
    pub fn options(&self, follows_children: bool) -> ProbeOptions {
        ProbeOptions {
            patterns: self.probe.clone(),
            usdt_regions: self.usdt.clone(),
            keeps_hot: self.keep_hot,
            follows_children,
            is_system_wide: self.probe_system_wide,
        }
    }
}
