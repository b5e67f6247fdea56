//! The names of the kernel's routines that are the same on every machine.

pub const BLOCKED: &str = "blocked";
pub const RUN_QUEUE: &str = "runqueue";
pub const PREEMPTED: &str = "preempted";
pub const MINOR_FAULT: &str = "minor_fault";
pub const MAJOR_FAULT: &str = "major_fault";
/// The receiving of a packet.
pub const RECEIVE: &str = "receive";

/// By number.
pub const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

/// By number, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const LAST_SIGNAL: u32 = 64;

/// Such as `SIGUSR1`, or `SIG34` for a real-time signal. `None` for 0.
pub fn signal(number: u32) -> Option<String> {
    Some(match SIGNALS.split(' ').nth(number.checked_sub(1)? as usize) {
        Some(name) => format!("SIG{name}"),
        None => format!("SIG{number}"),
    })
}

/// The signals that a profile can hold: all but SIGKILL.
pub fn counted_signals() -> impl Iterator<Item = String> {
    (1..=LAST_SIGNAL).filter(|&number| number != libc::SIGKILL as u32).filter_map(signal)
}
