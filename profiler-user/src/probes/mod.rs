//! Places and removes the uprobes of `--probe` and `--usdt`.
//!
//! [`Plan`] finds the breakpoints of each file, and [`Probing`] puts them into the targets.

mod file_plan;
mod forecast;
mod links;
mod list;
mod options;
mod plan;
mod prober;
mod process;
mod removal;
mod specs;

pub use self::list::list;
pub use self::options::{ProbeOptions, UsdtRegion};
pub use self::plan::Plan;
pub use self::prober::Probing;
pub use self::removal::remove_in_background;
