//! `--mpi`, `--openmp` and `--kokkos`: the libraries that make regions without a rebuild.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use ktau_core::model::profile::{Function, Profile};

use crate::preload::{self, library};

/// Kokkos reads the first since 3.7, and the second before.
const KOKKOS_VARIABLES: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Tools {
    /// Make regions of MPI calls, and count their bytes and peers
    #[arg(long, help_heading = "Parallel programs")]
    mpi: bool,
    /// Make regions of OpenMP constructs, with work apart from waiting
    #[arg(long, help_heading = "Parallel programs")]
    openmp: bool,
    /// Make regions of Kokkos's kernels and regions
    #[arg(long, help_heading = "Parallel programs")]
    kokkos: bool,
}

pub struct Libraries {
    preloaded: Vec<PathBuf>,
    kokkos: Option<PathBuf>,
}

impl Tools {
    pub fn any(self) -> bool {
        self.mpi || self.openmp || self.kokkos
    }

    pub fn libraries(self) -> Result<Libraries> {
        let wanted = [(self.mpi, "mpi"), (self.openmp, "openmp")].into_iter().filter(|it| it.0);
        let preloaded = wanted.map(|(_, tool)| library(tool)).collect::<Result<_>>()?;
        let kokkos = self.kokkos.then(|| library("kokkos")).transpose()?;
        if let Some(library) = &kokkos {
            for name in KOKKOS_VARIABLES {
                ensure!(
                    std::env::var_os(name).is_none_or(|it| it.is_empty() || it == *library),
                    "Kokkos loads only one tool: unset {name}, or leave out --kokkos"
                );
            }
        }
        Ok(Libraries { preloaded, kokkos })
    }

    /// A profile without their rows must not pass for a program that spends no time there.
    pub fn warn_of_unused(self, profile: &mut Profile) {
        let has = |wanted: fn(&Function) -> bool| {
            profile.threads.iter().flat_map(|thread| &thread.tree.functions).any(wanted)
        };
        let warnings = [
            (self.mpi && !has(|it| it.name.starts_with("MPI_"))).then_some(
                "--mpi saw no MPI call. It cannot see an MPI that is linked statically, nor a \
                 program that is started without LD_PRELOAD",
            ),
            // A service of the first release keeps the names, but not what they are to OpenMP.
            (self.openmp && !has(|it| it.name.starts_with("omp "))).then_some(
                "--openmp saw no OpenMP construct. It cannot see a runtime that is linked \
                 statically, nor a program that is started without LD_PRELOAD",
            ),
            (self.kokkos && !has(|it| it.name.starts_with("Kokkos::"))).then_some(
                "--kokkos saw no Kokkos kernel. Kokkos loads tools only if it was built with \
                 Kokkos_ENABLE_LIBDL",
            ),
        ];
        profile.warnings.extend(warnings.into_iter().flatten().map(str::to_owned));
    }
}

impl Libraries {
    pub fn give_to(&self, command: &mut Command) {
        self.preloaded.iter().for_each(|library| preload::add(command, library));
        if let Some(library) = &self.kokkos {
            command.envs(KOKKOS_VARIABLES.map(|name| (name, library)));
        }
    }
}
