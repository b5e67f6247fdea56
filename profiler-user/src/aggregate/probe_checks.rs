//! What a profile with probes shows of their having failed.

use ktau_core::model::profile::{Profile, Thread};
use ktau_core::{Group, text};

pub fn warning(profile: &Profile) -> Option<String> {
    let mut killed = profile.threads.iter().filter(|thread| has_fatal_trap(profile, thread));
    if let Some(thread) = killed.next() {
        let others = match killed.count() {
            0 => String::new(),
            more => format!(", as were {more} more"),
        };
        return Some(format!(
            "{} (pid {}) was killed by SIGTRAP{others}. Unless it raises that signal itself, \
             ktaud's probes killed it: a program that copies or moves its own code, as for huge \
             pages, takes their breakpoints to where the kernel does not know them. Profile it \
             without --probe and --usdt, or mark its functions in the source",
            text::printable(&thread.name),
            thread.pid,
        ));
    }
    let mut functions = profile.threads.iter().flat_map(|thread| &thread.tree.functions);
    if profile.run.finished && !functions.any(|function| function.probed) {
        return Some(
            "no probed call was seen. Those functions were not called, were inlined into their \
             callers, or ran from a copy of the code that probes do not reach"
                .to_owned(),
        );
    }
    None
}

/// A signal's time is that of returning from its handler, so one that killed has none.
fn has_fatal_trap(profile: &Profile, thread: &Thread) -> bool {
    let routines = thread.tree.total().routines(&profile.events);
    routines.iter().any(|routine| {
        (routine.group, &*routine.name) == (Group::Signal, "SIGTRAP") && routine.amount.time_ns == 0
    })
}
