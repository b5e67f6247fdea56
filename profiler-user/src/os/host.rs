//! What ktaud needs of the machine, checked before anything starts.

use std::fs;

use anyhow::{Result, bail, ensure};
use rustix::thread::CapabilitySet;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// A requirement's name, and what was found or why it is not met.
pub type Check = (&'static str, Result<String>);

pub fn checks() -> [Check; 5] {
    [
        ("privilege", privilege()),
        ("kernel", Ok(kernel_release())),
        ("BTF", btf()),
        (
            "lockdown",
            lockdown(&fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default()),
        ),
        ("/proc", procfs()),
    ]
}

pub fn require() -> Result<()> {
    checks().into_iter().try_for_each(|(_, found)| found.map(drop))
}

pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Whether ktaud can reach linked programs. Without that, it still has their threads' totals.
pub fn ptrace() -> Result<String> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(
        scope.trim() != "3",
        "linked programs record none, since kernel.yama.ptrace_scope is 3: lower it, and reboot"
    );
    ensure!(
        rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SYS_PTRACE),
        "linked programs may record none, since ktaud lacks CAP_SYS_PTRACE: grant that"
    );
    Ok("linked programs can be reached".to_owned())
}

fn privilege() -> Result<String> {
    let held = rustix::thread::capabilities(None)?.effective;
    ensure!(
        held.contains(CapabilitySet::SYS_ADMIN)
            || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON),
        "no privilege to load eBPF programs (it takes root, or CAP_BPF and CAP_PERFMON): run ktaud \
         with sudo, or use `ktau run` where an administrator has started `ktaud serve`"
    );
    // A user namespace's root holds every capability, and the kernel honours none of them for BPF.
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    ensure!(
        map.is_empty() || map.split_whitespace().eq(["0", "0", "4294967295"]),
        "no privilege to load eBPF programs inside a user namespace: run ktaud with sudo on the host, \
         from where it can attach to processes in here"
    );
    Ok("may load eBPF programs".to_owned())
}

fn btf() -> Result<String> {
    if let Err(error) = fs::File::open(BTF_PATH) {
        bail!(
            "the kernel's type information (BTF) is missing, {BTF_PATH}: {error}. Mount sysfs on \
             /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y"
        );
    }
    Ok(BTF_PATH.to_owned())
}

fn lockdown(modes: &str) -> Result<String> {
    ensure!(
        !modes.contains("[confidentiality]"),
        "kernel lockdown is in confidentiality mode, which forbids eBPF to read kernel memory: boot \
         with lockdown=integrity"
    );
    Ok(if modes.contains("[integrity]") { "integrity, which does not matter" } else { "off" }
        .to_owned())
}

fn procfs() -> Result<String> {
    let own = fs::read_link("/proc/self").ok().and_then(|link| link.to_str()?.parse().ok());
    ensure!(
        own == Some(std::process::id()),
        "/proc is missing, or shows another PID namespace: run `mount -t proc proc /proc`, or give \
         `unshare` the option --mount-proc"
    );
    Ok("shows this PID namespace".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strict_lockdown_is_refused_with_a_fix() {
        let refusal = lockdown("none integrity [confidentiality]\n").unwrap_err();
        assert!(refusal.to_string().contains("lockdown=integrity"));
        assert!(lockdown("none [integrity] confidentiality\n").is_ok());
    }
}
