//! Makes regions of MPI calls, and counts what they send and receive.
//!
//! It stands in for `PMPI_X` as well as `MPI_X`, since Fortran's bindings call either. That way all
//! bindings arrive here with C's handles. It needs no `mpi.h`: [`table`] has the calls, and [`abi`]
//! the little that differs between the two families of implementations.

mod abi;
mod call;
mod collective;
mod completion;
mod peers;
mod requests;
mod signature;
mod table;
mod transfer;
mod wrapper;
