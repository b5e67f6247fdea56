//! Places and removes the uprobes of `--probe` and `--usdt`.

pub mod catalog;
mod forecast;
pub mod list;
mod placed;
mod plan;
mod prober;
pub mod wishes;

pub use self::placed::{Placed, remove_in_background};
pub use self::plan::Plan;
pub use self::prober::Probing;
