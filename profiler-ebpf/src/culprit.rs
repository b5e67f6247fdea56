//! Gives each task that holds a CPU an id, small enough for a key.

use ktau_common::id::CulpritId;
use ktau_common::key::culprit;
use ktau_common::message::{Culprit, LifecycleEvent};
use ktau_common::task::{Cpu, Holder};

use crate::config::config;
use crate::kernel::{KernelTask, Pid};
use crate::maps::{self, CULPRITS, Urgency};

/// Bounds the daemon's table of names.
const MAX_CULPRITS: u64 = 1 << 16;
/// A thread has room for 256 culprits in all its life. So in a history the later ones go by name and
/// cgroup, of which a machine has few however many processes it starts.
const CULPRITS_WITH_PIDS: u64 = 64;

/// Call it with the run-queue lock of `cpu`.
#[inline(always)]
pub fn id_of(task: KernelTask, cpu: &Cpu) -> u32 {
    let holder = Holder { pid: task.pid().into(), name: task.name() };
    if holder.pid == 0 {
        return culprit::IDLE;
    }
    let recent = &cpu.recent_holders[holder.pid as usize % cpu.recent_holders.len()];
    if !recent.holder.get().is(&holder) {
        recent.holder.set(holder);
        recent.id.set(look_up(task, &holder));
    }
    recent.id.get()
}

#[inline(never)]
fn look_up(task: KernelTask, holder: &Holder) -> u32 {
    let Some(control) = maps::control() else { return culprit::UNNAMED };
    if let Some(id) = known(holder) {
        return id;
    }
    let (mut holder, mut cgroup) = (*holder, 0);
    if config!(groups_culprits) != 0 && control.culprits.get() >= CULPRITS_WITH_PIDS {
        cgroup = task.cgroup_id();
        holder.pid = !cgroup;
        if let Some(id) = known(&holder) {
            return id;
        }
    }
    let number = control.culprits.take_number();
    let id = CulpritId::new(culprit::FIRST_TASK.wrapping_add(number as u32));
    let Some(id) = id.filter(|_| number < MAX_CULPRITS) else { return culprit::FOLDED };
    let mut pid = 0;
    if holder.pid == task.pid().into() {
        pid = Pid::of(task.leader().0.untyped()).seen_by_daemon(control);
    }
    let credentials = task.0.untyped().follow(config!(offsets.task_real_cred));
    let uid = credentials.field(config!(offsets.cred_uid));
    let culprit = Culprit { id, pid, uid, name: holder.name, cgroup };
    maps::notify(LifecycleEvent::NewCulprit { culprit }, Urgency::Normal);
    #[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take stack")]
    let _ = CULPRITS.insert(&holder, id.get(), 0);
    id.get()
}

#[inline(always)]
fn known(holder: &Holder) -> Option<u32> {
    // SAFETY: the pointer is to a map value, which outlives the program.
    CULPRITS.get_ptr(holder).map(|id| unsafe { *id })
}
