//! What ktaud needs of the machine, checked before anything starts.

use std::fs;

use anyhow::{Result, bail, ensure};
use rustix::thread::CapabilitySet;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const OLDEST_KERNEL: (u32, u32) = (6, 1);

/// A requirement's name, and what was found or why it is not met.
pub type Check = (&'static str, Result<String>);

pub fn checks() -> [Check; 5] {
    [
        ("privilege", privilege()),
        ("kernel", kernel_version(&kernel_release())),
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

fn kernel_version(release: &str) -> Result<String> {
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok());
    let (major, minor) = OLDEST_KERNEL;
    if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_KERNEL) {
        bail!("kernel {release} is too old: boot Linux {major}.{minor} or later");
    }
    Ok(release.to_owned())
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
    fn old_kernels_and_strict_lockdown_are_refused_with_a_fix() {
        assert!(
            kernel_version("5.15.0-91-generic").unwrap_err().to_string().contains("6.1 or later")
        );
        assert!(kernel_version("6.1.0-59-cloud-amd64").is_ok() && kernel_version("10.0").is_ok());
        let refusal = lockdown("none integrity [confidentiality]\n").unwrap_err();
        assert!(refusal.to_string().contains("lockdown=integrity"));
        assert!(lockdown("none [integrity] confidentiality\n").is_ok());
    }
}
