//! The one stack engine: boundaries and kernel events in, a call tree out.
//!
//! The linked client, the daemon's probes and replay all drive it. At each boundary a driver
//! [charges](Engine::charge) the kernel events since the last one, [advances](Engine::advance) the
//! clock, and enters or leaves. All of that goes to the innermost open call alone; totals follow
//! from the tree.
//!
//! Methods named `try_` allocate nothing and make no system call. When they decline, the driver
//! calls the full method, and may then [cut](Engine::as_own_work) the time that took.
//!
//! No offset into the engine's memory leaves this folder or comes into it, so no use of the public
//! methods can make it read or write out of bounds. Only the usual start and stop go unchecked.

pub mod annotations;
mod arena;
mod calls;
mod charge_log;
mod charging;
mod cursor;
mod fork;
mod jumps;
mod labels;
mod layout;
mod metadata;
pub mod mpi;
mod overlap;
mod pause;
mod records;
pub mod site;
mod skips;
mod slowest;
mod snapshot;
mod snapshot_annotations;
mod state;
mod throttling;
mod warnings;

pub use self::arena::{Backing, Heap, INITIAL_BYTES, LIMIT_BYTES};
pub use self::calls::{Ending, Expected};
pub use self::charging::Charger;
pub use self::cursor::{Cursor, describe_node};
pub use self::labels::CallId;
pub use self::layout::{CURRENT_NODE_AT, EngineLoss, ROOT, StackPlace};
pub use self::metadata::Metadata;
pub use self::overlap::Exit;
pub use self::site::{OwnedSite, Site, Stop};
pub use self::snapshot::{ArenaSnapshot, used_bytes};
pub use self::state::{Engine, count_interrupting};
pub use self::throttling::CallTotals;
