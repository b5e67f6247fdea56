//! A server with something to find in it.

use ktau_core::model::profile::Profile;
use ktau_core::model::waits::{Reason, Step, WaitKind, Waker};

use crate::profile::{Fixture, KernelSpan};

const MS: u64 = 1_000_000;

/// Three threads. `handle` computes for 100 ms and waits `held_ms` for a lock, whose holder
/// `flush_log` syncs a file for nine tenths of that. `worker` only sleeps, for `idle_ms`.
pub fn locked_server(held_ms: u64, idle_ms: u64) -> Profile {
    let mut fixture = Fixture::new("run");
    let (held_ns, sync_ns) = (held_ms * MS, held_ms * MS / 10 * 9);
    let sync = Reason {
        stack: vec!["flush_log".into()],
        routine: "fdatasync".into(),
        kind: WaitKind::File,
        object: Some("/db/wal".into()),
        woken_by: Some(Waker { name: "disk vda".into(), is_interrupt: true, ..Waker::default() }),
        is_idle: false,
    };

    fixture.calls(&["handle"], 1, 100 * MS, &[KernelSpan::blocked_in("futex", held_ns)]);
    let lock = fixture.wait(&["handle"], "futex", held_ns);
    (lock.reason.kind, lock.reason.object) = (WaitKind::Lock, Some("queue_lock".into()));
    let function = Some("flush_log".into());
    lock.reason.woken_by =
        Some(Waker { name: "writer".into(), is_followed: true, function, ..Waker::default() });
    lock.chain = vec![Step { reason: sync.clone(), time_ns: sync_ns, queued_ns: 0 }];
    fixture.end_thread(0).name = "handler".into();

    let spans = [
        KernelSpan::syscall("fdatasync", 1, 10 * MS),
        KernelSpan::blocked_in("fdatasync", sync_ns),
    ];
    fixture.calls(&["flush_log"], 1, 15 * MS, &spans).wait(&[], "", sync_ns).reason = sync;
    fixture.end_thread(0).name = "writer".into();

    fixture.calls(&["worker"], 1, 0, &[KernelSpan::blocked_in("futex", idle_ms * MS)]);
    fixture.wait(&["worker"], "futex", idle_ms * MS).reason.is_idle = true;
    fixture.end_thread(0).name = "pool".into();
    fixture.finish()
}
