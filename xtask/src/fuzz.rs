//! `cargo xtask fuzz`: runs the targets in `fuzz/` with libFuzzer, on stable Rust. There is no
//! sanitizer, so it finds panics, overflows, hangs and runaway memory.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::process::{Run, cargo, command, step};
use crate::{metadata, needs, paths, setup};

/// The coverage that guides libFuzzer, and the checks that a release build would leave out.
const FLAGS: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares --cfg fuzzing -Cdebug-assertions \
    -Coverflow-checks";

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run, instead of all
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let packages = metadata::packages("--no-deps --manifest-path fuzz/Cargo.toml")?;
    let targets = packages.iter().flat_map(|package| &package.targets);
    let programs = targets.filter(|target| target.kind == ["bin"]);
    let known: Vec<_> = programs.map(|target| target.name.clone()).collect();
    for name in &options.targets {
        ensure!(known.contains(name), "there is no target {name}, only {}", known.join(", "));
    }

    setup::install(&needs::FUZZ)?;
    let built = step("build", build)?;
    for name in if options.targets.is_empty() { &known } else { &options.targets } {
        let [corpus, artifacts] = ["corpus", "artifacts"].map(|it| format!("fuzz/{it}/{name}/"));
        for folder in [&corpus, &artifacts] {
            fs::create_dir_all(paths::checkout().join(folder))?;
        }
        let mut fuzzer = command(built.join(name));
        // New inputs go to the first folder. The others are seeds.
        fuzzer.args([&corpus, "fuzz/seeds", "tests/fixtures/format-1"]);
        fuzzer.args(["-max_len=8192", "-timeout=60", "-verbosity=0", "-print_final_stats=1"]);
        fuzzer.arg(format!("-max_total_time={}", options.seconds));
        fuzzer.arg(format!("-artifact_prefix={artifacts}"));
        step(&format!("fuzz {name}"), || fuzzer.run())?;
    }
    Ok(())
}

/// Returns the folder that has the results.
fn build() -> Result<PathBuf> {
    // With a target named, the flags spare build scripts and macros, which have no libFuzzer.
    let host = command("rustc").args(["--print", "host-tuple"]).read()?;
    let directory = paths::checkout().join("fuzz/target");
    let mut cargo =
        cargo(&format!("build --release --manifest-path fuzz/Cargo.toml --target {host}"));
    cargo.env("CARGO_TARGET_DIR", &directory).env("RUSTFLAGS", FLAGS).run()?;
    Ok(directory.join(host).join("release"))
}
