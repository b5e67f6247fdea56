//! Snapshots and measuring.

use std::ffi::{CString, c_char, c_int, c_void};

use ktau_core::Group;

use crate::api::cost::{self, Cost};
use crate::api::options;
use crate::api::snapshot::{self, Call, Snapshot};
use crate::process::standard_error;
use crate::{runtime, sys};

/// `KTAU_NOT_MEASURED`. It is larger than any limit that a test could set.
const NOT_MEASURED: u64 = u64::MAX;

/// `struct ktau_cost`.
#[repr(C)]
pub struct CCost {
    wall_ns: u64,
    user_ns: u64,
    groups: [[u64; 3]; Group::ALL.len()],
}

/// `struct ktau_call`.
#[repr(C)]
pub struct CCall {
    name: *const c_char,
    file: *const c_char,
    labels: *const c_char,
    line: u32,
    depth: u32,
    order: u32,
    threads: u32,
    kind: u32,
    is_open: u16,
    is_throttled: u16,
    calls: u64,
    errors: u64,
    shortest_ns: u64,
    longest_ns: u64,
    longest_gap_ns: u64,
    total: CCost,
    own: CCost,
}

/// `struct ktau_snapshot`, and then what its pointers lead to.
#[repr(C)]
pub struct CSnapshot {
    calls: *const CCall,
    count: usize,
    missing_threads: u64,
    text: *const c_char,
    kept: (Vec<CCall>, Vec<CString>),
}

// `ktau.h` asserts the same sizes.
const _: () = assert!(size_of::<CCost>() == 256 && size_of::<CCall>() == 600);

impl From<Cost> for CCost {
    fn from(cost: Cost) -> Self {
        let figures = |group| match cost.group(group) {
            Some(amount) => [amount.calls, amount.time_ns, amount.exclusive_ns],
            None => [NOT_MEASURED; 3],
        };
        let user_ns = cost.user_ns().unwrap_or(NOT_MEASURED);
        Self { wall_ns: cost.wall_ns(), user_ns, groups: Group::ALL.map(figures) }
    }
}

fn keep(texts: &mut Vec<CString>, text: &str) -> *const c_char {
    let text = CString::new(text.replace('\0', "\\x00")).unwrap_or_default();
    texts.push(text);
    texts.last().map_or(std::ptr::null(), |text| text.as_ptr())
}

fn describe(depth: usize, call: Call, texts: &mut Vec<CString>) -> CCall {
    let (shortest_ns, longest_ns) = call.range_ns().unwrap_or((NOT_MEASURED, NOT_MEASURED));
    CCall {
        name: keep(texts, call.name()),
        file: keep(texts, call.file()),
        labels: keep(texts, &call.labels().join(",")),
        line: call.line(),
        depth: depth as u32,
        order: call.order() as u32,
        threads: call.threads(),
        kind: options::flags_of(call.kind()),
        is_open: call.is_open().into(),
        is_throttled: call.is_throttled().into(),
        calls: call.calls(),
        errors: call.errors(),
        shortest_ns,
        longest_ns,
        longest_gap_ns: call.longest_gap_ns(),
        total: call.total().into(),
        own: call.own().into(),
    }
}

/// Runs `work` on a snapshot, and drops that, as ktau's own work.
fn with_snapshot<T>(all_threads: c_int, work: impl FnOnce(Snapshot) -> T) -> T {
    let take = if all_threads != 0 { snapshot::snapshot_all } else { snapshot::snapshot };
    let snapshot = sys::keeping_errno(take);
    runtime::quietly(|| work(snapshot))
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_snapshot_take(all_threads: c_int) -> Box<CSnapshot> {
    with_snapshot(all_threads, |snapshot| {
        let mut texts = Vec::new();
        let calls: Vec<_> =
            snapshot.walk().map(|(depth, call)| describe(depth, call, &mut texts)).collect();
        Box::new(CSnapshot {
            calls: calls.as_ptr(),
            count: calls.len(),
            missing_threads: snapshot.missing_threads(),
            text: keep(&mut texts, &snapshot.to_string()),
            kept: (calls, texts),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_snapshot_free(snapshot: Option<Box<CSnapshot>>) {
    runtime::quietly(|| drop(snapshot));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_print(all_threads: c_int) {
    with_snapshot(all_threads, |snapshot| standard_error::print(snapshot.to_string().as_bytes()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ktau_measure(
    work: Option<unsafe extern "C-unwind" fn(*mut c_void)>,
    argument: *mut c_void,
) -> CCost {
    // SAFETY: the caller vouches that the function takes this argument.
    let (_, cost) = cost::measure(|| work.map(|work| unsafe { work(argument) }));
    runtime::quietly(|| cost.into())
}
