//! Hands the stream of stays and probe hits to the ledgers.

use std::collections::BTreeMap;

use ktau_common::accounting::Repair;
use ktau_common::message::Streamed;

use super::{SessionId, Tracer};
use crate::ledger::{Batch, Entry};

const BATCH_RECORDS: usize = 4096;
/// No fewer than the ring holds.
const RING_RECORDS: usize = 1 << 20;
const RECORDS_LOST: &str = Repair::ALL[Repair::StreamRecordLost as usize].1;

impl Tracer {
    /// Takes all that was sent before now. Must run before a thread's end is reported, since its
    /// handle is then reused.
    pub(super) fn drain_stream(&mut self) {
        let mut batches: BTreeMap<SessionId, Vec<Streamed>> = BTreeMap::new();
        // One user's threads may send as fast as this reads, and others' clients are waiting.
        let (began_ns, mut sent_since, mut taken) = (self.kernel.now_ns(), 0, 0);
        while sent_since < BATCH_RECORDS
            && taken < RING_RECORDS
            && let Some(record) = self.kernel.next_streamed()
        {
            taken += 1;
            sent_since += usize::from(record.time_ns > began_ns);
            let task = self.kernel.task(record.handle);
            let (session, started_ns) = (task.session.get(), task.started_ns.get());
            if !is_of_thread(&record, started_ns) || !self.sessions.contains_key(&session) {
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

/// Whether the record is of the thread that has its handle now, and started at `started_ns`, which
/// is 0 while it is being made. A thread that outlives its session can leave records behind, and
/// its handle may be another user's by the time that they are read.
fn is_of_thread(record: &Streamed, started_ns: u64) -> bool {
    (1..=record.time_ns).contains(&started_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_does_not_go_to_a_later_thread_with_its_handle() {
        let record = Streamed { handle: 1, key: Streamed::EXEC, time_ns: 100, values: [0; 3] };
        let starts = [99, 100, 101, 0];
        assert_eq!(starts.map(|ns| is_of_thread(&record, ns)), [true, true, false, false]);
    }
}
