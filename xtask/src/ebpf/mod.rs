//! `cargo xtask ebpf`: builds the eBPF object that the daemon embeds, for each architecture.
//!
//! The object is committed, so that building ktau takes stable Rust alone. The `.inputs` file
//! beside it names the compiler, the linker and the sources that reproduce it byte for byte.

pub mod rustc_wrapper;
#[path = "../../../profiler-user/bpf/source_hash.rs"]
mod source_hash;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

pub use self::rustc_wrapper::TARGET;
use crate::architecture::Architecture;
use crate::process::{Run, cargo, command, step};
use crate::{paths, setup};

const LINKER_VERSION: &str = "0.10.3";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail unless the committed object is what its sources give
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    Architecture::ALL.into_iter().try_for_each(|architecture| update(architecture, options))
}

/// The features that each of an architecture's objects is built with.
pub fn variants(architecture: Architecture) -> &'static [&'static str] {
    match architecture {
        Architecture::X86_64 => &["", "baseline"],
        Architecture::Aarch64 => &[""],
    }
}

fn update(architecture: Architecture, options: &Options) -> Result<()> {
    let folder = paths::checkout().join("profiler-user/bpf");
    let mut files = Vec::new();
    for features in variants(architecture) {
        let name = format!("{}-{features}", architecture.name());
        let name = format!("{}.o", name.trim_end_matches('-'));
        let object =
            step(&format!("build {name}"), || build(architecture, options.check, features))?;
        files.push((folder.join(name), object));
    }
    let inputs = format!(
        "{}\nbpf-linker {LINKER_VERSION}\n{}\n",
        command("rustc").arg("--version").read()?,
        source_hash::sources_line(paths::checkout())?
    );
    let inputs_file = folder.join(architecture.name()).with_extension("inputs");
    let recorded = fs::read_to_string(&inputs_file).unwrap_or_default();
    files.push((inputs_file, inputs.clone().into_bytes()));
    for (path, built) in files {
        // An untouched file spares the daemon a rebuild.
        if fs::read(&path).is_ok_and(|old| old == built) {
            continue;
        }
        if options.check {
            bail!(
                "{} is not what the sources give: run `cargo xtask ebpf` and commit the result\n\
                 \nIt was built from:\n{recorded}\nThis build is from:\n{inputs}",
                path.display()
            );
        }
        fs::write(&path, built).with_context(|| format!("cannot write {}", path.display()))?;
    }
    eprintln!("the eBPF objects for {} are up to date", architecture.name());
    Ok(())
}

/// A cargo subcommand, such as `build` or `clippy`, set up for the eBPF crate.
pub fn cargo_for_bpf(architecture: Architecture, subcommand: &str) -> Result<Command> {
    setup::rust_component("rust-src", "lib/rustlib/src/rust/library/core")?;
    let flags = [
        &format!("--cfg=bpf_target_arch=\"{}\"", architecture.name()),
        // Version 3 of the instruction set has atomic fetch-and-add.
        "-Ctarget-cpu=v3",
        // The linker makes BTF out of the debug information.
        "-Cdebuginfo=2",
        "-Clink-arg=--btf",
    ];
    let mut cargo = cargo(&format!("{subcommand} --release --target {TARGET} -Zbuild-std=core"));
    cargo
        .current_dir(paths::checkout().join("profiler-ebpf"))
        .env("CARGO_TARGET_DIR", build_directory())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // The target has no prebuilt `core`, and building one is not stable yet.
        .env("RUSTC_BOOTSTRAP", "1");
    Ok(cargo)
}

fn build_directory() -> PathBuf {
    paths::target().join("ebpf")
}

fn build(architecture: Architecture, locked: bool, features: &str) -> Result<Vec<u8>> {
    let mut cargo = cargo_for_bpf(architecture, if locked { "build --locked" } else { "build" })?;
    cargo.args(["--features", features]);
    rustc_wrapper::install(&mut cargo)?;
    let linker = setup::cargo_program("bpf-linker", LINKER_VERSION)?;
    cargo.env("PATH", setup::path_with([linker])?).run()?;

    let linked = build_directory().join(TARGET).join("release/ktau-ebpf");
    let stripped = linked.with_extension("o");
    command(objcopy()?).arg("--strip-debug").arg(&linked).arg(&stripped).run()?;
    let object = fs::read(&stripped)?;
    for folder in [paths::checkout(), &setup::sysroot()?] {
        let needle = folder.join("").into_os_string().into_encoded_bytes();
        let leaks = object.windows(needle.len()).any(|window| window == needle);
        ensure!(!leaks, "the object names {}, so it cannot be reproduced", folder.display());
    }
    Ok(object)
}

/// The llvm-objcopy that comes with rustc, which knows the BPF machine type.
fn objcopy() -> Result<PathBuf> {
    let libraries = command("rustc").args(["--print", "target-libdir"]).read()?;
    Ok(Path::new(&libraries).with_file_name("bin").join("rust-objcopy"))
}
