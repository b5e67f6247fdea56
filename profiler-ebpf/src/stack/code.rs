//! Tells the daemon which program a process runs and which code it maps, as that happens: a short
//! process is gone before `/proc` can be read.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel_str, bpf_probe_read_user};
use ktau_common::shared::opaque;
use ktau_common::stack::record::{
    AdoptionRecord, COMMAND_LINE_BYTES, CommandRecord, MappingRecord, ProcessRecord, StackFlags,
};
use ktau_common::stack::{Extent, StackId, ThreadStack, mix};
use ktau_common::task::{Task, TaskState};

use super::buffer::{Buffer, NAME_BYTES, PATH_BYTES, with_buffer};
use super::{interpreter, ring, tables};
use crate::config::config;
use crate::kernel::{self, KernelTask};
use crate::maps::{self, Urgency};
use crate::memory::{self, Address};
use crate::repeat::{Next, repeat};
use crate::wait_state::has_waits;

/// How far a stack is taken to reach. The kernel leaves this much room for the first thread's.
const MAIN_STACK_BYTES: u64 = 128 << 20;
/// This is glibc's default for the others. Coroutines' stacks often lie just below.
const THREAD_STACK_BYTES: u64 = 8 << 20;
const MAX_PATH_PARTS: u32 = 256;

/// `child` has just been made by `parent`, the current thread.
#[inline(always)]
pub fn new_task(child: &Task, task: KernelTask, parent: &Task) {
    let is_process = task.tid() == task.pid();
    if is_process {
        new_process(child, parent.ids.get().pid);
    }
    let Some(state) = begin(child, is_process) else { return };
    if is_process {
        interpreter::inherit(state.pid.get(), parent.ids.get().pid);
    }
    let registers = task.registers();
    state.instruction_pointer.set(registers.instruction_pointer());
    state.stack_pointer.set(registers.stack_pointer());
    state.own.set(below(registers.stack_pointer(), THREAD_STACK_BYTES));
    if registers.stack_pointer() == KernelTask::current().registers().stack_pointer()
        && let Some(parents) = tables::thread_stack(parent)
    {
        state.own.set(parents.own.get());
    }
}

/// The daemon reads the stack of a thread that is asleep, and may never enter the kernel again.
#[inline(always)]
pub fn adopted(thread: &Task, task: KernelTask) {
    let is_process = task.tid() == task.pid();
    // A launched command tells of itself at its exec.
    let is_running = thread.state.get() == TaskState::Counting;
    if is_process && is_running {
        new_process(thread, 0);
    }
    let Some(state) = begin(thread, is_process).filter(|_| is_running) else { return };
    if task.is_kernel_worker() {
        return;
    }
    let main = main_stack(task);
    // C libraries keep a thread's own variables just above its stack.
    let thread_pointer = task.0.field(config!(stack_offsets.task_thread_pointer));
    let other = below(thread_pointer, THREAD_STACK_BYTES);
    state.own.set(if main.contains(task.registers().stack_pointer()) { main } else { other });
    state.current.set(StackId::LOST);
    let Some(mut entry) = ring::STACK_RECORDS.reserve_untyped::<AdoptionRecord>(0) else { return };
    let (record, id) = (entry.as_mut_ptr(), StackId(mix(kernel::now_ns(), task.tid().into())));
    // SAFETY: the record is reserved, and each of its fields is written.
    unsafe {
        (*record).header = ring::header(AdoptionRecord::KIND, thread);
        (*record).tid = thread.ids.get().tid.into();
        (*record).thread_pointer = thread_pointer;
        ((*record).id, (*record).top) = (id, state.own.get().end());
        task.registers().save(&raw mut (*record).registers);
    }
    entry.submit(ring::wakeup_flags(Urgency::Urgent));
    state.current.set(id);
}

#[inline(always)]
fn new_process(thread: &Task, parent_pid: u32) {
    let header = ring::header(ProcessRecord::KIND, thread);
    ring::send(ProcessRecord { header, parent_pid: parent_pid.into() });
}

#[inline(always)]
fn begin(thread: &Task, is_process: bool) -> Option<&'static ThreadStack> {
    let state = tables::thread_stack(thread).filter(|_| tables::has_stacks(thread))?;
    // SAFETY: both are cells that hold integers.
    unsafe {
        memory::zero(state);
        if let Some(cache) = tables::cost_cache(thread) {
            memory::zero(cache);
        }
    }
    state.pid.set(thread.ids.get().pid);
    if is_process {
        forget_stacks(state, true);
    }
    Some(state)
}

/// The current thread runs a new program.
#[inline(never)]
pub fn executed(thread: &Task) {
    let task = KernelTask::current();
    let memory = task.memory();
    send_command(thread, memory);
    let Some(state) = tables::thread_stack(thread).filter(|_| tables::has_stacks(thread)) else {
        // Locks are named by the files that they lie in.
        if has_waits(thread) {
            send_program(thread, task);
        }
        return;
    };
    state.is_paused.set(0);
    state.own.set(main_stack(task));
    // SAFETY: it is an array of cells that hold integers.
    unsafe { memory::zero(&state.large_frames) };
    if state.current.get() == StackId::EMPTY {
        state.instruction_pointer.set(task.registers().instruction_pointer());
        state.stack_pointer.set(task.registers().stack_pointer());
    }
    if let Some(code) = tables::process_code(state.pid.get()) {
        let start = memory.field(config!(stack_offsets.mm_start_code));
        interpreter::forget(state, code);
        code.is_guess.set(1);
        code.go.set((start..memory.field(config!(stack_offsets.mm_end_code))).into());
        code.go_pid.set(state.pid.get());
    }
    code_changed(state, send_program(thread, task));
}

#[inline(always)]
fn send_program(thread: &Task, task: KernelTask) -> Option<bool> {
    let memory = task.memory();
    with_buffer(|buffer| {
        let record = &mut buffer.mapping.record;
        (record.start, record.bytes) = (memory.field(config!(stack_offsets.mm_start_code)), 0);
        record.entry_point = task.registers().instruction_pointer();
        record.vdso = memory.field(config!(stack_offsets.mm_vdso));
        let file = memory.follow(config!(stack_offsets.mm_exe_file));
        // The daemon must open the program before anybody deletes it.
        send_mapping(buffer, thread, file, maps::wakeup_flags(true))
    })
}

/// The current thread's `mmap` of a file's code has returned `start`.
#[inline(never)]
pub fn mapped(thread: &Task, start: u64) {
    let task = KernelTask::current();
    let registers = task.registers();
    if (tables::has_stacks(thread) || has_waits(thread))
        && let Some(file) = task.file(registers.fifth_argument() as u32)
    {
        let sent = with_buffer(|buffer| {
            let record = &mut buffer.mapping.record;
            (record.start, record.bytes) = (start, registers.second_argument(false));
            record.offset = registers.sixth_argument();
            send_mapping(buffer, thread, file, ring::wakeup_flags(Urgency::Urgent))
        });
        if let Some(state) = tables::thread_stack(thread).filter(|_| tables::has_stacks(thread)) {
            code_changed(state, sent);
        }
    }
}

#[inline(always)]
fn code_changed(state: &ThreadStack, sent: Option<bool>) {
    if sent != Some(true) {
        state.mappings_lost.set(StackFlags::MAPPINGS_LOST.bits());
    }
    forget_stacks(state, false);
}

#[inline(always)]
fn forget_stacks(state: &ThreadStack, is_new_process: bool) {
    if let Some(code) = tables::process_code(state.pid.get()) {
        code.salt.set(mix(code.salt.get(), kernel::now_ns()));
        if is_new_process && code.go_pid.get() == state.pid.get() {
            code.go_pid.set(0);
        }
        if is_new_process {
            interpreter::forget(state, code);
        }
    }
}

#[inline(always)]
fn main_stack(task: KernelTask) -> Extent {
    below(task.memory().field(config!(stack_offsets.mm_start_stack)), MAIN_STACK_BYTES)
}

#[inline(always)]
fn below(top: u64, bytes: u64) -> Extent {
    (top.saturating_sub(bytes)..top).into()
}

/// A record's size must be a constant, so there are three to choose from.
#[inline(always)]
fn send_command(thread: &Task, memory: Address) {
    let start: u64 = memory.field(config!(stack_offsets.mm_arg_start));
    let arguments = Extent::from(start..memory.field(config!(stack_offsets.mm_arg_end)));
    match arguments.bytes {
        ..=256 => send_arguments::<256>(thread, arguments),
        257..=2048 => send_arguments::<2048>(thread, arguments),
        _ => send_arguments::<COMMAND_LINE_BYTES>(thread, arguments),
    }
}

#[inline(always)]
fn send_arguments<const ROOM: usize>(thread: &Task, arguments: Extent) {
    #[repr(C)]
    struct Message<const ROOM: usize>(CommandRecord, [u8; ROOM]);
    let Some(mut entry) = ring::STACK_RECORDS.reserve_untyped::<Message<ROOM>>(0) else { return };
    let message = entry.as_mut_ptr();
    let header = ring::header(CommandRecord::KIND, thread);
    let bytes = opaque(arguments.bytes.min(ROOM as u64));
    // SAFETY: the message is reserved and has that much room, and the helper checks the source.
    unsafe {
        (*message).0 = CommandRecord { header, bytes: arguments.bytes };
        if bytes <= ROOM as u64 {
            bpf_probe_read_user((&raw mut (*message).1).cast(), bytes as u32, arguments.start as _);
        }
    }
    entry.submit(ring::wakeup_flags(Urgency::Normal));
}

/// Completes the record in the buffer with the file's inode and path.
#[inline(never)]
fn send_mapping(buffer: &mut Buffer, thread: &Task, file: Address, flags: u64) -> bool {
    let record = &mut buffer.mapping.record;
    record.header = ring::header(MappingRecord::KIND, thread);
    record.inode = file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_ino));
    write_path(buffer, KernelTask::current().0.untyped(), file);
    ring::send_part(&buffer.mapping, size_of::<MappingRecord>() as u64 + buffer.path.bytes, flags)
}

/// Puts the file's path, as `task` sees it, behind the record in the buffer.
#[inline(always)]
pub fn write_path(buffer: &mut Buffer, task: Address, file: Address) {
    let paths = task.follow(config!(stack_offsets.task_fs));
    let walk = &mut buffer.path;
    walk.mount = file.follow(config!(stack_offsets.file_mount));
    walk.dentry = file.follow(config!(stack_offsets.file_dentry));
    walk.root_mount = paths.follow(config!(stack_offsets.fs_root_mount));
    walk.root_dentry = paths.follow(config!(stack_offsets.fs_root_dentry));
    walk.bytes = 0;
    repeat!(MAX_PATH_PARTS, buffer: &mut Buffer, climb);
}

/// Goes one step towards the process's root directory.
#[inline(always)]
fn climb(_: u32, buffer: &mut Buffer) -> Next {
    let walk = &mut buffer.path;
    let (mount, dentry) = (walk.mount, walk.dentry);
    if (mount.0, dentry.0) == (walk.root_mount.0, walk.root_dentry.0) {
        return Next::Break;
    }
    if dentry.0 == mount.follow(config!(stack_offsets.vfsmount_root)).0 {
        let embedded_at = u64::from(config!(stack_offsets.mount_vfsmount));
        let outer = Address(mount.0.wrapping_sub(embedded_at));
        let parent = outer.follow(config!(stack_offsets.mount_parent));
        walk.dentry = outer.follow(config!(stack_offsets.mount_mountpoint));
        walk.mount = Address(parent.0.wrapping_add(embedded_at));
        return if parent.0 == outer.0 { Next::Break } else { Next::Continue };
    }
    let used = opaque(walk.bytes as usize);
    if used >= PATH_BYTES {
        return Next::Break;
    }
    let name = dentry.follow(config!(stack_offsets.dentry_name));
    let room = &raw mut buffer.mapping.path[used];
    // SAFETY: the path has room for one more name, and the helper checks the source.
    let copied = unsafe { bpf_probe_read_kernel_str(room.cast(), NAME_BYTES as u32, name.0 as _) };
    walk.bytes += copied.max(0) as u64;
    walk.dentry = dentry.follow(config!(stack_offsets.dentry_parent));
    if walk.dentry.0 == dentry.0 { Next::Break } else { Next::Continue }
}
