//! Debian's Redis server on loopback, as a real program to profile.

use std::net::TcpListener;
use std::process::Command;
use std::{fs, io};

use crate::{Lab, Process};

pub struct Redis {
    pub server: Process,
    port: String,
}

impl Redis {
    /// Returns once the server accepts connections.
    pub fn start(lab: &Lab) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.expect("loopback has a free port").port().to_string();
        // The package with the link named redis-server would also start a service. The program
        // itself comes with the tools, and goes by the name that it is called.
        let program = lab.directory().join("redis-server");
        let link = || -> io::Result<()> {
            std::os::unix::fs::symlink(fs::canonicalize("/usr/bin/redis-check-rdb")?, &program)
        };
        link().expect("Debian's redis-tools is installed");
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
        let mut server = Process::spawn(command.current_dir(lab.directory()));
        while !server.await_stdout("").contains("Ready to accept connections") {}
        Self { server, port }
    }

    /// Runs `redis-cli` or `redis-benchmark` against the server, and returns what it prints.
    #[track_caller]
    pub fn client(&self, program: &str, arguments: &[&str]) -> String {
        let mut client = Command::new(program);
        Process::run(client.args(["-h", "127.0.0.1", "-p", &self.port]).args(arguments))
            .success()
            .stdout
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
