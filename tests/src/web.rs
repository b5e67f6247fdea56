//! A client for the web servers that tests start.

use std::io::{Read, Write};
use std::net::TcpStream;

/// The body of a page on loopback, over a connection of its own.
#[track_caller]
pub fn fetch_page(port: &str, path: &str) -> String {
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).expect("the server listens");
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).expect("it reads");
    let mut reply = String::new();
    server.read_to_string(&mut reply).expect("it replies in text");
    let (head, body) = reply.split_once("\r\n\r\n").expect("the reply has a head");
    assert!(head.contains(" 200 "), "{head}");
    body.to_owned()
}
