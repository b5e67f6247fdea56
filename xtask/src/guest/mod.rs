//! Runs end-to-end tests in QEMU guests, which have other kernels, and kernels that may be changed.
//!
//! A guest has no disk and no network. It is emulated, so that it runs wherever ktau is built:
//! counts are exact there, and times are not.

mod debian;
mod root;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::command;
use crate::{needs, paths, setup};

/// The tests that guests run besides those of `guest::`: what depends on the kernel's version.
/// Emulation is slow, so a test joins this list only if no test on it covers the same ground.
const SHARED_TESTS: &[&str] = &[
    "groups::",
    "network::",
    "family::",
    "attach::",
    "oddities::",
    "witnesses::kernel_counters",
    "witnesses::strace",
    "unruly::leaves_pids",
    "unruly::leaves_time",
    "sandbox::",
    "security::counters",
    "security::a_setuid",
];

/// A guest that prints nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(300);

/// An initial RAM disk that runs the tests and powers off.
pub struct Image(PathBuf);

impl Image {
    pub fn build(suite: &Path, filters: &[String]) -> Result<Self> {
        setup::install(&needs::GUESTS)?;
        // Tests that change the kernel run alone, and those that cannot undo it come last.
        let batches = if filters.is_empty() {
            vec![
                SHARED_TESTS.join(" "),
                "--ignored --test-threads 1 guest:: --skip irreversible::".into(),
                "--ignored --test-threads 1 guest::irreversible::".into(),
            ]
        } else {
            vec![format!("--include-ignored --test-threads 1 {}", filters.join(" "))]
        };
        root::pack(&paths::target().join("guest"), suite, &batches).map(Self)
    }

    /// Runs the tests on the newest kernel of a series, such as `6.1`.
    pub fn boot(&self, series: &str) -> Result<()> {
        let mut qemu = command("qemu-system-x86_64");
        qemu.args(["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3G", "-no-reboot"]);
        qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]);
        qemu.arg("-kernel").arg(debian::kernel(series)?).arg("-initrd").arg(&self.0);
        // Mitigations would only slow the emulator down.
        qemu.args([
            "-append",
            "console=ttyS0 quiet panic=-1 oops=panic mitigations=off ktau_test_guest",
        ]);
        qemu.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut qemu = qemu.spawn().context("cannot start qemu-system-x86_64")?;
        let console = BufReader::new(qemu.stdout.take().context("qemu has no output")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = console.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let verdict = follow(&lines);
        qemu.kill()?;
        qemu.wait()?;
        verdict
    }
}

/// Shows the console until the guest gives its verdict.
fn follow(console: &Receiver<String>) -> Result<()> {
    loop {
        let line = match console.recv_timeout(SILENCE) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => bail!("the guest hung"),
            Err(RecvTimeoutError::Disconnected) => bail!("the guest ended before its tests did"),
        };
        println!("{}", line.trim_end());
        ensure!(!line.contains("Kernel panic"), "the guest's kernel panicked");
        if let Some((_, verdict)) = line.split_once("guest verdict: ") {
            ensure!(verdict.trim() == "passed", "tests failed in the guest");
            return Ok(());
        }
    }
}
