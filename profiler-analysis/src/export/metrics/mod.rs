//! Counters for Prometheus, with a bounded number of series.

mod counters;
mod family;

pub use self::counters::Metrics;
