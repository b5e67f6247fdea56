//! What a test may need of its machine, and what happens when that is missing.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, io, thread};

/// Leaves the test, saying why, unless the condition holds. With `CI=true` the test fails instead.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return $crate::cannot_run(&format!($($why)+));
        }
    };
}

/// Leaves the test as [`require!`] does, unless all these programs are on the search path.
#[macro_export]
macro_rules! require_programs {
    ($($program:expr),+) => {
        $($crate::require!($crate::is_installed($program), "{} is not installed", $program);)+
    };
}

/// Leaves the test as [`require!`] does, unless it runs as root.
#[macro_export]
macro_rules! require_root {
    () => {
        $crate::require!($crate::is_root(), "loading eBPF takes root: use `cargo xtask test`")
    };
}

/// Says why the current test cannot run, which in CI is a failure.
pub fn cannot_run(why: &str) {
    assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "this test cannot run: {why}");
    // Not `eprintln!`: the test runner hides what a passing test prints with that.
    let _ = writeln!(io::stderr(), "SKIPPED {}: {why}", thread::current().name().unwrap_or("?"));
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether this is a disposable guest of `cargo xtask test --all`, whose kernel may be changed.
pub fn in_guest() -> bool {
    let arguments = std::fs::read_to_string("/proc/cmdline").unwrap_or_default();
    arguments.split_whitespace().any(|argument| argument == "ktau_test_guest")
}

/// Whether a type, field or constant of the running kernel has this name.
pub fn has_in_btf(name: &str) -> bool {
    let (btf, name) = (std::fs::read("/sys/kernel/btf/vmlinux"), format!("\0{name}\0"));
    btf.expect("ktaud needs it too").windows(name.len()).any(|window| window == name.as_bytes())
}

pub fn is_installed(program: &str) -> bool {
    find_program(program).is_some()
}

pub(crate) fn find_program(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Held while a workload runs at real-time priority, since each would be a culprit in another.
pub fn real_time_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
