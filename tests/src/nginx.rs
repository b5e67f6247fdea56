//! Debian's nginx on loopback, as a real program to profile.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use crate::port::free_port;
use crate::requirement::find_program;
use crate::{Lab, Process, eventually};

pub struct Nginx {
    /// The master. It has one worker.
    pub server: Process,
    pub port: String,
}

impl Nginx {
    /// What it serves as `/page`.
    pub const PAGE: &str = "a page\n";

    /// Returns once its worker runs.
    pub fn start(lab: &Lab) -> Self {
        let (command, port) = Self::command(lab, "");
        let server = Process::spawn(&command);
        Self::await_port(&port);
        eventually("nginx has its worker", || server.children().pop());
        Self { server, port }
    }

    /// The command and the port of a server with these further `location` blocks.
    pub fn command(lab: &Lab, locations: &str) -> (Command, String) {
        let port = free_port();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temporary;"))
            .concat();
        let settings = format!(
            "daemon off; pid nginx.pid; events {{}}
             http {{ access_log access.log; {temporary}
                     server {{ listen 127.0.0.1:{port}; root .; {locations} }} }}"
        );
        fs::write(lab.path("nginx.conf"), settings).expect("the lab is writable");
        fs::write(lab.path("page"), Self::PAGE).expect("the lab is writable");
        // A copy, which every user can reach.
        let program = Command::new(find_program("nginx").expect("nginx is on the path"));
        let mut command = lab.public(&program);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(lab.directory());
        (command, port)
    }

    pub fn await_port(port: &str) {
        eventually("nginx listens", || TcpStream::connect(format!("127.0.0.1:{port}")).ok());
    }
}
