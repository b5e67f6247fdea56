//! What the libraries for MPI, OpenMP and Kokkos have in common: standing in for a function, finding
//! the real one, and finding the [`Recorder`].

mod address_map;
pub mod arch;
mod first_release;
pub mod loaded;
mod log;
mod next;
mod recorder;

pub use self::address_map::AddressMap;
pub use self::next::{Next, c_name};
pub use self::recorder::{NamedRegion, Recorder, Running};
