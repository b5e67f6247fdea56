//! `cargo xtask test`: builds as the user, and runs the end-to-end tests as root.

use std::env;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::process::{Run, as_root, cargo, is_root, step};
use crate::programs::Profile;
use crate::revision::{self, RELEASED};
use crate::test_suite::Suite;
use crate::{demo, dist, guest, miri, needs, paths, pythons, servers, setup};

#[derive(clap::Args)]
pub struct Options {
    /// Also run Miri and the demo, try the packages, and run end-to-end tests in QEMU guests with
    /// Debian's kernels
    #[arg(long)]
    all: bool,
    /// Run only this part
    #[arg(long, value_name = "PART", conflicts_with = "all")]
    only: Option<Part>,
    /// The kernel series of the guests, for x86_64 unless the name says otherwise
    #[arg(long, value_name = "SERIES", default_values = ["5.10", "6.1", "6.12", "7.0", "arm64-6.1", "arm64-6.12-16k"])]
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
    /// The engine and the shared buffers under Miri, with a nightly toolchain
    Miri,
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
    let under_miri = || step("Miri", || miri::test(filters));
    if options.only == Some(Part::Miri) {
        return under_miri();
    } else if options.only == Some(Part::Guests) {
        return verdict(guest::run(&options.kernel, filters)?);
    }
    setup::install(&needs::TESTS)?;
    servers::unpack()?;
    pythons::install()?;
    let suite = step("build", Suite::build)?;

    let mut outcomes = Vec::new();
    if wanted(Part::Unit) {
        outcomes.push(step("unit tests", || cargo_test("--tests", filters)));
        outcomes.push(step("documentation tests", || cargo_test("--doc", filters)));
    }
    if wanted(Part::Miri) {
        outcomes.push(under_miri());
    }
    // Root would compile workloads as it needs them, but into the user's directory.
    if wanted(Part::E2e) && !is_root() {
        step("build the workloads", || suite.build_workloads())?;
    }
    if wanted(Part::E2e) {
        outcomes.push(step("end-to-end tests", || run_as_root(&suite.program, filters)));
    }
    if wanted(Part::Demo) && filters.is_empty() {
        outcomes.push(step("demo", || demo::show(&paths::debug())));
    }
    if wanted(Part::Packages) && filters.is_empty() {
        outcomes.push(step("packages", dist::test));
    }
    if wanted(Part::Guests) {
        outcomes.extend(guest::run(&options.kernel, filters)?);
    }
    verdict(outcomes)
}

fn verdict(outcomes: Vec<Result<()>>) -> Result<()> {
    let failures = outcomes.into_iter().filter_map(Result::err);
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\nerror: "));
    Ok(())
}

fn cargo_test(selection: &str, filters: &[String]) -> Result<()> {
    let mut cargo = cargo(&format!("test --workspace {selection} --no-fail-fast --"));
    cargo.args(filters).env("PATH", setup::path()?).run()
}

fn run_as_root(suite: &Path, filters: &[String]) -> Result<()> {
    let passed_on = ["CI", "KTAU_KEEP_LABS", "RUST_BACKTRACE", "RUST_TEST_THREADS"];
    let passed_on = passed_on.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let mut environment: Vec<_> = passed_on.chain([("PATH", setup::path()?)]).collect();
    // Without the release's build, its tests say that they cannot run.
    let is_asked_for = filters.is_empty() || filters.iter().any(|name| name.contains("compat"));
    let provide = if is_asked_for { revision::build } else { revision::folder };
    match provide(RELEASED, &Profile::DEBUG) {
        Ok(folder) => environment.push(("KTAU_RELEASED", folder.into())),
        Err(error) => eprintln!("warning: {error:#}"),
    }
    as_root(suite, &environment).args(filters).run()
}
