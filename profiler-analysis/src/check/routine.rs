//! Tells a routine that never ran from a misspelt one, a limit on which would always hold.

use ktau_core::model::event::EventTable;
use ktau_core::model::routine;
use ktau_core::near;
use ktau_core::text::printable;
use ktau_core::{Group, Kind};
use syscalls::{arm, x86, x86_64};

/// Refuses a name that no profile could hold.
pub fn check_name(group: Group, name: &str) -> Result<(), String> {
    let known = match group {
        Group::Kernel => return Err("KERNEL has no routines; name the routine's own group".into()),
        // Their names are up to their drivers.
        Group::Irq => return Ok(()),
        _ => names(group),
    };
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    let elsewhere = group_of(name).filter(|&other| other != Group::Syscall);
    // `TCP:write` is a slip for `TCP:tcp:write`.
    let near = known.iter().filter_map(|known| {
        let spellings = [known.as_str(), known.rsplit(':').next()?];
        let distance = spellings.into_iter().filter_map(|it| near::distance(name, it)).min()?;
        Some((distance, known))
    });
    let advice = match (elsewhere, near::question(near)) {
        (Some(other), _) => format!("it is one of {}", other.name()),
        (None, Some(suggestion)) => suggestion,
        (None, None) => "`ktau report --kernel` lists those that ran".to_owned(),
    };
    Err(format!("`{}` is no routine of {}; {advice}", printable(name), group.name()))
}

/// Refuses a name that only the profile could vouch for, if it does not.
pub fn check_in_profile(group: Group, name: &str, events: &EventTable) -> Result<(), String> {
    let shares = events.events().iter().flat_map(|event| event.shares());
    let of_group = shares.filter(|share| share.group == group);
    let seen: Vec<&str> = of_group.filter_map(|share| Some(share.routine?.1)).collect();
    let syscall = name.rsplit(':').next().unwrap_or(name);
    if group == Group::Irq && !seen.contains(&name) {
        let advice =
            near::suggestion(name, seen).unwrap_or_else(|| "limit `irqs` instead".to_owned());
        Err(format!("no thread met an interrupt of that name, so it may be misspelt; {advice}"))
    } else if (syscall.parse::<x86::Sysno>().is_ok() || syscall.parse::<arm::Sysno>().is_ok())
        && syscall.parse::<x86_64::Sysno>().is_err()
        && !events.events().iter().any(|event| event.kind == Kind::CompatSyscall)
    {
        Err(format!(
            "only 32-bit programs have the system call `{syscall}`; `ktau report --kernel` lists those that ran"
        ))
    } else {
        Ok(())
    }
}

/// The group that has a routine of just this name.
pub fn group_of(name: &str) -> Option<Group> {
    Group::PARTS.into_iter().find(|&group| names(group).iter().any(|known| known == name))
}

/// The routines that a group has on every machine.
fn names(group: Group) -> Vec<String> {
    let prefixed = |prefix: &str, names: &mut dyn Iterator<Item = &str>| -> Vec<String> {
        names.map(|name| [prefix, name].concat()).collect()
    };
    // x86_64 has every call that aarch64 has.
    let syscalls = || {
        x86_64::Sysno::iter()
            .map(|call| call.name())
            .chain(x86::Sysno::iter().map(|call| call.name()))
            .chain(arm::Sysno::iter().map(|call| call.name()))
    };
    let on_sockets = |prefix| prefixed(prefix, &mut syscalls().chain([routine::RECEIVE]));
    let listed = |names: &[&str]| prefixed("", &mut names.iter().copied());
    match group {
        Group::Syscall => prefixed("", &mut syscalls()),
        Group::Bh => listed(&routine::SOFTIRQS),
        Group::Sched => listed(&[routine::BLOCKED, routine::RUN_QUEUE, routine::PREEMPTED]),
        Group::Except => listed(&[routine::MINOR_FAULT, routine::MAJOR_FAULT]),
        Group::Signal => routine::counted_signals().collect(),
        Group::Socket => on_sockets("socket:"),
        Group::Tcp => on_sockets("tcp:"),
        Group::Icmp => on_sockets("icmp:"),
        Group::Irq | Group::Kernel => Vec::new(),
    }
}
