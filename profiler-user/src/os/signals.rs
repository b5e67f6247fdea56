//! Waits for the signals that ktaud acts on.

use std::io;
use std::os::fd::OwnedFd;

pub use ktau_launch::signals::{Signal, block};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub async fn next(signals: &AsyncFd<OwnedFd>) -> io::Result<Signal> {
    signals.async_io(Interest::READABLE, ktau_launch::signals::read).await
}
