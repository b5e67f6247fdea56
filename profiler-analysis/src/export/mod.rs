//! Formats for other tools.

pub mod json;
