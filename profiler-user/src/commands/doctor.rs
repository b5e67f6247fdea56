//! `ktaud doctor`: tries what a run needs, and says how to repair what is missing.

use std::fmt::Write;

use anyhow::{Result, anyhow};
use ktau_common::config::Features;
use ktau_core::os::clock::Source;
use ktau_core::units;

use crate::bpf::{Needs, features};
use crate::os::{host, resources};
use crate::session::Profiler;

/// Returns 0 if the machine can be profiled, even with some groups missing.
pub fn run() -> u8 {
    let mut checks = Vec::from(host::checks());
    let mut works = checks.iter().all(|(_, found)| found.is_ok());
    if works && let Err(error) = try_programs(&mut checks) {
        checks.push(("programs", Err(error)));
        works = false;
    }
    let mut report = String::new();
    for (name, found) in checks {
        let _ = match found {
            Ok(found) => writeln!(report, "ok    {name:<11} {found}"),
            Err(error) => writeln!(report, "FAIL  {name:<11} {error:#}"),
        };
    }
    report += if works {
        "ktaud can profile on this machine.\n"
    } else {
        "ktaud cannot profile here until that is fixed.\n"
    };
    let _ = std::io::Write::write_all(&mut std::io::stdout(), report.as_bytes());
    u8::from(!works)
}

fn try_programs(checks: &mut Vec<host::Check>) -> Result<()> {
    resources::raise();
    let Profiler { tracker, calibration, .. } =
        Profiler::load(&Needs { stacks: true, waits: true, ..Needs::default() })?;
    let gaps = &tracker.kernel.coverage.gaps;
    let features = tracker.kernel.features;
    let loaded = match features::needs_baseline(features) {
        true => "loaded and attached, in their slower form for older kernels",
        false => "loaded and attached",
    };
    checks.push(("programs", Ok(loaded.to_owned())));
    checks.push((
        "groups",
        if gaps.is_empty() {
            Ok("all ten are measured".to_owned())
        } else {
            Err(anyhow!(gaps.join("; ")))
        },
    ));
    checks.extend(
        tracker.kernel.gaps_in_waits.iter().map(|gap| ("waits", Err(anyhow!(gap.clone())))),
    );
    if !features.contains(Features::COOKIES) {
        checks.push(("probes", Err(anyhow!(features::NO_PROBES))));
    }
    checks.push(("regions", host::ptrace()));
    let reads = if tracker.kernel.reads_directly {
        "told from files by direct reads"
    } else {
        "told from files by helper calls, since this kernel lacks or refuses bpf_rdonly_cast"
    };
    checks.push(("sockets", Ok(reads.to_owned())));
    let clock = match Source::detect() {
        Source::Cycles => "the cycle counter",
        Source::Vdso => "clock_gettime, since the kernel does not trust the cycle counter",
        Source::Syscall => {
            "a system call, which makes regions slow: the kernel has no faster clock source"
        }
    };
    checks.push(("clock", Ok(clock.to_owned())));
    let costs = calibration?;
    let [boundary, syscall, fault] =
        [costs.boundary_ps, costs.syscall_probes_ps, costs.fault_probes_ps]
            .map(|ps| units::duration(ps / 1000));
    checks.push((
        "overhead",
        Ok(format!("{boundary} a start or stop, {syscall} a system call, {fault} a page fault")),
    ));
    Ok(())
}
