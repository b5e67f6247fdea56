//! The maps with which the programs record waits, and what they must know of the kernel for that.
//! See [`ktau_common::wait`].

use anyhow::{Context, Result};
use aya::{Ebpf, EbpfLoader};
use ktau_common::config::{Config, SYSCALLS, WaitConfig};
use ktau_common::id::Handle;
use ktau_common::shared::Shared;
use ktau_common::task::MAX_TASKS;
use ktau_common::wait::sums::{Sum, SumCache};
use ktau_common::wait::{CACHED_THREADS, SENT_IDS, Subject, ThreadWait};
use ktau_core::engine::{CURRENT_NODE_AT, ROOT};

use super::btf::Layouts;
use super::per_cpu::PerCpuVariables;
use super::raw::{Mapped, map_array};
use crate::arch::{Arch, Native};

pub(super) const NO_WAKERS: &str = "waits have no wakers, since an interrupt cannot be told from the \
    task that it lands on: the kernel needs CONFIG_FAIR_GROUP_SCHED, and per-CPU variables in its BTF or, \
    with CAP_SYSLOG, in /proc/kallsyms";

/// For a run without stacks, which have a larger one.
const RING_BYTES: u32 = 4 << 20;

/// The tables that the daemon shares with the programs.
pub struct WaitTables {
    threads: Mapped<ThreadWait>,
    sums: Mapped<SumCache>,
    sent_ids: Mapped<Shared<u64>>,
}

// SAFETY: the tables hold only cells, which other CPUs change at any time as it is.
unsafe impl Send for WaitTables {}
// SAFETY: as above.
unsafe impl Sync for WaitTables {}

impl WaitTables {
    /// For programs that were loaded after [`enlarge_maps`].
    pub(super) fn map(programs: &Ebpf) -> Result<Self> {
        // SAFETY: the eBPF side declares these arrays with the same types, which are cells that it
        // gives valid values only, and they were given these lengths.
        unsafe {
            Ok(Self {
                threads: map_array(programs, "WAIT_THREADS", MAX_TASKS)?,
                sums: map_array(programs, "WAIT_SUMS", CACHED_THREADS)?,
                sent_ids: map_array(programs, "WAIT_IDS", SENT_IDS)?,
            })
        }
    }

    pub fn thread(&self, handle: Handle) -> &ThreadWait {
        &self.threads[(handle.get() % MAX_TASKS) as usize]
    }

    pub fn sums(&self, handle: Handle) -> Vec<Sum> {
        self.sums.get(handle.get() as usize).iter().flat_map(|cache| cache.sums()).collect()
    }

    /// Has the programs describe each file, waker and kernel stack anew.
    pub fn forget_ids(&self) {
        self.sent_ids.iter().for_each(|id| id.set(0));
    }
}

pub(super) fn enlarge_maps(loader: &mut EbpfLoader, cpus: usize) {
    loader
        .map_max_entries("STACK_RECORDS", RING_BYTES)
        .map_max_entries("STACK_BUFFERS", cpus as u32 * ktau_common::stack::BUFFERS_PER_CPU)
        .map_max_entries("WAIT_THREADS", MAX_TASKS)
        .map_max_entries("WAIT_SUMS", CACHED_THREADS);
}

pub(super) fn describe(layouts: &Layouts, is_on: bool) -> Result<WaitConfig> {
    let needed = |path: &str| {
        let bits = layouts.bit_offset(path);
        bits.map(|bits| bits / 8).with_context(|| format!("the kernel has no field {path}"))
    };
    let optional = |path: &str| needed(path).unwrap_or(0);
    let of_sock = |field: &str| needed(&format!("sock.__sk_common.{field}"));
    let (preempt_count_at, hardirq_mask) = preempt_count(layouts).unwrap_or_default();
    let mut config = WaitConfig {
        is_on: is_on.into(),
        preempt_count_at,
        hardirq_mask,
        arena_current: CURRENT_NODE_AT,
        arena_root: ROOT,
        dentry_hash: needed("dentry.d_name.hash_len")?,
        sock_state: of_sock("skc_state")?,
        sock_max_backlog: needed("sock.sk_max_ack_backlog")?,
        sock_peer_port: of_sock("skc_dport")?,
        sock_port: of_sock("skc_num")?,
        sock_peer_address: of_sock("skc_daddr")?,
        sock_address: of_sock("skc_rcv_saddr")?,
        eventpoll_ready: needed("eventpoll.rdllist")?,
        epitem_ready_link: needed("epitem.rdllink")?,
        epitem_file: needed("epitem.ffd.file")?,
        mm_mmap_lock: needed("mm_struct.mmap_lock")?,
        vma_file: needed("vm_area_struct.vm_file")?,
        sock_peer_address6: of_sock("skc_v6_daddr").unwrap_or(0),
        sock_address6: of_sock("skc_v6_rcv_saddr").unwrap_or(0),
        unix_address: optional("unix_sock.addr"),
        unix_peer: optional("unix_sock.peer"),
        unix_address_length: optional("unix_address.len"),
        unix_address_name: optional("unix_address.name"),
        request_disk: optional("request.rq_disk"),
        request_queue: optional("request.q"),
        queue_disk: optional("request_queue.disk"),
        disk_name: optional("gendisk.disk_name"),
        ..Config::ZERO.waits
    };
    for (table, compat) in config.subjects.chunks_mut(SYSCALLS).zip([false, true]) {
        for (subject, number) in table.iter_mut().zip(0..) {
            *subject = Native::syscall_name(number, compat).map_or(Subject::Nothing, subject_of);
        }
    }
    Ok(config)
}

/// Where it lies, and which of its bits count interrupt handlers.
fn preempt_count(layouts: &Layouts) -> Option<(u64, u32)> {
    let variables = PerCpuVariables::read(layouts);
    let offset = |name| variables.offset(name);
    // Kernels that count nested disabling of interrupts have given that the older bits.
    let mask = match offset("local_interrupt_disable_state") {
        Some(_) => 0x0f00_0000,
        None => 0x000f_0000,
    };
    if let Some(field) = Native::PREEMPT_COUNT_FIELD {
        return Some((u64::from(layouts.bit_offset(field)? / 8), mask));
    }
    // From Linux 6.2 to 6.14 it lay in a structure.
    let count = offset("__preempt_count").or_else(|| {
        Some(offset("pcpu_hot")? + u64::from(layouts.bit_offset("pcpu_hot.preempt_count")? / 8))
    })?;
    Some((count.wrapping_sub(offset("runqueues")?), mask))
}

pub fn subject_of(syscall: &str) -> Subject {
    match syscall {
        "futex" | "futex_time64" => Subject::Futex,
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Subject::Epoll,
        "poll" | "ppoll" | "ppoll_time64" => Subject::Poll,
        "select" | "_newselect" | "pselect6" | "pselect6_time64" => Subject::Select,
        "read" | "readv" | "pread64" | "preadv" | "preadv2" | "recvfrom" | "recvmsg" => {
            Subject::Read
        }
        "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendto" | "sendmsg" => {
            Subject::Write
        }
        "fsync" | "fdatasync" | "sync_file_range" => Subject::Sync,
        "sendfile" | "sendfile64" => Subject::SendFile,
        "splice" | "copy_file_range" => Subject::Splice,
        "accept" | "accept4" | "connect" | "recvmmsg" | "recvmmsg_time64" | "sendmmsg"
        | "shutdown" | "flock" | "fcntl" | "fcntl64" | "ioctl" | "fallocate" | "ftruncate"
        | "ftruncate64" | "syncfs" | "getdents" | "getdents64" | "readahead" | "fadvise64"
        | "fstat" | "lseek" | "tee" | "vmsplice" | "io_uring_enter" => Subject::Descriptor,
        _ => Subject::Nothing,
    }
}
