//! Hands the stream of stays and probe hits to the ledgers.

use std::collections::BTreeMap;

use ktau_common::accounting::Repair;
use ktau_common::message::Streamed;

use super::{SessionId, Tracer};
use crate::ledger::{Batch, Entry};

const BATCH_RECORDS: usize = 4096;
/// As many as the ring holds, so that whatever was sent before a call is read by it.
const RECORDS_AT_ONCE: usize = 1 << 20;
const RECORDS_LOST: &str = Repair::ALL[Repair::StreamRecordLost as usize].1;

impl Tracer {
    /// Must run before a thread's end is reported, since its handle is then reused.
    pub(super) fn drain_stream(&mut self) {
        let mut batches: BTreeMap<SessionId, Vec<Streamed>> = BTreeMap::new();
        for _ in 0..RECORDS_AT_ONCE {
            let Some(record) = self.kernel.next_streamed() else { break };
            let task = self.kernel.task(record.handle);
            let (session, started_ns) = (task.session.get(), task.started_ns.get());
            // A thread that outlives its session can leave records behind, and its handle may be
            // another user's by now.
            if !(1..=record.time_ns).contains(&started_ns) {
                continue;
            }
            let is_new = self.streaming.insert(record.handle);
            let records = batches.entry(session).or_default();
            if is_new || records.len() == BATCH_RECORDS {
                self.send_batch(session, std::mem::take(records));
            }
            if is_new && let Some(session) = self.sessions.get(&session) {
                let _ = session.ledger.send(Entry::Streaming { handle: record.handle, started_ns });
            }
            records.push(record);
        }
        batches.into_iter().for_each(|(session, records)| self.send_batch(session, records));
    }

    fn send_batch(&self, session: SessionId, records: Vec<Streamed>) {
        let Some(session) = self.sessions.get(&session).filter(|_| !records.is_empty()) else {
            return;
        };
        let allowance = &session.settings.allowances.stream;
        if allowance.is_spent() {
            return session.tell(Entry::Losses(RECORDS_LOST, records.len() as u64));
        }
        let _charge =
            allowance.charge(size_of::<Entry>() + records.capacity() * size_of::<Streamed>());
        let _ = session.ledger.send(Entry::Stream(Batch { records, _charge }));
    }
}
