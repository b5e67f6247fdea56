//! Boots a guest, and follows its console.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::image::Image;
use crate::architecture::Architecture;
use crate::process::command;

/// Any trouble in the kernel ends the guest. Mitigations would only slow the emulator down, and the
/// check of the timer at boot can fail on a busy machine. Full preemption is the hardest on the programs.
const KERNEL_ARGUMENTS: &str = "quiet panic=-1 oops=panic softlockup_panic=1 \
    mitigations=off no_timer_check preempt=full ktau_test_guest";

/// An aarch64 guest's clock advances by 2 ns for each instruction, and skips the time for which it
/// is idle. On this machine's clock, so slow a guest would do little but serve its timer, and the
/// time limits of ktau's clients would run out. With it an x86_64 guest cannot start its second CPU.
const CLOCK: &str = "shift=1,sleep=off";

/// It has 16 KiB pages, and pointer authentication by an algorithm that is quick to emulate.
const NEWER_AARCH64_CPU: &str = "max,pauth-impdef=on,sve=off,sme=off";

/// A guest that prints nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(900);

/// Runs the image's tests on `kernel`, which is called `name`.
pub fn boot(image: &Image, kernel: &Path, name: &str) -> Result<()> {
    let program = format!("qemu-system-{}", image.architecture.name());
    let mut qemu = command(&program);
    let console = match image.architecture {
        Architecture::X86_64 => {
            qemu.args(["-cpu", "max"]);
            "ttyS0"
        }
        Architecture::Aarch64 => {
            let cpu = if name.ends_with("-16k") { NEWER_AARCH64_CPU } else { "neoverse-n1" };
            qemu.args(["-machine", "virt,gic-version=3", "-cpu", cpu, "-icount", CLOCK]);
            "ttyAMA0"
        }
    };
    qemu.args(["-accel", "tcg,thread=single", "-smp", "2", "-m", "3G"]);
    qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]);
    qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(&image.archive);
    // Linux 5.10 cannot tell one uprobe from another. A test of its own holds the refusal.
    let skipped = if name == "5.10" { "probes::" } else { "nothing::" };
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
    let verdict = follow(&lines, &format!("[{name}]"));
    qemu.kill()?;
    qemu.wait()?;
    verdict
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
