#![forbid(unsafe_code)]

pub mod export;
pub mod load;
pub mod names;
