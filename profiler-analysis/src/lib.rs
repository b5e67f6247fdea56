//! Reads, merges, explains and exports ktau's profiles. None of it needs root.
//!
//! [`load`] reads a directory and [`totals`] sums its threads. [`tail`], [`ranks`], [`diff`] and
//! [`check`] draw conclusions, as data. [`text`], [`html`] and [`export`] present them.

#![forbid(unsafe_code)]

mod caveats;
pub mod check;
pub mod diff;
pub mod export;
mod figures;
pub mod find;
pub mod html;
pub mod load;
pub mod names;
pub mod parts;
pub mod ranks;
pub mod sink;
pub mod tail;
pub mod text;
pub mod totals;
pub mod trace;
