//! Takes the kernel stack of a thread that has slept long, which tells the kernel's own stalls
//! apart. The kernel names the functions, so no address leaves it and `kptr_restrict` does not
//! matter.

use aya_ebpf::helpers::generated::{bpf_get_task_stack, bpf_snprintf};
use ktau_common::stack::mix;
use ktau_common::wait::record::{SITE_PART_BYTES, SiteRecord};

use super::tables;
use crate::kernel::KernelTask;
use crate::maps::Urgency;
use crate::stack::buffer::{Buffer, with_buffer};
use crate::stack::ring;
use crate::thread::Thread;

/// The most arguments that `bpf_snprintf` takes.
const FRAMES_AT_ONCE: usize = 12;
const FRAMES: usize = 2 * FRAMES_AT_ONCE;

/// The helper wants its format in a read-only map.
static FORMAT: [u8; 49] = *b"%ps %ps %ps %ps %ps %ps %ps %ps %ps %ps %ps %ps \0";

/// For `task`, which is the thread and is asleep. 0 if its stack cannot be had.
#[inline(never)]
pub fn id(thread: Thread, task: KernelTask) -> u64 {
    with_buffer(|buffer| {
        buffer.stack.words.count = 0;
        let Some(frames) = buffer.stack.words.room::<FRAMES>() else { return 0 };
        let room = frames.as_mut_ptr();
        // SAFETY: the verifier checks that this is a task, and the helper fills just that room.
        if unsafe { bpf_get_task_stack(task.0.0 as _, room.cast(), 8 * FRAMES as u32, 0) } <= 0 {
            return 0;
        }
        let id = tables::id_for(thread, frames.iter().fold(0, |hash, &frame| mix(hash, frame)));
        tables::describe_once(id, || describe(buffer, thread, room, id));
        id
    })
    .unwrap_or(0)
}

#[inline(always)]
fn describe(buffer: &mut Buffer, thread: Thread, frames: *mut u64, id: u64) -> bool {
    let record = buffer.mapping.record_as::<SiteRecord>();
    (record.header, record.id) = (ring::header(SiteRecord::KIND, thread.0), id);
    let text = buffer.mapping.path.as_mut_ptr();
    for part in 0..FRAMES / FRAMES_AT_ONCE {
        // SAFETY: the path has room for both parts, and there are that many frames.
        unsafe {
            bpf_snprintf(
                text.add(part * SITE_PART_BYTES).cast(),
                SITE_PART_BYTES as u32,
                FORMAT.as_ptr().cast(),
                frames.add(part * FRAMES_AT_ONCE),
                8 * FRAMES_AT_ONCE as u32,
            )
        };
    }
    let bytes = size_of::<SiteRecord>() + FRAMES / FRAMES_AT_ONCE * SITE_PART_BYTES;
    ring::send_part(&buffer.mapping, bytes as u64, ring::wakeup_flags(Urgency::Normal))
}
