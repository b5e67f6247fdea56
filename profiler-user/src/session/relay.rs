//! Keeps the tracker from waiting for a lock that an aggregator holds.
//!
//! An aggregator has no raised priority, so on a busy machine it may be kept from its CPU for
//! hundreds of milliseconds, in which new threads use up the free slots. It must then hold neither
//! the lock of the tracker's channel nor that of the tracker's heap, which freeing an entry takes.
//! So a thread with the tracker's priority stands between the two, and copies the frequent entries
//! to a heap of its own.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::model::Entry;

/// Spares the tracker a wake-up of the relay for each entry.
const BATCH_INTERVAL: Duration = Duration::from_millis(1);

/// Call it on the tracker's thread. The relay ends with the last sender, or with the receiver.
pub fn channel() -> io::Result<(Sender<Entry>, Receiver<Entry>)> {
    let ((sender, incoming), (outgoing, receiver)) = (mpsc::channel(), mpsc::channel());
    let relay = move || {
        while let Ok(first) = incoming.recv() {
            for entry in std::iter::once(first).chain(incoming.try_iter()) {
                if outgoing.send(copied(entry)).is_err() {
                    return;
                }
            }
            std::thread::sleep(BATCH_INTERVAL);
        }
    };
    std::thread::Builder::new().name("ktaud-relay".to_owned()).spawn(relay)?;
    Ok((sender, receiver))
}

fn copied(entry: Entry) -> Entry {
    match &entry {
        Entry::Ended(reading) => Entry::Ended(reading.clone()),
        Entry::Moved(handle, segment) => Entry::Moved(*handle, segment.clone()),
        _ => entry,
    }
}
