//! Says in words what a wait was for, and who held it up.

use ktau_core::model::routine::RUN_QUEUE;
use ktau_core::model::waits::{
    ANY_SIGNAL, EPOLL_INSTANCE, FOLDED_OBJECT, NO_ROUTINE, Reason, Wait, WaitKind, Waker,
};
use ktau_core::text::printable;
use ktau_core::units::{counted, duration, percent};

use crate::names::brief;
use crate::waits::Holdup;

/// A step that explains less of the one before it is left out.
const LEAST_STEP_PERCENT: u64 = 5;
/// With less, a waker is said to have ended a share of the waits.
const WHOLE_PERCENT: u64 = 90;
/// The waits of a waker are looked into only if it ends one of at least this length.
const LONG_WAIT_NS: u64 = 100_000;
const FUNCTIONS_SHOWN: usize = 6;

fn is_under(percent: u64, part_ns: u64, whole_ns: u64) -> bool {
    u128::from(part_ns) * 100 < u128::from(whole_ns) * u128::from(percent)
}

/// A wait, what its waker waited for meanwhile, and so on. Its texts are safe on a terminal.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Chain {
    pub links: Vec<Link>,
    /// What the last waker did meanwhile, if that is known to have been no long wait.
    pub ending: Option<&'static str>,
}

/// One thread's wait.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Link {
    /// The function that waited, unless it is the one in which the link before was woken.
    pub function: Option<String>,
    #[serde(rename = "time")]
    pub time_ns: u64,
    /// What it spent waiting for a CPU besides.
    #[serde(rename = "queued")]
    pub queued_ns: u64,
    /// Such as `on the lock queue_lock`.
    pub object: String,
    /// Such as `writer in flush_log` or `disk vda`.
    pub waker: Option<String>,
    /// The share of the time that this waker ended, if it is not nearly all.
    pub share: Option<String>,
    /// All of that in words.
    #[serde(skip)]
    pub clause: String,
}

impl Link {
    fn new(reason: &Reason, time_ns: u64, with_pid: bool) -> Self {
        let waker = reason.woken_by.as_ref().map(|waker| printable(&waker_name(waker, with_pid)));
        let object = printable(&object(reason));
        let ending = reason.woken_by.as_ref().zip(waker.as_ref());
        let ending = ending.and_then(|(waker, name)| self::ending(reason, waker, name));
        let ending = ending.map(|it| format!(", {it}")).unwrap_or_default();
        Self {
            function: reason.function().map(printable),
            clause: format!("{} {object}{ending}", duration(time_ns)),
            time_ns,
            queued_ns: 0,
            object,
            waker,
            share: None,
        }
    }
}

impl Chain {
    /// `has_processes` says that the report has several, so that a waker's pid tells something.
    pub fn of(holdup: &Holdup, has_processes: bool) -> Self {
        let Holdup { wait, waker_ns, is_one_process } = holdup;
        let is_followed =
            |reason: &Reason| reason.woken_by.as_ref().is_some_and(|it| it.is_followed);
        let tells_pid = |reason| has_processes || !is_followed(reason);
        let mut first =
            Link::new(&wait.reason, wait.time_ns, *is_one_process && tells_pid(&wait.reason));
        let waiter = first.function.as_deref().map_or("it".to_owned(), brief);
        first.clause = format!("{waiter} waited {}", first.clause);
        if first.waker.is_some() && is_under(WHOLE_PERCENT, *waker_ns, wait.time_ns) {
            let share = first.share.insert(percent(*waker_ns, wait.time_ns));
            first.clause += &format!(" ({share} of that)");
        }
        let (mut links, mut before, mut before_ns) = (vec![first], &wait.reason, *waker_ns);
        for step in &wait.chain {
            if is_under(LEAST_STEP_PERCENT, step.time_ns.saturating_add(step.queued_ns), before_ns)
            {
                break;
            }
            let mut link = Link::new(&step.reason, step.time_ns, tells_pid(&step.reason));
            let woke_in = before.woken_by.as_ref().and_then(|waker| waker.function.as_deref());
            link.function.take_if(|_| step.reason.function() == woke_in);
            if !is_under(LEAST_STEP_PERCENT, step.queued_ns, before_ns) {
                link.queued_ns = step.queued_ns;
                link.clause = format!("{} for a CPU and {}", duration(step.queued_ns), link.clause);
            }
            let place = link.function.as_ref().map(|it| format!(", in {},", brief(it)));
            link.clause =
                format!("which meanwhile{} waited {}", place.unwrap_or_default(), link.clause);
            links.push(link);
            (before, before_ns) = (&step.reason, step.time_ns);
        }
        let was_running = links.len() == 1
            && is_followed(&wait.reason)
            && *waker_ns / wait.calls.max(1) >= 10 * LONG_WAIT_NS;
        Self { links, ending: was_running.then_some("was running, or in short waits") }
    }

    /// One for each link, and one for the ending.
    pub fn clauses(&self) -> Vec<String> {
        let ending = self.ending.map(|ending| format!("which meanwhile {ending}"));
        self.links.iter().map(|link| link.clause.clone()).chain(ending).collect()
    }

    pub fn sentence(&self) -> String {
        self.clauses().join(", ")
    }
}

/// Such as `3 waits of up to 2.00 ms in a < b`. Safe on a terminal.
pub fn occurrences(Wait { reason, calls, max_ns, .. }: &Wait) -> String {
    let longest = (*calls > 1 && *max_ns > 0).then(|| format!(" of up to {}", duration(*max_ns)));
    format!("{}{} in {}", counted(*calls, "wait"), longest.unwrap_or_default(), callers(reason))
}

/// `a < b < c`, the innermost first. Safe on a terminal.
pub fn callers(reason: &Reason) -> String {
    let shown = reason.stack.iter().take(FUNCTIONS_SHOWN).map(String::as_str);
    let more = (reason.stack.len() > FUNCTIONS_SHOWN).then_some("...");
    printable(&Vec::from_iter(shown.chain(more)).join(" < "))
}

fn object(reason: &Reason) -> String {
    let Reason { routine, kind, object, is_idle, .. } = reason;
    let within = match routine.as_str() {
        NO_ROUTINE => "outside any system call".to_owned(),
        RUN_QUEUE => "for a CPU".to_owned(),
        "page_fault" => "in a page fault".to_owned(),
        _ => format!("in {routine}"),
    };
    let is_futex = *kind == WaitKind::Lock && routine.starts_with("futex");
    let noun = if *is_idle { "condition" } else { "lock" };
    match (kind, object.as_deref()) {
        (_, Some(FOLDED_OBJECT)) => format!("{within} on other objects"),
        (_, Some(EPOLL_INSTANCE)) => format!("{within}, and nothing has been ready since"),
        (_, Some(ANY_SIGNAL)) => format!("{within} for a signal"),
        (_, Some("GIL")) if is_futex => "for the GIL".to_owned(),
        (WaitKind::Lock, Some(lock)) if lock.starts_with("kernel lock") => {
            format!("{within} on a {lock}")
        }
        (_, Some(lock)) if is_futex && lock != "mmap_lock" => format!("on the {noun} {lock}"),
        (_, None) if is_futex => format!("on a {noun}"),
        (WaitKind::Child, Some(child)) => format!("for the end of {child}"),
        (WaitKind::Page, Some(file)) => format!("for a page of {file}"),
        (WaitKind::Memory | WaitKind::Poll, Some(object)) => format!("{within} for {object}"),
        (_, Some(object)) => format!("{within} on {object}"),
        (_, None) => within,
    }
}

fn waker_name(waker: &Waker, with_pid: bool) -> String {
    let mut text = match (waker.name.as_str(), waker.pid) {
        ("unknown", _) if waker.is_interrupt => "an interrupt".to_owned(),
        ("", 0) => "another user's task".to_owned(),
        (name, pid @ 1..) if with_pid => format!("{name} (pid {pid})"),
        (name, _) => name.to_owned(),
    };
    text.extend(waker.function.as_ref().map(|function| format!(" in {}", brief(function))));
    text
}

fn ending(reason: &Reason, waker: &Waker, name: &str) -> Option<String> {
    if waker.is_interrupt {
        return Some(match waker.name.as_str() {
            "timer" if matches!(reason.kind, WaitKind::Timer | WaitKind::Memory) => return None,
            "timer" => "until a timer ended that".to_owned(),
            "network" => "until a packet came".to_owned(),
            "unknown" => "woken by an interrupt".to_owned(),
            _ if name.starts_with("disk") => format!("for the {name}"),
            _ => format!("woken by the interrupt {name}"),
        });
    }
    if reason.kind == WaitKind::Child && reason.object.as_deref() == Some(&waker.name) {
        return None;
    }
    let verb = if reason.kind == WaitKind::Lock && !reason.is_idle { "released" } else { "woken" };
    Some(format!("{verb} by {name}"))
}
