//! What the whole process knows: whom it records for, what it may still do, and where its threads'
//! memory lies.

pub mod control_page;
pub mod controls;
pub mod identity;
pub mod memory;
mod name_keys;
pub mod permanent;
pub mod process_slot;
mod slot_pages;
pub mod spares;
pub mod standard_error;
pub mod status;
pub mod threads;
pub mod timer_groups;

pub use self::identity::lineage;
pub use self::process_slot::is_sandboxed;
