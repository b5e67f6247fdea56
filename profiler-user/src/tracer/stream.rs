//! Hands the stream of stays and probe hits to the ledgers.

use std::sync::Arc;

use ktau_common::message::Streamed;

use super::{SessionId, Tracer};
use crate::ledger::{Batch, Entry, STREAM_RECORDS_DROPPED};

const BATCH_RECORDS: usize = 4096;
/// With this many batches unread, a ledger gets no more, and the records are counted as lost.
const MAX_UNREAD_BATCHES: usize = 1024;
/// As many as the ring holds, so that whatever was sent before a call is read by it.
const RECORDS_AT_ONCE: usize = 1 << 20;

impl Tracer {
    /// Must run before a thread's end is reported, since its handle is then reused.
    pub(super) fn drain_stream(&mut self) {
        let (mut session, mut records) = (0, Vec::new());
        for _ in 0..RECORDS_AT_ONCE {
            let Some(record) = self.kernel.next_streamed() else { break };
            let task = self.kernel.task(record.handle);
            let is_new = self.streaming.insert(record.handle);
            if is_new || task.session.get() != session || records.len() == BATCH_RECORDS {
                self.send_batch(session, std::mem::take(&mut records));
                session = task.session.get();
            }
            if is_new && let Some(session) = self.sessions.get(&session) {
                let (handle, started_ns) = (record.handle, task.started_ns.get());
                let _ = session.ledger.send(Entry::Streaming { handle, started_ns });
            }
            records.push(record);
        }
        self.send_batch(session, records);
    }

    fn send_batch(&self, session: SessionId, records: Vec<Streamed>) {
        let Some(session) = self.sessions.get(&session).filter(|_| !records.is_empty()) else {
            return;
        };
        let _ = session.ledger.send(if Arc::strong_count(&session.unread) > MAX_UNREAD_BATCHES {
            Entry::Losses(STREAM_RECORDS_DROPPED, records.len() as u64)
        } else {
            Entry::Stream(Batch { records, _unread: Arc::clone(&session.unread) })
        });
    }
}
