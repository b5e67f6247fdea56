//! What TAU's macros need beyond `ktau.h`, and TAU's calls for Fortran. `include/ktau/tau_library.h`
//! documents the C functions.

mod events;
mod fortran;
mod groups;
mod identity;
mod memory;
mod metadata;
mod notes;
mod perfstubs;
mod queries;
mod results;
pub mod timers;
