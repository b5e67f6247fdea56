//! `cargo xtask test`: builds as the user, and runs the end-to-end tests as root.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{Run, as_root, cargo, command, is_root, step};
use crate::programs::PRODUCT;
use crate::{demo, dist, guest, needs, paths, postgres, setup};

#[derive(clap::Args)]
pub struct Options {
    /// Also run the demo, try the packages, and run end-to-end tests in QEMU guests with Debian's kernels
    #[arg(long)]
    all: bool,
    /// Run only this part, and build no more than it needs
    #[arg(long, value_name = "PART", conflicts_with = "all")]
    only: Option<Part>,
    /// The kernel series of the guests
    #[arg(long, value_name = "SERIES", default_values = ["6.1", "6.12"])]
    kernel: Vec<String>,
    /// Run only the tests whose name contains one of these. In guests, any test can be named
    filters: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// Unit, integration and documentation tests of the crates
    Unit,
    /// End-to-end tests on this machine's kernel
    E2e,
    /// The demo, with the debug build
    Demo,
    /// Make the packages from the debug build, install them elsewhere and use them
    Packages,
    /// End-to-end tests in guests
    Guests,
}

/// Runs every part, even after one has failed.
pub fn run(options: &Options) -> Result<()> {
    let is_usual = |part| matches!(part, Part::Unit | Part::E2e);
    let wanted = |part| options.only.map_or(options.all || is_usual(part), |only| only == part);
    let filters = &options.filters;
    setup::install(&needs::TESTS)?;
    postgres::unpack()?;
    let packages = if wanted(Part::Unit) {
        "--workspace".into()
    } else {
        format!("{PRODUCT} -p ktau-tests -p ktau-tracing")
    };
    let suite = step("build", || build(&packages))?;

    let mut outcomes = Vec::new();
    if wanted(Part::Unit) {
        outcomes.push(step("unit tests", || cargo_test("--exclude ktau-tests --tests", filters)));
        outcomes.push(step("documentation tests", || cargo_test("--doc", filters)));
    }
    // Root would compile workloads as it needs them, but into the user's directory.
    if wanted(Part::Guests) || wanted(Part::E2e) && !is_root() {
        step("build the workloads", || command(paths::debug().join("build-workloads")).run())?;
    }
    if wanted(Part::E2e) {
        outcomes.push(step("end-to-end tests", || run_as_root(&suite, filters)));
    }
    if wanted(Part::Demo) && filters.is_empty() {
        outcomes.push(step("demo", || demo::show(&paths::debug())));
    }
    if wanted(Part::Packages) && filters.is_empty() {
        outcomes.push(step("packages", dist::test));
    }
    if wanted(Part::Guests) {
        let image = step("prepare the guests", || guest::Image::build(&suite, filters))?;
        outcomes.extend(image.boot_each(&options.kernel)?);
    }
    let failures = outcomes.into_iter().filter_map(Result::err);
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\nerror: "));
    Ok(())
}

/// Builds programs, libraries and examples, and returns the program with the end-to-end tests.
fn build(packages: &str) -> Result<PathBuf> {
    let targets = "--lib --bins --examples --test e2e --message-format json-render-diagnostics";
    let messages = cargo(&format!("build {packages} {targets}")).read()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let suite = messages.find(|message| message["target"]["name"] == "e2e");
    let suite = suite.as_ref().and_then(|message| message["executable"].as_str());
    Ok(suite.context("cargo built no end-to-end tests")?.into())
}

fn cargo_test(selection: &str, filters: &[String]) -> Result<()> {
    let mut cargo = cargo(&format!("test --workspace {selection} --no-fail-fast --"));
    cargo.args(filters).env("PATH", setup::path()?).run()
}

fn run_as_root(suite: &Path, filters: &[String]) -> Result<()> {
    let passed_on = ["CI", "KTAU_KEEP_LABS", "RUST_BACKTRACE", "RUST_TEST_THREADS"];
    let passed_on = passed_on.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let environment: Vec<_> = passed_on.chain([("PATH", setup::path()?)]).collect();
    as_root(suite, &environment).args(filters).run()
}
