//! Makes a thread's tables out of what the recorder has added up.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::io::{Failure, Transfer, merged_failures, merged_transfers};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Run, Thread};
use ktau_core::model::waits::{
    CallWaits, FOLDED_OBJECT, LONGEST_SINGLES, Single, Wait, Waits, fit_to, fold, main_chain,
    merged,
};

use super::reasons::{Reasons, routine_name};
use crate::aggregate::names::Names;
use crate::model::catalog::SharedCatalog;
use crate::model::waits::{RawSingle, RawWaits};

const ROWS_OF_A_CALL: usize = 8;

/// What all threads of a session share.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub run: &'a Run,
    /// The start of the run on the kernel's clock.
    pub started_ns: u64,
    pub catalog: Option<&'a SharedCatalog>,
    pub has_io: bool,
}

impl Setting<'_> {
    pub fn unix_ns(&self, kernel_ns: u64) -> u64 {
        self.run.started_unix_ns + kernel_ns.saturating_sub(self.started_ns)
    }
}

/// `raw` is `None` if the recorder is stuck. The waits then have only their routines.
pub fn add_to(thread: &mut Thread, raw: Option<RawWaits>, names: &mut Names, setting: Setting) {
    let has_syscalls = raw.is_some() && setting.run.measured.contains(Group::Syscall);
    let mut raw = raw.unwrap_or_default();
    if setting.run.measured.contains(Group::Sched) {
        thread.waits = Some(waits(thread, &mut raw, names, setting));
    }
    let failures = raw.errors.into_iter().map(|((routine, errno), calls)| Failure {
        routine: routine_name(routine),
        errno: errno_name(errno),
        calls,
    });
    thread.errors = has_syscalls.then(|| merged_failures(failures));
    let transfers = raw.io.into_iter().map(|((routine, object), [calls, bytes, time_ns])| {
        let object = object.map_or_else(|| FOLDED_OBJECT.to_owned(), |it| it.name.clone());
        Transfer { object, routine: routine_name(routine), calls, bytes, time_ns }
    });
    thread.io = (has_syscalls && setting.has_io).then(|| merged_transfers(transfers));
    let losses = [
        (Loss::WaitEventsLost, raw.lost),
        (Loss::WaitsFolded, raw.waits_folded),
        (Loss::IoFolded, raw.io_folded),
    ];
    thread.losses.extend(losses.into_iter().filter(|&(_, count)| count > 0));
    thread.fold_waits();
}

fn waits(thread: &Thread, raw: &mut RawWaits, names: &mut Names, setting: Setting) -> Waits {
    let perf_map = raw.perf_map.take().map(|map| (thread.pid, map));
    let mut reasons = Reasons::new(names, setting.catalog, perf_map);
    let mut rows = merged(raw.rows.iter().map(|(reason, row)| {
        let chains = Vec::from_iter(row.chains.iter().map(|chain| reasons.chain(chain)));
        let chain = main_chain(chains.iter().map(Vec::as_slice));
        let (calls, time_ns, max_ns) = (row.calls, row.time_ns, row.max_ns);
        Wait { reason: reasons.reason(reason), calls, time_ns, max_ns, chain }
    }));
    let longest = longest(&mut raw.longest, &mut reasons, setting);
    let longest_syscalls = self::longest(&mut raw.longest_syscalls, &mut reasons, setting);

    // A call's clock differs from the kernel's by microseconds, so a wait goes by its middle.
    let middle = |single: &RawSingle| setting.unix_ns(single.end_ns - single.time_ns / 2);
    raw.kept.sort_unstable_by_key(middle);
    let calls = Vec::from_iter(thread.tree.functions.iter().flat_map(|it| &it.slowest));
    let of_calls = calls.iter().map(|call| {
        let (started_unix_ns, wall_ns) = (call.started_unix_ns, call.cost.wall_ns());
        let before = |unix_ns| raw.kept.partition_point(|single| middle(single) < unix_ns);
        let within = before(started_unix_ns)..before(started_unix_ns.saturating_add(wall_ns));
        let rows = merged(raw.kept[within].iter().map(|single| named(single, &mut reasons)));
        CallWaits { started_unix_ns, wall_ns, rows }
    });
    let mut of_calls = Vec::from_iter(of_calls);
    for (waits, call) in of_calls.iter_mut().zip(calls) {
        fit_to(&mut waits.rows, &call.cost, names.table());
        fold(&mut waits.rows, ROWS_OF_A_CALL);
    }
    of_calls.retain(|call| !call.rows.is_empty());
    fit_to(&mut rows, &thread.tree.total(), names.table());
    Waits { rows, longest, longest_syscalls, of_calls }
}

/// Names single waits, of any threads.
pub fn singles<'a>(
    raw: impl IntoIterator<Item = &'a RawSingle>,
    names: &mut Names,
    setting: Setting,
) -> Vec<Single> {
    let mut reasons = Reasons::new(names, setting.catalog, None);
    let single = |raw: &RawSingle| Single {
        started_unix_ns: setting.unix_ns(raw.start_ns()),
        wait: named(raw, &mut reasons),
    };
    raw.into_iter().map(single).collect()
}

fn named(single: &RawSingle, reasons: &mut Reasons) -> Wait {
    let (reason, chain) = (reasons.reason(&single.reason), reasons.chain(&single.chain));
    Wait { reason, calls: 1, time_ns: single.time_ns, max_ns: single.time_ns, chain }
}

fn longest(raw: &mut [RawSingle], reasons: &mut Reasons, setting: Setting) -> Vec<Single> {
    raw.sort_unstable_by_key(|single| Reverse(single.time_ns));
    let mut room = LONGEST_SINGLES;
    let singles = raw.iter().filter_map(|single| {
        let wait = named(single, reasons);
        let room = &mut room[usize::from(wait.reason.is_idle)];
        *room = room.checked_sub(1)?;
        Some(Single { started_unix_ns: setting.unix_ns(single.start_ns()), wait })
    });
    singles.collect()
}

fn errno_name(errno: u64) -> String {
    match syscalls::Errno::new(errno as i32).name() {
        _ if errno == 0 => FOLDED_OBJECT.to_owned(),
        Some(name) => name.to_owned(),
        None => format!("errno_{errno}"),
    }
}
