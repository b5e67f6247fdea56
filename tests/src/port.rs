//! Ports for the servers that tests start.

use std::net::TcpListener;

pub fn free_port() -> String {
    let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    free.expect("loopback has a free port").port().to_string()
}
