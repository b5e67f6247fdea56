//! What a run is asked to probe.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, Default)]
pub struct ProbeOptions {
    pub patterns: Vec<String>,
    pub usdt_regions: Vec<UsdtRegion>,
    /// No function is throttled.
    pub keeps_hot: bool,
    pub follows_children: bool,
    /// Probes go into every process that runs a file, so that no new one misses any.
    pub is_system_wide: bool,
}

impl ProbeOptions {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && self.usdt_regions.is_empty()
    }
}

/// `START..END` or `START..END|END...`: a region between static probes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsdtRegion {
    pub(super) start: String,
    /// Whichever fires first ends it. Never empty.
    pub(super) ends: Vec<String>,
}

impl FromStr for UsdtRegion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (start, ends) = text.split_once("..").unwrap_or((text, ""));
        let (start, ends) = (start.trim(), ends.split('|').map(str::trim));
        let is_name = |name: &str| !name.is_empty() && !name.contains('|') && !name.contains("..");
        if !is_name(start) || !ends.clone().all(is_name) {
            return Err("name one static probe that starts the region and those that end it, as \
                        in query__start..query__done or 'begin..commit|abort'");
        }
        Ok(Self { start: start.to_owned(), ends: ends.map(str::to_owned).collect() })
    }
}

impl fmt::Display for UsdtRegion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}..{}", self.start, self.ends.join("|"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_has_one_start_and_any_number_of_ends() {
        let parsed = |text: &str| text.parse::<UsdtRegion>().map(|region| region.to_string());
        assert_eq!(parsed("db:a..b").unwrap(), "db:a..b");
        assert_eq!(parsed("a .. b | db:c|d").unwrap(), "a..b|db:c|d");
        for wrong in ["", "a", "a..", "..b", "a..b|", "a..|b", "a|b..c", "a..b..c"] {
            assert!(parsed(wrong).is_err(), "{wrong}");
        }
    }
}
