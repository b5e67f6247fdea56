//! Debian's PostgreSQL on loopback, as a real program to profile.

use std::fs;
use std::process::Command;

use crate::port::free_port;
use crate::requirement::find_program;
use crate::{AS_NOBODY, Lab, Process, Signal, eventually, shell, wrapped};

pub struct Postgres {
    pub server: Process,
    port: String,
}

impl Postgres {
    /// Starts a private copy of the server, and returns once it accepts connections.
    pub fn start(lab: &Lab) -> Self {
        let initdb = find_program("initdb").expect("initdb is on the path");
        let programs = fs::canonicalize(initdb.with_file_name("")).expect("it exists");
        // In ROOT/usr/lib/postgresql/VERSION/bin, from where the server finds its other files.
        let root = programs.ancestors().nth(5).expect("the layout is Debian's");
        let programs = programs.strip_prefix(root).expect("it is an ancestor");
        let mut copy = shell(
            r#"cp -r --parents "$0/postgres" "$0/initdb" "${0%/bin}"/lib/*.so usr/share/postgresql "$1""#,
        );
        Process::run(copy.arg(programs).arg(lab.directory()).current_dir(root)).success();

        let as_nobody = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(lab.directory().join(programs).join(program));
            command.args(["-D", "data"]).args(arguments).current_dir(lab.directory());
            wrapped(AS_NOBODY, command.env("LC_ALL", "C"))
        };
        Process::run(&as_nobody("initdb", &["--no-sync", "-A", "trust", "-U", "postgres"]))
            .success();
        let port = free_port();
        let options = ["-h", "127.0.0.1", "-p", &port, "-k", "", "--autovacuum=off", "--jit=off"];
        let mut server = Process::spawn(&as_nobody("postgres", &options));
        while !server.await_stderr("").contains("ready to accept connections") {}
        Self { server, port }
    }

    /// `psql` or `pgbench`, for this server.
    pub fn client(&self, program: &str, arguments: &[&str]) -> Command {
        let mut client = Command::new(program);
        client.args(["-h", "127.0.0.1", "-p", &self.port, "-U", "postgres"]).args(arguments);
        client.envs([("PGDATABASE", "postgres"), ("PGSSLMODE", "disable")]);
        client
    }

    /// What a statement returns, without headings.
    #[track_caller]
    pub fn query(&self, statement: &str) -> String {
        let psql = self.client("psql", &["-XAt", "-c", statement]);
        Process::run(&psql).success().stdout.trim().to_owned()
    }
}

impl Drop for Postgres {
    /// Its processes each have a group of their own, and it has shared memory to give back.
    fn drop(&mut self) {
        self.server.signal(Signal::QUIT);
        eventually("PostgreSQL has ended", || self.server.status());
    }
}
