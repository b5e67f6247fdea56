//! What each wait was for, and who held it up. Every report's waits are also checked to add up to
//! its blocked time.

mod causes;
mod io;
mod modes;
pub mod reading;
