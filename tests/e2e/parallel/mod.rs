//! `--mpi`, `--openmp` and `--kokkos`, and the launchers of MPI jobs.

mod jobs;
mod kokkos;
mod launchers;
mod mpi;
mod openmp;
