//! Running other programs, with errors that name them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::paths;

/// Ways to run a command that treat its failure as an error.
pub trait Run {
    /// Runs it with this program's standard streams.
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its standard output, trimmed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let output = self.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{line}`"))?;
        ensure!(output.status.success(), "`{line}` failed ({})", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// A command that runs in the root of the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(paths::checkout());
    // `cargo run` describes this crate in these. Build scripts that watch them would run again
    // whenever builds by hand and builds by a task alternate.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    // It also puts the debug build here, whose library would win over the one that a program of
    // another build is linked with.
    if let Some(folders) = env::var_os(LIBRARY_PATH) {
        let others = env::split_paths(&folders).filter(|it| !it.starts_with(paths::target()));
        command.env(LIBRARY_PATH, env::join_paths(others).unwrap_or_default());
    }
    command
}

/// The cargo that started this task, with arguments separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(arguments.split_whitespace());
    cargo
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A command that runs as root, through sudo if need be. Only `environment` is sure to reach it.
pub fn as_root(program: impl AsRef<OsStr>, environment: &[(&str, OsString)]) -> Command {
    let mut root = command(if is_root() { "env" } else { "sudo" });
    if !is_root() {
        root.arg("env");
    }
    root.args(environment.iter().map(|(name, value)| format!("{name}={}", value.display())));
    root.arg(program);
    root
}

/// Announces a step of a task, runs it, and says how long it took.
pub fn step<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {title}");
    let start = Instant::now();
    let outcome = work().with_context(|| format!("{title} failed"))?;
    eprintln!("==> {title}: done in {:.0} s", start.elapsed().as_secs_f64());
    Ok(outcome)
}
