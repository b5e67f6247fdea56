//! What a guest runs: an initial RAM disk that goes through batches of tests, and powers off.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::root;
use crate::architecture::Architecture;
use crate::paths;
use crate::process::{Run, command};
use crate::test_suite::Suite;

/// The tests that guests run besides those of `guest::`, `whole::` and `systemd::`: what depends on the
/// kernel's version. Emulation is slow, so a test joins this list only if no test on it covers the
/// same ground.
const SHARED_TESTS: &[&str] = &[
    "groups::",
    "network::",
    "family::children_start_from_zero",
    "family::a_thread_that_is_not_the_leader",
    "family::the_main_thread_may_exit_first",
    "family::a_command_is_counted",
    "family::io_uring",
    "attach::old_and_new",
    "attach::a_thread_that_stays_blocked",
    "oddities::a_system_call_has_one_name",
    "oddities::faults_that_never_complete",
    "witnesses::kernel_counters",
    "witnesses::strace",
    "unruly::leaves_pids",
    "unruly::leaves_time",
    "probes::flow::siglongjmp",
    "probes::flow::static_probes",
    "probes::processes::probed_functions_and_linked",
    "probes::reach::a_bystander_has_no",
    "probes::reach::forked_workers",
    "probes::reach::probes_outlive",
    "sandbox::a_thread_that_records_already",
    "sandbox::a_filter_that_allows_ktau",
    "chosen_groups::a_launched",
    "chosen_groups::seccomp",
    "history::intervals::each_interval",
    "history::light::a_wait_has",
    "history::triggers::a_slow_call",
    "blame::an_ordinary_run",
    "frames::counts::frames_of_every_shape",
    "frames::programs::a_stripped_go",
    "command_line::the_doctor_finds",
    "old_kernels::this_kernel",
    "preemption::",
    "counters::software",
    "serve_traces::runs_share",
    "security::counters",
    "security::a_setuid",
];

/// More of those, which run alone: another test's ktaud would be the true cause of their waits.
const WAIT_TESTS: &[&str] =
    &["waits::causes::a_chain", "waits::causes::a_slow_upstream", "waits::causes::an_interrupt"];

/// In place of a batch, this makes systemd the guest's first process, which runs the other batches.
const START_SYSTEMD: &str = "start systemd";

pub struct Image {
    pub architecture: Architecture,
    pub archive: PathBuf,
    _folder: TempDir,
}

impl Image {
    pub fn build(architecture: Architecture, filters: &[String]) -> Result<Self> {
        let suite = Suite::build_for_guests(architecture)?;
        suite.build_workloads()?;
        if architecture == Architecture::HOST {
            ensure_shared_tests_exist(&suite.program)?;
        }
        // Tests that change the kernel run alone, and those that cannot undo it come last.
        let batches = if filters.is_empty() {
            vec![
                SHARED_TESTS.join(" "),
                format!("--test-threads 1 {}", WAIT_TESTS.join(" ")),
                "--ignored --test-threads 1 guest:: whole:: --skip irreversible::".into(),
                START_SYSTEMD.into(),
                "--ignored --test-threads 1 systemd::".into(),
                "--ignored --test-threads 1 guest::irreversible::".into(),
            ]
        } else if filters.iter().any(|filter| filter.starts_with("systemd")) {
            vec![START_SYSTEMD.into(), format!("--ignored --test-threads 1 {}", filters.join(" "))]
        } else {
            vec![format!("--include-ignored --test-threads 1 {}", filters.join(" "))]
        };
        let folder = TempDir::with_prefix_in("guest-", paths::target())?;
        let archive = root::pack(folder.path(), &suite, &batches)?;
        Ok(Self { architecture, archive, _folder: folder })
    }
}

/// A test that is renamed would otherwise leave the guests unnoticed.
fn ensure_shared_tests_exist(suite: &Path) -> Result<()> {
    let tests = command(suite).arg("--list").read()?;
    for name in SHARED_TESTS.iter().chain(WAIT_TESTS) {
        ensure!(tests.contains(name), "no test is called {name}: correct the list in {}", file!());
    }
    Ok(())
}
