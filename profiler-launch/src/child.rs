//! A child process that waits until the daemon is ready for it.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use ktau_common::protocol::DISCOVERY_VARIABLE;
use ktau_core::os::discovery::{self, Directions};
use ktau_core::text;
use rustix::process::{self, Pid, PidfdFlags, WaitOptions, WaitStatus};

use crate::inheritance::{self, Inheritance};
use crate::signals::Signal;

pub const NO_DAEMON: u64 = u64::MAX;

pub struct Child {
    pub pid: u32,
    release: Option<PipeWriter>,
    failure: PipeReader,
}

impl Child {
    /// Forks. Once released, the child runs `work` with the word that released it, and reports the
    /// error if that fails. If the daemon gives up or dies instead, the child just ends.
    ///
    /// # Safety
    ///
    /// Unless the daemon has only one thread, `work` must be async-signal-safe.
    pub unsafe fn fork(work: impl FnOnce(u64) -> io::Result<()>) -> Result<Self> {
        let ((mut released, release), (failure, mut failed)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the child only reads, writes and exits, besides the work that the caller vouches
        // for.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()).context("cannot start a process"),
            0 => {
                drop((release, failure));
                let mut word = [0; 8];
                if released.read_exact(&mut word).is_ok()
                    && let Err(error) = work(u64::from_ne_bytes(word))
                {
                    let _ = failed
                        .write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
                }
                // SAFETY: ends the child without running the daemon's destructors.
                unsafe { libc::_exit(0) }
            }
            pid => Ok(Self { pid: pid as u32, release: Some(release), failure }),
        }
    }

    /// Forks for `command`. Call it first of all: the command then inherits all that the collector
    /// was started with, and nothing that it has changed or opened.
    ///
    /// The word that releases it is the daemon's discovery socket, or [`NO_DAEMON`]. `prepare` runs
    /// in the child, and is told whether there is a daemon.
    pub fn for_command(
        command: &[OsString],
        prepare: impl FnOnce(&mut Command, bool) -> io::Result<()>,
    ) -> Result<Self> {
        let (program, arguments) = command.split_first().context("no command was given")?;
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        let seccomp_filters = discovery::seccomp_filters(&status).unwrap_or(0);
        let inheritance = Inheritance::take();
        let run = |word: u64| {
            let (mut command, discovery) = (Command::new(program), u32::try_from(word).ok());
            if let Some(discovery) = discovery {
                command
                    .env(DISCOVERY_VARIABLE, Directions { discovery, seccomp_filters }.to_string());
            }
            prepare(command.args(arguments), discovery.is_some())?;
            // SAFETY: it makes only system calls, and runs in this very process.
            unsafe { command.pre_exec(move || inheritance.restore()) };
            Err(command.exec())
        };
        // SAFETY: the collector has only one thread so far.
        let child = unsafe { Self::fork(run) }?;
        inheritance::give_up_stdin_and_stdout();
        Ok(child)
    }

    /// Lets the child go on, and waits until it has executed its command or ended.
    pub fn release(&mut self, word: u64) -> io::Result<()> {
        if let Some(mut release) = self.release.take() {
            release.write_all(&word.to_ne_bytes())?;
        }
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }

    /// Readable once it has ended.
    pub fn pidfd(&self) -> io::Result<OwnedFd> {
        let pid = Pid::from_raw(self.pid as i32).ok_or(io::ErrorKind::NotFound)?;
        Ok(process::pidfd_open(pid, PidfdFlags::empty())?)
    }

    /// Sends it a signal of the collector's, unless it has had that from the terminal too.
    pub fn pass_on(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid as i32) else { return };
        let got_it_too =
            signal.from_keyboard && process::getpgid(Some(pid)) == Ok(process::getpgrp());
        if !got_it_too && let Some(signal) = process::Signal::from_named_raw(signal.number) {
            let _ = process::kill_process(pid, signal);
        }
    }

    /// Waits for the child's end, and gives its status as a shell would.
    pub fn wait(&self) -> io::Result<u8> {
        let pid = Pid::from_raw(self.pid as i32);
        let status = rustix::io::retry_on_intr(|| process::waitpid(pid, WaitOptions::empty()))?;
        let code = |(_, status): (Pid, WaitStatus)| {
            status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
        };
        Ok(status.and_then(code).unwrap_or(0) as u8)
    }
}

/// What to say, and the status to exit with, when [`Child::release`] fails.
pub fn cannot_run(program: &OsString, error: &io::Error) -> (String, u8) {
    let (fix, status) = match error.kind() {
        io::ErrorKind::NotFound if program.as_encoded_bytes().contains(&b'/') => {
            ("check the path, and for a script its first line", 127)
        }
        io::ErrorKind::NotFound => ("give its path, as in ./app; sudo replaces PATH", 127),
        _ => ("check that it is a program that this user may execute", 126),
    };
    (format!("cannot run {}: {error}: {fix}", text::printable(&program.to_string_lossy())), status)
}
