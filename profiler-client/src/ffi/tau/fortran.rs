//! TAU's calls for Fortran, as gfortran, ifx, flang and nvfortran spell them: in lower case with an
//! underscore, every argument by reference, and the length of each text after all the others.

use std::ffi::c_int;

use ktau_core::engine::Stop;

use super::events::{ktau_tau_context_event, ktau_tau_report_events};
use super::groups;
use super::identity::ktau_tau_set_node;
use super::memory::{FOOTPRINT, HEADROOM, HEAP, ktau_tau_enable_memory, ktau_tau_sample_memory};
use super::notes::unmeasured;
use super::timers::{Timer, start_dynamic, timer};
use crate::ffi::control::{ktau_dump, ktau_reset, ktau_set_enabled};
use crate::ffi::regions::{
    ktau_region_sample, ktau_region_start, ktau_region_stop, ktau_stop_innermost,
};
use crate::process::control_page;
use crate::runtime::{self, if_awake};
use crate::sys::Joined;

/// The program's `integer handle(2)`, which starts as zeros and is aligned for an integer alone.
#[repr(C, packed(4))]
pub struct Handle(Timer);

/// The program vouches for the length that comes with it. Newer compilers pass 64 bits for that,
/// of which the lower half is enough.
#[repr(transparent)]
pub struct Text(*const u8);

impl Text {
    /// Without its padding, and without the `&` and the indent of a continued line.
    fn read(&self, len: c_int) -> Joined {
        let len = if self.0.is_null() { 0 } else { len.max(0) as usize };
        // SAFETY: see the type.
        let text = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, len) } };
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii();
        let mut joined = Joined::new(&[]);
        for part in text.split(|&byte| byte == b'&') {
            joined.push(part.trim_ascii_start());
        }
        joined
    }
}

/// A name may begin with its group, as in `IO>write`.
fn named_timer(text: &[u8], iteration: Option<u64>) -> Timer {
    let mut parts = text.splitn(2, |&byte| byte == b'>');
    match (parts.next(), parts.next()) {
        (Some(group @ [_, ..]), Some(name @ [_, ..])) if !group.contains(&b'<') => {
            timer(name.trim_ascii(), b"", iteration, groups::named(group.trim_ascii()))
        }
        _ => timer(text, b"", iteration, groups::USER),
    }
}

fn keep(handle: &mut Handle, make: impl FnOnce() -> Timer) {
    if { handle.0 }.is_none() {
        handle.0 = make();
    }
}

/// A dormant program must not keep a name for every iteration.
fn dynamic_timer(name: &Text, len: c_int, iteration: Option<c_int>) -> Timer {
    match control_page::is_dormant() {
        true => timer(b"(dynamic timer)", b"", None, groups::USER),
        false => named_timer(name.read(len).bytes(), iteration.and_then(|it| it.try_into().ok())),
    }
}

fn if_not_dormant(work: impl FnOnce()) {
    if !control_page::is_dormant() {
        work();
    }
}

fn stop_named(name: &[u8]) {
    match timer(name, b"", None, groups::USER) {
        Some(timer) if timer.0.file.is_empty() => {
            runtime::with_recorder(|it| it.leave(Some(timer.0.key), || Stop::Name(name)));
        }
        timer => ktau_region_stop(timer),
    }
}

/// Defines each of the names with the same arguments and body.
macro_rules! calls {
    ($($($name:ident)|+: $arguments:tt $body:block)*) => {
        $(calls!(@each [$($name)+] $arguments $body);)*
    };
    (@each [$($name:ident)+] $arguments:tt $body:block) => {
        $(#[unsafe(no_mangle)] pub extern "C" fn $name $arguments $body)+
    };
}

calls! {
    tau_profile_timer_ | tau_phase_create_static_: (handle: &mut Handle, name: Text, len: c_int) {
        keep(handle, || named_timer(name.read(len).bytes(), None));
    }
    tau_profile_timer_group_: (handle: &mut Handle, name: Text, group: &u32, len: c_int) {
        keep(handle, || timer(name.read(len).bytes(), b"", None, (*group).into()));
    }
    tau_profile_timer_dynamic_
    | tau_phase_create_dynamic_: (handle: &mut Handle, name: Text, len: c_int) {
        handle.0 = dynamic_timer(&name, len, None);
    }
    tau_profile_dynamic_iter_
    | tau_phase_dynamic_iter_: (iteration: &c_int, handle: &mut Handle, name: Text, len: c_int) {
        handle.0 = dynamic_timer(&name, len, Some(*iteration));
    }
    tau_profile_start_ | tau_phase_start_: (handle: &Handle) { ktau_region_start(handle.0) }
    tau_profile_stop_ | tau_phase_stop_: (handle: &Handle) { ktau_region_stop(handle.0) }
    tau_start_ | tau_pure_start_ | tau_static_timer_start_
    | tau_static_phase_start_: (name: Text, len: c_int) {
        if_not_dormant(|| ktau_region_start(timer(name.read(len).bytes(), b"", None, groups::USER)));
    }
    tau_stop_ | tau_pure_stop_ | tau_static_timer_stop_
    | tau_static_phase_stop_: (name: Text, len: c_int) {
        if_not_dormant(|| stop_named(name.read(len).bytes()));
    }
    tau_dynamic_timer_start_ | tau_dynamic_phase_start_: (_: *const c_int, name: Text, len: c_int) {
        start_dynamic(name.read(len).bytes());
    }
    tau_dynamic_timer_stop_ | tau_dynamic_phase_stop_: () { ktau_stop_innermost() }
    tau_profile_param_1l_: (name: Text, value: &c_int, len: c_int) {
        if_awake(|recorder| recorder.parameter(name.read(len).bytes(), (*value).into()));
    }

    tau_register_event_ | tau_register_context_event_: (handle: &mut Handle, name: Text, len: c_int) {
        keep(handle, || timer(name.read(len).bytes(), b"", None, groups::DEFAULT));
    }
    tau_event_: (handle: &Handle, value: &f64) { ktau_region_sample(handle.0, *value, 0) }
    tau_context_event_: (handle: &Handle, value: &f64) { ktau_tau_context_event(handle.0, *value) }
    tau_report_statistics_: () { ktau_tau_report_events(0) }
    tau_report_thread_statistics_: () { ktau_tau_report_events(1) }
    tau_metadata_: (key: Text, value: Text, key_len: c_int, value_len: c_int) {
        if_awake(|it| it.metadata(key.read(key_len).bytes(), value.read(value_len).bytes()));
    }
    tau_trace_sendmsg_: (_: *const c_int, _: *const c_int, bytes: &c_int) {
        if_awake(|recorder| recorder.event(b"Message size sent to all nodes", (*bytes).into()));
    }
    tau_trace_recvmsg_: (_: *const c_int, _: *const c_int, bytes: &c_int) {
        if_awake(|it| it.event(b"Message size received from all nodes", (*bytes).into()));
    }

    tau_profile_init_ | tau_register_thread_ | tau_profile_set_context_ | tau_dealloc_: () {}
    tau_profile_set_node_: (node: &c_int) { ktau_tau_set_node(*node) }
    tau_profile_exit_ | tau_db_dump_ | tau_db_dump_incr_ | tau_db_dump_prefix_
    | tau_online_dump_: () {
        ktau_dump();
    }
    tau_db_purge_: () { ktau_reset() }
    tau_enable_instrumentation_: () { ktau_set_enabled(1) }
    tau_disable_instrumentation_: () { ktau_set_enabled(0) }
    tau_enable_group_: (group: &u32) { groups::set_enabled((*group).into(), true) }
    tau_disable_group_: (group: &u32) { groups::set_enabled((*group).into(), false) }
    tau_enable_all_groups_: () { groups::set_enabled(groups::DEFAULT, true) }
    tau_disable_all_groups_: () { groups::set_enabled(groups::DEFAULT, false) }
    tau_enable_group_name_: (name: Text, len: c_int) {
        groups::set_enabled(groups::named(name.read(len).bytes()), true);
    }
    tau_disable_group_name_: (name: Text, len: c_int) {
        groups::set_enabled(groups::named(name.read(len).bytes()), false);
    }

    tau_alloc_: (_: *const u8, line: &u32, bytes: &u32, place: Text, len: c_int) {
        if_awake(|it| it.count_allocation((*bytes).into(), Some((place.read(len).bytes(), *line))));
    }
    tau_track_memory_here_: () { ktau_tau_sample_memory(HEAP) }
    tau_track_memory_headroom_here_: () { ktau_tau_sample_memory(HEADROOM) }
    tau_track_memory_footprint_here_: () { ktau_tau_sample_memory(FOOTPRINT) }
    tau_enable_tracking_memory_: () { ktau_tau_enable_memory(HEAP, 1) }
    tau_disable_tracking_memory_: () { ktau_tau_enable_memory(HEAP, 0) }
    tau_enable_tracking_memory_headroom_: () { ktau_tau_enable_memory(HEADROOM, 1) }
    tau_disable_tracking_memory_headroom_: () { ktau_tau_enable_memory(HEADROOM, 0) }

    tau_track_memory_ | tau_track_memory_headroom_ | tau_track_memory_footprint_
    | tau_set_interrupt_interval_: () {
        unmeasured(b"tracking memory by a timer", b"use the _HERE form, or the peak in `--by rank`");
    }
    tau_memdbg_protect_above_ | tau_memdbg_protect_below_ | tau_memdbg_protect_free_: () {
        unmeasured(b"TAU_MEMDBG_PROTECT", b"ktau is no memory debugger");
    }
    tau_track_power_ | tau_track_power_here_ | tau_track_load_ | tau_track_load_here_
    | tau_track_mpi_t_: () {
        unmeasured(b"tracking power, load or MPI_T", b"ktau does not measure these");
    }
    tau_enable_tracking_power_ | tau_disable_tracking_power_ | tau_enable_tracking_load_
    | tau_disable_tracking_load_ | tau_enable_tracking_mpi_t_ | tau_disable_tracking_mpi_t_: () {}
    tau_profile_snapshot_ | tau_profile_snapshot_1l_: () {
        unmeasured(b"TAU_PROFILE_SNAPSHOT", b"use --trace, and `ktau replay` for any interval");
    }
}
