//! Assembles the tracker, an aggregator and the probes into one profile in the making.
//!
//! A [`Profiler`] is the loaded programs. Every session on it, of `ktaud`, of `ktaud serve` or of
//! the calibration, is described by a [`Config`] and made by one function, in `assemble`.

mod assemble;
mod calibrate;
mod config;
pub mod event_loop;
mod profiler;
mod relay;
pub mod writer;

pub use self::assemble::{Profiles, Session};
pub use self::config::Config;
pub use self::profiler::Profiler;
