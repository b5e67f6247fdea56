//! Answers every request with one page, on a free port of loopback.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    tokio::runtime::Builder::new_multi_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("port {}", listener.local_addr()?.port());
        loop {
            tokio::spawn(answer(listener.accept().await?.0));
        }
    })
}

async fn answer(mut client: TcpStream) -> io::Result<()> {
    let mut lines = BufReader::new(&mut client).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    client.write_all(b"HTTP/1.0 200 OK\r\n\r\na page\n").await
}
