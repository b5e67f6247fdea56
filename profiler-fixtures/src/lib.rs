//! Invented profiles and traces with known figures, for tests, benchmarks and fuzzing.

mod mpi;
mod profile;
mod server;
mod trace;

pub use self::mpi::halo_exchange;
pub use self::profile::*;
pub use self::server::locked_server;
pub use self::trace::*;
