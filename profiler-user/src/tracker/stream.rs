//! Hands the stream of kernel spans and probe hits to the aggregators.

use std::collections::BTreeMap;

use ktau_common::id::SessionId;
use ktau_common::message::StreamRecord;
use ktau_core::model::losses::Loss;

use super::kernel::Kernel;
use super::state::Tracker;
use crate::model::{Batch, Entry};

const BATCH_RECORDS: usize = 4096;
/// No fewer than the ring holds.
const RING_RECORDS: usize = 1 << 20;

impl<K: Kernel> Tracker<K> {
    /// Takes all that was sent before now. Must run before a thread's end is reported, since its
    /// handle is then reused.
    pub(super) fn drain_stream(&mut self) {
        let mut batches: BTreeMap<SessionId, Vec<StreamRecord>> = BTreeMap::new();
        // One user's threads may send as fast as this reads, and others' clients are waiting.
        let (began_ns, mut sent_since, mut taken) = (self.kernel.now_ns(), 0, 0);
        while sent_since < BATCH_RECORDS
            && taken < RING_RECORDS
            && let Some(record) = self.kernel.next_stream_record()
        {
            taken += 1;
            sent_since += usize::from(record.time_ns > began_ns);
            let task = self.kernel.task(record.task);
            let (Some(session), started_ns) = (task.session.get(), task.started_ns.get()) else {
                continue;
            };
            if !is_of_thread(&record, started_ns) || !self.sessions.contains_key(&session) {
                continue;
            }
            let is_new = self.streaming.insert(record.task);
            let records = batches.entry(session).or_default();
            if is_new || records.len() == BATCH_RECORDS {
                self.send_batch(session, std::mem::take(records));
            }
            if is_new && let Some(session) = self.sessions.get(&session) {
                let _ =
                    session.aggregator.send(Entry::Streaming { handle: record.task, started_ns });
            }
            records.push(record);
        }
        for (session, records) in batches {
            self.send_batch(session, records);
        }
    }

    fn send_batch(&self, session: SessionId, records: Vec<StreamRecord>) {
        let Some(session) = self.sessions.get(&session).filter(|_| !records.is_empty()) else {
            return;
        };
        let quota = &session.settings.quotas.stream;
        if quota.is_spent() {
            return session.tell(Entry::Losses(Loss::StreamRecordsLost, records.len() as u64));
        }
        let _charge =
            quota.charge(size_of::<Entry>() + records.capacity() * size_of::<StreamRecord>());
        let _ = session.aggregator.send(Entry::Stream(Batch { records, _charge }));
    }
}

/// Whether the record is of the thread that has its handle now, and started at `started_ns`, which
/// is 0 while it is being made. A thread that outlives its session can leave records behind, and
/// its handle may be another user's by the time that they are read.
fn is_of_thread(record: &StreamRecord, started_ns: u64) -> bool {
    (1..=record.time_ns).contains(&started_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_does_not_go_to_a_later_thread_with_its_handle() {
        let task = ktau_common::id::Handle::new(1).unwrap();
        let event = ktau_common::message::StreamEvent::Exec;
        let record = StreamRecord { task, time_ns: 100, event };
        let starts = [99, 100, 101, 0];
        assert_eq!(starts.map(|ns| is_of_thread(&record, ns)), [true, true, false, false]);
    }
}
