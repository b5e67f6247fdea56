//! Uprobes. The daemon pairs the hits, and charges to them the stays that it gets in between.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use ktau_common::message::Streamed;
use ktau_common::task::option;

use crate::arch::Registers;
use crate::kernel::{self, Typed};
use crate::thread::Thread;

#[uprobe]
pub fn probe_hit(context: ProbeContext) -> u32 {
    if let Some(thread) = Thread::current()
        && thread.has(option::STREAM)
    {
        let registers = Registers(Typed(context.as_ptr().cast()));
        // SAFETY: the argument is this program's context.
        let cookie = unsafe { bpf_get_attach_cookie(context.as_ptr()) };
        let values = [cookie, registers.stack_pointer(), registers.flags()];
        thread.stream(Streamed::PROBE, kernel::now_ns(), values);
    }
    0
}
