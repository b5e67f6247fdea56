//! `cargo xtask lint`: formatting and lints, with warnings denied.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::architecture::Architecture;
use crate::process::{Run, cargo, command, step};
use crate::programs::PRODUCT;
use crate::{client_dependencies, ebpf, layers, needs, notices, paths, setup};

struct Check {
    name: &'static str,
    run: fn() -> Result<()>,
}

/// Every check. The tools of a new one go into [`needs::LINT`]; [`tool`] then finds them.
const CHECKS: &[Check] = &[
    Check { name: "rustfmt", run: rustfmt },
    Check { name: "layers", run: layers::check },
    Check { name: "clippy", run: clippy },
    Check { name: "clippy-aarch64", run: clippy_aarch64 },
    Check { name: "clippy-ebpf", run: clippy_ebpf },
    Check { name: "clippy-fuzz", run: clippy_fuzz },
    Check { name: "clippy-disabled", run: clippy_disabled },
    Check { name: "python-ruff", run: ruff },
    Check { name: "python-mypy", run: mypy },
    Check { name: "python-native", run: python_native },
    Check { name: "go", run: go },
    Check { name: "client-dependencies", run: client_dependencies::check },
    Check { name: "licences", run: || notices::of_product(Architecture::HOST).map(drop) },
    Check { name: "shellcheck", run: shellcheck },
    Check { name: "html-biome", run: html_biome },
    Check { name: "html-tsc", run: html_tsc },
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only the checks whose name contains this
    filter: Option<String>,
}

/// Runs every check, even after one has failed.
pub fn run(options: &Options) -> Result<()> {
    let filter = options.filter.as_deref().unwrap_or_default();
    let chosen: Vec<_> = CHECKS.iter().filter(|check| check.name.contains(filter)).collect();
    ensure!(!chosen.is_empty(), "no check has `{filter}` in its name");
    setup::install(&needs::LINT)?;
    setup::rust_component("rustfmt", "bin/rustfmt")?;
    setup::rust_component("clippy", "bin/cargo-clippy")?;
    let mut failed = Vec::new();
    for check in chosen {
        if let Err(error) = step(check.name, check.run) {
            eprintln!("{error:#}");
            failed.push(check.name);
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

/// A program from [`needs::LINT`], run in the root of the checkout.
fn tool(program: &str) -> Result<Command> {
    let mut tool = command(program);
    tool.env("PATH", setup::path()?);
    Ok(tool)
}

/// The files that match any of git's `patterns`, committed or not.
fn files(patterns: &[&str]) -> Result<Vec<String>> {
    let mut git = command("git");
    git.args(["ls-files", "--cached", "--others", "--exclude-standard", "--"]).args(patterns);
    Ok(git.read()?.lines().map(str::to_owned).collect())
}

fn rustfmt() -> Result<()> {
    cargo("fmt --all --check").run()?;
    cargo("fmt --check --manifest-path fuzz/Cargo.toml").run()?;
    cargo("fmt --check --manifest-path profiler-ebpf/Cargo.toml").run()
}

fn clippy() -> Result<()> {
    cargo("clippy --workspace --all-targets -- -D warnings").run()?;
    // `--all-targets` leaves out what `cargo test` does not run.
    cargo("clippy --workspace --test e2e -- -D warnings").run()
}

/// Only the guests run this code. Nothing is linked, so it takes no cross compiler.
fn clippy_aarch64() -> Result<()> {
    let target = Architecture::Aarch64.rust_target();
    setup::rust_target(&target)?;
    cargo(&format!("clippy {PRODUCT} --target {target} -- -D warnings")).run()
}

fn clippy_fuzz() -> Result<()> {
    let mut clippy = cargo("clippy --manifest-path fuzz/Cargo.toml -- -D warnings");
    clippy.env("CARGO_TARGET_DIR", paths::target()).run()
}

fn clippy_ebpf() -> Result<()> {
    for architecture in Architecture::ALL {
        ebpf::variants(architecture)
            .iter()
            .try_for_each(|it| clippy_ebpf_with(architecture, it))?;
    }
    Ok(())
}

fn clippy_ebpf_with(architecture: Architecture, features: &str) -> Result<()> {
    let mut clippy = ebpf::cargo_for_bpf(architecture, "clippy")?;
    clippy.args(["--features", features]);
    // The object's build would reuse this `core`, which has the machine's paths in it.
    clippy.env("CARGO_TARGET_DIR", paths::target().join("ebpf-lint"));
    clippy.args(["--", "-D", "warnings"]).run()
}

/// The library with its instrumentation compiled out.
fn clippy_disabled() -> Result<()> {
    cargo("clippy -p ktau --features disabled -- -D warnings").run()
}

fn ruff() -> Result<()> {
    let sources = files(&["*.py", "*.pyi"])?;
    tool("ruff")?.args(["format", "--check", "--no-cache"]).args(&sources).run()?;
    tool("ruff")?.args(["check", "--no-cache"]).args(&sources).run()
}

/// Each file is a program of its own.
fn go() -> Result<()> {
    for source in files(&["*.go"])? {
        let changes = tool("gofmt")?.args(["-d", &source]).read()?;
        ensure!(changes.is_empty(), "run `gofmt -w {source}`:\n{changes}");
        tool("go")?.args(["vet", &source]).run()?;
    }
    Ok(())
}

fn mypy() -> Result<()> {
    let mut mypy = tool("mypy")?;
    mypy.current_dir(paths::checkout().join("profiler-python"));
    mypy.arg("--cache-dir").arg(paths::target().join("mypy")).run()
}

/// The C of the Python package: its format, gcc's warnings and gcc's static analysis.
fn python_native() -> Result<()> {
    let sources = files(&["profiler-python/*.[ch]"])?;
    tool("clang-format")?.args(["--dry-run", "--Werror"]).args(sources).run()?;
    let mut compile = command("python3");
    compile.arg("profiler-python/ktau/_compile.py").arg(paths::target().join("linted.so"));
    compile.args(["-Wall", "-Wextra", "-Wshadow", "-Wmissing-prototypes", "-fanalyzer", "-Werror"]);
    compile.env("CC", "gcc").run()
}

fn html_biome() -> Result<()> {
    let mut biome = tool("biome")?;
    biome.current_dir(paths::checkout().join("profiler-analysis"));
    biome.args(["check", "--error-on-warnings"]).run()
}

fn html_tsc() -> Result<()> {
    tool("tsc")?.args(["--project", "profiler-analysis/src/html/page"]).run()
}

fn shellcheck() -> Result<()> {
    tool("shellcheck")?.args(files(&[".ci/run", "*.sh"])?).run()
}
