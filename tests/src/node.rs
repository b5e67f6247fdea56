//! A machine as ordinary users meet it: `ktaud serve`, and a `ktau` that they can reach.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::{Build, Lab, Process, built, wrapped};

/// A wrapper that runs a command as `daemon`, a second ordinary user that every machine has.
pub const AS_DAEMON: &[&str] = &["setpriv", "--reuid=1", "--regid=1", "--clear-groups"];

pub struct Node {
    pub daemon: Process,
    pub socket: String,
}

impl Lab {
    /// Starts `ktaud serve` under `wrapper`, on the socket `name`.
    #[track_caller]
    pub fn serve(&self, name: &str, wrapper: &[&str], options: &[&str]) -> Node {
        self.serve_of(&Build::current(), name, wrapper, options)
    }

    /// As [`Lab::serve`], from any build.
    #[track_caller]
    pub fn serve_of(&self, build: &Build, name: &str, wrapper: &[&str], options: &[&str]) -> Node {
        let (mut ktaud, socket) = (Command::new(build.file("ktaud")), self.path(name));
        ktaud.args(["serve", "--socket", &socket]).args(options);
        let mut daemon = Process::spawn(&wrapped(wrapper, &ktaud));
        daemon.await_stderr("ktaud: serving");
        Node { daemon, socket }
    }

    /// The path of a copy of something that was built, which any user can reach.
    pub fn install(&self, name: &str) -> String {
        if !self.directory().join(name).exists() {
            self.public(&Command::new(built(name)));
            if name.ends_with(".so") {
                symlink(name, self.path(&format!("{name}.0"))).expect("its SONAME is free too");
            }
        }
        self.path(name)
    }

    /// `ktau run` in the lab, with the daemon on the socket `name` if there is one.
    pub fn ktau_run(&self, socket: &str, options: &[&str], command: &Command) -> Command {
        let ktau = self.install("ktau");
        let mut run = wrapped(&[&[&ktau, "run"], options, &["--"]].concat(), command);
        run.env("KTAU_SOCKET", self.path(socket)).current_dir(self.directory());
        run
    }
}
