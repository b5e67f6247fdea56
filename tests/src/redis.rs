//! Debian's Redis server on loopback, as a real program to profile.

use std::process::Command;

use crate::port::free_port;
use crate::{Lab, Process};

pub struct Redis {
    pub server: Process,
    port: String,
}

impl Redis {
    /// Returns once the server accepts connections.
    pub fn start(lab: &Lab) -> Self {
        Self::with_options(lab, &[])
    }

    /// As [`Redis::start`], with further options for the server.
    pub fn with_options(lab: &Lab, options: &[&str]) -> Self {
        Self::launched_by(lab, options, Process::spawn)
    }

    /// As [`Redis::with_options`], for a profiler that launches the server.
    pub fn launched_by(lab: &Lab, options: &[&str], launch: impl Fn(&Command) -> Process) -> Self {
        let port = free_port();
        // The package with the link named redis-server would also start a service. The program
        // itself comes with the tools, and goes by the name that it is called.
        let program = lab.directory().join("redis-server");
        Process::run(Command::new("cp").arg("/usr/bin/redis-check-rdb").arg(&program)).success();
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).args(options);
        let mut server = launch(command.current_dir(lab.directory()));
        while !server.await_stdout("").contains("Ready to accept connections") {}
        Self { server, port }
    }

    /// Runs `redis-cli` or `redis-benchmark` against the server, and returns what it prints.
    #[track_caller]
    pub fn client(&self, program: &str, arguments: &[&str]) -> String {
        Process::run(&self.client_command(program, arguments)).success().stdout
    }

    pub fn client_command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut client = Command::new(program);
        client.args(["-h", "127.0.0.1", "-p", &self.port]).args(arguments);
        client
    }

    /// Counters of `INFO stats`, from one query.
    pub fn statistics<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        let info = self.client("redis-cli", &["info", "stats"]);
        names.map(|name| {
            let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            value.and_then(|value| value.trim().parse().ok()).expect("Redis has this counter")
        })
    }
}
