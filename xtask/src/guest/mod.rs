//! Runs end-to-end tests in QEMU guests, which have other kernels, and kernels that may be changed.
//!
//! A guest has no disk and no network. It is emulated, so that it runs wherever ktau is built:
//! counts are exact there, and times are not.

mod arm64;
mod debian;
mod root;
mod suite;
mod system;

use std::io::{BufRead, BufReader};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::architecture::Architecture;
use crate::process::{Run, command, step};
use crate::test_suite::Suite;
use crate::{needs, paths, setup};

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
    "command_line::the_doctor_finds",
    "old_kernels::this_kernel",
    "preemption::",
    "counters::software",
    "serve_traces::runs_share",
    "waits::causes::a_chain",
    "waits::causes::a_slow_upstream",
    "waits::causes::an_interrupt",
    "security::counters",
    "security::a_setuid",
];

/// Any trouble in the kernel ends the guest. Mitigations would only slow the emulator down, and the
/// check of the timer at boot can fail on a busy machine. Full preemption is the hardest on the programs.
const KERNEL_ARGUMENTS: &str = "quiet panic=-1 oops=panic softlockup_panic=1 \
    mitigations=off no_timer_check preempt=full ktau_test_guest";

/// In place of a batch, this makes systemd the guest's first process, which runs the other batches.
const START_SYSTEMD: &str = "start systemd";

/// A guest that prints nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(300);

/// Runs the tests on each of the kernels, such as `6.1` or `arm64-6.1`, and gives the outcomes.
pub fn run(kernels: &[String], filters: &[String]) -> Result<Vec<Result<()>>> {
    setup::install(&needs::GUESTS)?;
    let mut outcomes = Vec::new();
    for architecture in Architecture::ALL {
        let is_arm = architecture == Architecture::Aarch64;
        let suits = |kernel: &&String| kernel.starts_with(arm64::PREFIX) == is_arm;
        let kernels: Vec<_> = kernels.iter().filter(suits).cloned().collect();
        if !kernels.is_empty() {
            let title = format!("prepare the {} guests", architecture.name());
            let image = step(&title, || Image::build(architecture, filters))?;
            outcomes.extend(image.boot_each(&kernels)?);
        }
    }
    Ok(outcomes)
}

/// An initial RAM disk that runs the tests and powers off.
struct Image {
    architecture: Architecture,
    archive: PathBuf,
    _folder: TempDir,
}

impl Image {
    fn build(architecture: Architecture, filters: &[String]) -> Result<Self> {
        let suite = Suite::build(architecture)?;
        suite.build_workloads()?;
        if architecture == Architecture::HOST {
            ensure_shared_tests_exist(&suite.program)?;
        }
        // Tests that change the kernel run alone, and those that cannot undo it come last.
        let batches = if filters.is_empty() {
            vec![
                SHARED_TESTS.join(" "),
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

    /// Runs the tests on the newest kernel of each series, such as `6.1`, side by side.
    fn boot_each(&self, series: &[String]) -> Result<Vec<Result<()>>> {
        let kernel = |series: &String| match series.strip_prefix(arm64::PREFIX) {
            Some(series) => arm64::kernel(series),
            None => debian::kernel(series),
        };
        let kernels = series.iter().map(kernel).collect::<Result<Vec<_>>>()?;
        Ok(thread::scope(|scope| {
            let start = |(series, kernel): (&String, PathBuf)| {
                let title = format!("tests on Linux {series}");
                let label = format!("[{series}]");
                // Linux 5.10 cannot tell one uprobe from another. A test of its own holds the refusal.
                let skipped = if series == "5.10" { "probes::" } else { "nothing::" };
                scope.spawn(move || step(&title, || self.boot(&kernel, &label, skipped)))
            };
            let guests: Vec<_> = series.iter().zip(kernels).map(start).collect();
            guests
                .into_iter()
                .map(|guest| guest.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect()
        }))
    }

    fn boot(&self, kernel: &Path, label: &str, skipped: &str) -> Result<()> {
        let program = format!("qemu-system-{}", self.architecture.name());
        let mut qemu = command(&program);
        let (machine, console) = match self.architecture {
            Architecture::X86_64 => ("-cpu max", "ttyS0"),
            // A common server's core. The features of `max` would slow the emulator down.
            Architecture::Aarch64 => ("-machine virt,gic-version=3 -cpu neoverse-n1", "ttyAMA0"),
        };
        qemu.args(machine.split(' '));
        // With a thread for each CPU, Debian 12's QEMU locks guests up that attach and detach
        // tracepoints often, for which the kernel patches code that the other CPU is running.
        qemu.args(["-accel", "tcg,thread=single", "-smp", "2", "-m", "3G"]);
        qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]);
        qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(&self.archive);
        let arguments = format!("console={console} {KERNEL_ARGUMENTS} ktau_skips={skipped}");
        qemu.args(["-no-reboot", "-append", &arguments]);
        qemu.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut qemu = qemu.spawn().with_context(|| format!("cannot start {program}"))?;
        let console = BufReader::new(qemu.stdout.take().context("qemu has no output")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = console.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let verdict = follow(&lines, label);
        qemu.kill()?;
        qemu.wait()?;
        verdict
    }
}

/// A test that is renamed would otherwise leave the guests unnoticed.
fn ensure_shared_tests_exist(suite: &Path) -> Result<()> {
    let tests = command(suite).arg("--list").read()?;
    for name in SHARED_TESTS {
        ensure!(tests.contains(name), "no test is called {name}: correct the list in {}", file!());
    }
    Ok(())
}

/// Shows the console until the guest gives its verdict.
fn follow(console: &Receiver<String>, label: &str) -> Result<()> {
    loop {
        let line = match console.recv_timeout(SILENCE) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => bail!("the guest hung"),
            Err(RecvTimeoutError::Disconnected) => bail!("the guest ended before its tests did"),
        };
        println!("{label} {}", line.trim_end());
        if line.contains("Kernel panic") {
            // The stack trace follows, and then QEMU ends.
            let rest = std::iter::from_fn(|| console.recv_timeout(Duration::from_secs(5)).ok());
            rest.for_each(|line| println!("{label} {}", line.trim_end()));
            bail!("the guest's kernel panicked");
        }
        if let Some((_, verdict)) = line.split_once("guest verdict: ") {
            ensure!(verdict.trim() == "passed", "tests failed in the guest");
            return Ok(());
        }
    }
}
