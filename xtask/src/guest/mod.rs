//! Runs end-to-end tests in QEMU guests, which have other kernels, and kernels that may be changed.
//!
//! A guest has no disk and no network. It is emulated, so that it runs wherever ktau is built:
//! counts are exact there, and times are not.

mod arm64;
mod debian;
mod image;
mod qemu;
mod root;
mod suite;
mod system;

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{iter, thread};

use anyhow::Result;

use self::image::Image;
use crate::architecture::Architecture;
use crate::process::step;
use crate::{needs, setup};

/// Runs the tests on the newest kernel of each series, such as `6.1` or `arm64-6.1`, and gives the
/// outcomes.
pub fn run(names: &[String], filters: &[String]) -> Result<Vec<Result<()>>> {
    setup::install(&needs::GUESTS)?;
    let mut images = Vec::new();
    for architecture in Architecture::ALL {
        if names.iter().any(|name| architecture_of(name) == architecture) {
            let title = format!("prepare the {} guests", architecture.name());
            images.push(step(&title, || Image::build(architecture, filters))?);
        }
    }
    let mut guests = Vec::new();
    for image in &images {
        for name in names.iter().filter(|name| architecture_of(name) == image.architecture) {
            let kernel = match name.strip_prefix(arm64::PREFIX) {
                Some(series) => arm64::kernel(series)?,
                None => debian::kernel(name)?,
            };
            guests.push((image, kernel, name));
        }
    }
    // Each keeps one core busy.
    let next = AtomicUsize::new(0);
    let boot_next = || {
        let (image, kernel, name) = guests.get(next.fetch_add(1, Relaxed))?;
        Some(step(&format!("tests on Linux {name}"), || qemu::boot(image, kernel, name)))
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Ok(thread::scope(|scope| {
        let start = || scope.spawn(|| Vec::from_iter(iter::from_fn(boot_next)));
        let workers = Vec::from_iter(iter::repeat_with(start).take(cores));
        let outcomes = workers.into_iter().map(|worker| worker.join());
        outcomes.flat_map(|it| it.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    }))
}

fn architecture_of(name: &str) -> Architecture {
    if name.starts_with(arm64::PREFIX) { Architecture::Aarch64 } else { Architecture::X86_64 }
}
