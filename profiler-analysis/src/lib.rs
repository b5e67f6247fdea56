//! Reads, merges, explains and exports ktau's profiles. None of it needs root.
//!
//! [`load`] reads a directory and [`totals`] sums its threads. [`tail`], [`ranks`], [`diff`],
//! [`check`] and [`findings`] draw conclusions, as data. [`text`], [`html`] and [`export`] present
//! them.

#![forbid(unsafe_code)]

pub mod caveats;
mod chain;
pub mod check;
pub mod coverage;
pub mod diff;
pub mod export;
mod figures;
pub mod find;
pub mod findings;
pub mod history;
pub mod html;
pub mod idle;
pub mod load;
pub mod names;
pub mod overview;
pub mod parallel;
pub mod parts;
pub mod processes;
pub mod ranks;
pub mod sink;
pub mod tail;
pub mod text;
pub mod times;
pub mod totals;
pub mod trace;
pub mod waits;
