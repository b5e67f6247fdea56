//! Leaving ktaud on: `--light`, `--history`, `--trigger` and `ktau export`.

mod export;
mod intervals;
mod light;
mod server;
mod storage;
mod triggers;
