//! What a thread waited for, and who held it up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::Kind;
use crate::model::cost::Cost;
use crate::model::event::{Cause, EventTable};

/// The object of a row that takes the waits or the I/O for which there was no room.
pub const FOLDED_OBJECT: &str = "[other]";
/// The object of an `epoll_wait` that has found nothing ready yet.
pub const EPOLL_INSTANCE: &str = "[eventpoll]";
/// The object of a call that nothing but a signal, or its timeout, can end.
pub const ANY_SIGNAL: &str = "[signal]";
/// How many single waits, and system calls, a thread keeps that were slow and that were idle.
pub const LONGEST_SINGLES: [usize; 2] = [10, 2];
/// The routine of a wait outside any system call or fault.
pub const NO_ROUTINE: &str = "(unknown)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    #[default]
    Other,
    Lock,
    File,
    Socket,
    Pipe,
    Poll,
    Timer,
    Child,
    Page,
    Memory,
}

impl WaitKind {
    /// In the order of their numbers in records.
    pub const ALL: [Self; 10] = {
        use WaitKind::*;
        [Other, Lock, File, Socket, Pipe, Poll, Timer, Child, Page, Memory]
    };

    pub fn name(self) -> &'static str {
        ["other", "lock", "file", "socket", "pipe", "poll", "timer", "child", "page", "memory"]
            [self as usize]
    }
}

/// The task or the interrupt that ended a wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Waker {
    /// A task's name, which is empty if it is another user's, or an interrupt's cause.
    pub name: String,
    pub is_interrupt: bool,
    /// 0 for an interrupt and for another user's task.
    pub pid: u32,
    pub tid: u32,
    /// Only then are its function and its own waits known.
    pub is_followed: bool,
    pub function: Option<String>,
}

/// All that tells one sort of wait from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason {
    /// The open regions, or else the frames outside standard libraries. The innermost comes first.
    pub stack: Vec<String>,
    /// The system call that slept, or `page_fault`.
    pub routine: String,
    pub kind: WaitKind,
    pub object: Option<String>,
    pub woken_by: Option<Waker>,
    /// The thread was waiting for work.
    pub is_idle: bool,
}

/// The waits with one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub reason: Reason,
    pub calls: u64,
    pub time_ns: u64,
    pub max_ns: u64,
    /// What the waker mostly waited for meanwhile, what its own waker did, and so on.
    pub chain: Vec<Step>,
}

/// One step of a [`Wait::chain`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub reason: Reason,
    /// Only what lies within the waits of the step before.
    pub time_ns: u64,
    /// What the thread spent in long waits for a CPU besides.
    pub queued_ns: u64,
}

/// One wait, or one system call, which then has only a stack and a routine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Single {
    pub started_unix_ns: u64,
    pub wait: Wait,
}

/// The waits of the [slow call](crate::model::tree::SlowCall) with this start and this length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallWaits {
    pub started_unix_ns: u64,
    pub wall_ns: u64,
    pub rows: Vec<Wait>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    /// They add up to the thread's blocked time. All these lists have the longest first.
    pub rows: Vec<Wait>,
    pub longest: Vec<Single>,
    pub longest_syscalls: Vec<Single>,
    pub of_calls: Vec<CallWaits>,
}

impl Reason {
    pub fn function(&self) -> Option<&str> {
        self.stack.first().map(String::as_str)
    }

    /// Whether anything is known beyond the routine.
    pub fn is_explained(&self) -> bool {
        self.woken_by.is_some() || self.object.as_ref().is_some_and(|it| it != FOLDED_OBJECT)
    }

    /// What was waited for, whoever ended the wait.
    pub fn subject(&self) -> (&[String], &str, WaitKind, Option<&str>, bool) {
        (&self.stack, &self.routine, self.kind, self.object.as_deref(), self.is_idle)
    }

    /// Equal for the threads of a pool.
    pub fn waker_role(&self) -> Option<(bool, &str, Option<&str>)> {
        self.woken_by.as_ref().map(|it| (it.is_interrupt, it.name.as_str(), it.function.as_deref()))
    }
}

impl Waits {
    pub fn of_call(&self, started_unix_ns: u64, wall_ns: u64) -> &[Wait] {
        let is_it =
            |it: &&CallWaits| (it.started_unix_ns, it.wall_ns) == (started_unix_ns, wall_ns);
        self.of_calls.iter().find(is_it).map_or(&[], |call| &call.rows)
    }
}

/// The items with the key under which they weigh most.
pub fn heaviest<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
    weight: impl Fn(&T) -> u64,
) -> (u64, Vec<T>) {
    let mut groups: BTreeMap<K, (u64, Vec<T>)> = BTreeMap::new();
    for item in items {
        let (sum, group) = groups.entry(key(&item)).or_default();
        *sum = sum.saturating_add(weight(&item));
        group.push(item);
    }
    groups.into_values().max_by_key(|&(sum, _)| sum).unwrap_or_default()
}

/// One chain for many: at each step, what most time was spent on and who mostly ended that.
pub fn main_chain<'a>(chains: impl IntoIterator<Item = &'a [Step]>) -> Vec<Step> {
    let (mut main, mut chains) = (Vec::new(), Vec::from_iter(chains));
    loop {
        let steps = chains.into_iter().filter_map(<[Step]>::split_first);
        let weight = |(step, _): &(&Step, &[Step])| step.time_ns;
        let (time_ns, alike) = heaviest(steps, |&(step, _)| step.reason.subject(), weight);
        let queued_ns = alike.iter().map(|(step, _)| step.queued_ns).fold(0, u64::saturating_add);
        let (_, alike) = heaviest(alike, |&(step, _)| step.reason.waker_role(), weight);
        let Some((step, _)) = alike.iter().max_by_key(|it| weight(it)) else { return main };
        main.push(Step { reason: step.reason.clone(), time_ns, queued_ns });
        chains = alike.into_iter().map(|(_, rest)| rest).collect();
    }
}

/// Joins the rows of one reason, and puts the longest first.
pub fn merged(rows: impl IntoIterator<Item = Wait>) -> Vec<Wait> {
    let mut sums: BTreeMap<Reason, (Wait, Vec<Vec<Step>>)> = BTreeMap::new();
    for Wait { reason, calls, time_ns, max_ns, chain } in rows {
        let (sum, chains) = sums.entry(reason).or_default();
        sum.calls = sum.calls.saturating_add(calls);
        sum.time_ns = sum.time_ns.saturating_add(time_ns);
        sum.max_ns = sum.max_ns.max(max_ns);
        chains.push(chain);
    }
    let rows = sums.into_iter().map(|(reason, (sum, chains))| Wait {
        reason,
        chain: main_chain(chains.iter().map(Vec::as_slice)),
        ..sum
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(row.time_ns));
    rows
}

/// Keeps the `most` longest of [`merged`] rows, and of the others only their routine and kind.
/// Returns how many waits that has folded.
pub fn fold(rows: &mut Vec<Wait>, most: usize) -> u64 {
    if rows.len() <= most {
        return 0;
    }
    let mut count = 0_u64;
    for row in &mut rows[most..] {
        if row.reason.is_explained() {
            count = count.saturating_add(row.calls);
        }
        let (routine, object) = (std::mem::take(&mut row.reason.routine), FOLDED_OBJECT.to_owned());
        let Reason { kind, is_idle, .. } = row.reason;
        row.reason = Reason { routine, kind, object: Some(object), is_idle, ..Reason::default() };
        row.chain.clear();
    }
    *rows = merged(std::mem::take(rows));
    count
}

/// Makes [`merged`] rows add up to the blocked time of `cost`, routine by routine.
///
/// What they lack gets a row with nothing but its routine: waits that were lost, or that a child
/// has inherited. What they have too much, as from a pause, comes off the longest.
pub fn fit_to(rows: &mut Vec<Wait>, cost: &Cost, table: &EventTable) {
    let mut left: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for (event, amount) in cost.named(table).filter(|(event, _)| event.kind == Kind::Blocked) {
        let routine = if let Cause::Routine(name) = &event.cause { name } else { NO_ROUTINE };
        let (calls, time_ns) = left.entry(routine).or_default();
        *calls = calls.saturating_add(amount.calls);
        *time_ns = time_ns.saturating_add(amount.exclusive_ns);
    }
    for row in rows.iter_mut().rev() {
        let mut nothing = (0, 0);
        let (calls, time_ns) = left.get_mut(row.reason.routine.as_str()).unwrap_or(&mut nothing);
        (row.calls, row.time_ns) = (row.calls.min(*calls), row.time_ns.min(*time_ns));
        row.max_ns = row.max_ns.min(row.time_ns);
        row.chain.iter_mut().for_each(|step| step.time_ns = step.time_ns.min(row.time_ns));
        (*calls, *time_ns) = (*calls - row.calls, *time_ns - row.time_ns);
    }
    rows.extend(left.into_iter().map(|(routine, (calls, time_ns))| Wait {
        reason: Reason { routine: routine.to_owned(), ..Reason::default() },
        calls,
        time_ns,
        ..Wait::default()
    }));
    rows.retain(|row| row.calls != 0 || row.time_ns != 0);
    *rows = merged(std::mem::take(rows));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;
    use crate::model::cost::Amount;
    use crate::model::event::Event;

    fn reason(routine: &str, object: &str, waker: &str) -> Reason {
        Reason {
            routine: routine.to_owned(),
            object: Some(object.to_owned()),
            woken_by: Some(Waker { name: waker.to_owned(), ..Waker::default() }),
            ..Reason::default()
        }
    }

    fn row(routine: &str, object: &str, time_ns: u64) -> Wait {
        let reason = reason(routine, object, "waker");
        Wait { reason, calls: 1, time_ns, max_ns: time_ns, chain: Vec::new() }
    }

    fn outline(rows: &[Wait]) -> Vec<(&str, Option<&str>, u64, u64)> {
        (rows.iter())
            .map(|it| (&*it.reason.routine, it.reason.object.as_deref(), it.calls, it.time_ns))
            .collect()
    }

    #[test]
    fn a_chain_sums_one_object_over_its_wakers_and_follows_the_main_one() {
        let step = |object, waker, time_ns| Step {
            reason: reason("f", object, waker),
            time_ns,
            queued_ns: 0,
        };
        let chains = [
            vec![step("log", "disk", 30)],
            vec![step("log", "journal", 40), step("vda", "disk", 35)],
            vec![step("pipe", "reader", 60), step("clock", "timer", 60)],
        ];
        let main = main_chain(chains.iter().map(Vec::as_slice));
        assert_eq!(main, [step("log", "journal", 70), step("vda", "disk", 35)]);
    }

    #[test]
    fn folding_keeps_the_longest_and_every_sum() {
        let mut rows = merged([row("read", "a", 1), row("read", "b", 9), row("read", "c", 2)]);
        assert_eq!(fold(&mut rows, 1), 2);
        assert_eq!(
            outline(&rows),
            [("read", Some("b"), 1, 9), ("read", Some(FOLDED_OBJECT), 2, 3)]
        );
    }

    #[test]
    fn rows_are_made_to_add_up_to_the_blocked_time() {
        let (mut table, mut cost) = (EventTable::default(), Cost::default());
        for (routine, calls, ns) in [("read", 2, 50), ("futex", 3, 100)] {
            let cause = Cause::Routine(routine.to_owned());
            let event = Event::new(Key::new(Kind::Blocked, 0), "blocked", cause).unwrap();
            cost.add_event(table.intern(event), Amount { calls, time_ns: ns, exclusive_ns: ns });
        }
        let rows = [("read", "a", 70), ("read", "b", 5), ("futex", "c", 60), ("poll", "d", 9)];
        let mut rows = merged(rows.map(|(routine, object, ns)| row(routine, object, ns)));
        fit_to(&mut rows, &cost, &table);
        let expected = [
            ("futex", Some("c"), 1, 60),
            ("read", Some("a"), 1, 45),
            ("futex", None, 2, 40),
            ("read", Some("b"), 1, 5),
        ];
        assert_eq!(outline(&rows), expected);
    }
}
