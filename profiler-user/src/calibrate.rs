//! Measures what tracing costs on this machine, and what its hooks cannot see.
//!
//! A child does nothing but system calls, and another nothing but page faults. Whatever its profile
//! calls user time is the kernel's way in and out. Whatever it takes beyond the same work before
//! the programs were attached is the cost of tracing.

use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result};
use ktau_common::task::option;
use ktau_core::clock::{Clock, Source, kernel_ns};
use ktau_core::cost::{Calibration, Cost};
use ktau_core::engine::{Engine, Heap, Site, Stop};
use ktau_core::profile::Run;
use ktau_core::{Group, GroupSet, Kind};
use ktau_launch::child::Child;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::kernel::uprobe::{Breakpoint, ProbeProgram};
use crate::kernel::{Kernel, arch, host};
use crate::ledger::Ledger;
use crate::probes;
use crate::tracer::{Settings, Targets, Tracer};

const SYSCALLS: u64 = 4000;
const FAULTS: u64 = 1000;
const TRAPS: u64 = 1000;
const BOUNDARIES: u64 = 4000;
/// Untraced work is timed in parts, and the fastest taken: noise only ever adds time.
const PARTS: u64 = 5;
const PAGE: usize = 4096;

/// The picoseconds of one system call and one page fault with nothing attached.
pub struct Untraced {
    syscall_ps: u64,
    fault_ps: u64,
}

impl Untraced {
    pub fn measure() -> Self {
        Self {
            syscall_ps: fastest_ps(SYSCALLS, make_syscalls),
            fault_ps: fastest_ps(FAULTS, make_faults),
        }
    }
}

pub fn measure(tracer: &mut Tracer, untraced: &Untraced) -> Result<Calibration> {
    let (syscall_ps, syscall_unseen_ps) = traced(tracer, 0, SYSCALLS, make_syscalls, |_| Ok(()))?;
    let (fault_ps, fault_unseen_ps) = traced(tracer, 0, FAULTS, make_faults, |_| Ok(()))?;
    Ok(Calibration {
        boundary_ps: boundary_ps().context("out of memory")?,
        trap_ps: 0,
        syscall_probes_ps: syscall_ps.saturating_sub(untraced.syscall_ps),
        fault_probes_ps: fault_ps.saturating_sub(untraced.fault_ps),
        syscall_unseen_ps,
        fault_unseen_ps,
    })
}

/// What one uprobe's trap costs.
pub fn trap_ps(tracer: &mut Tracer, program: &ProbeProgram) -> Result<u64> {
    let address = arch::typical_function as *const () as u64;
    let own = ktau_symbols::mapped_files(std::process::id())?;
    let mapping = own
        .iter()
        .flat_map(|file| &file.mappings)
        .find(|mapping| (mapping.start..mapping.end).contains(&address));
    let offset = mapping
        .map(|mapping| address - mapping.start + mapping.offset)
        .context("ktaud cannot find its own code")?;
    let breakpoints = arch::TYPICAL_PROBES.map(|at| Breakpoint {
        offset: offset + at,
        semaphore_offset: 0,
        cookie: u32::MAX.into(),
    });
    let mut links = Vec::new();
    let call = |traps| (0..traps / 2).for_each(|_| arch::typical_function());
    let measured = traced(tracer, option::STREAM, TRAPS, call, |pid| {
        links = program.place("/proc/self/exe".as_ref(), &breakpoints, Some(pid))?;
        Ok(())
    });
    probes::remove_in_background(links);
    Ok(measured?.1)
}

/// What the daemon knows of a run that begins now, and what it has to warn of.
pub fn describe_run(kernel: &Kernel, calibration: &Result<Calibration>) -> (Run, Vec<String>) {
    let run = Run {
        host: host::name(),
        kernel_release: host::kernel_release(),
        started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
        measured: kernel.coverage.measured,
        calibration: calibration.as_ref().ok().copied(),
        ..Run::default()
    };
    let failure = calibration.as_ref().err();
    let uncalibrated = failure
        .map(|error| format!("the estimates are unknown, since calibration failed: {error:#}"));
    (run, kernel.coverage.gaps.iter().cloned().chain(uncalibrated).collect())
}

/// The picoseconds of one event of `work` in a traced child, and how many of them look like user
/// time. `work` must be async-signal-safe.
fn traced(
    tracer: &mut Tracer,
    options: u32,
    count: u64,
    work: fn(u64),
    prepare: impl FnOnce(u32) -> Result<()>,
) -> Result<(u64, u64)> {
    // SAFETY: the caller vouches for `work`.
    let mut child = unsafe {
        Child::fork(|_| {
            work(count);
            Ok(())
        })
    }?;
    let (entries, received) = mpsc::channel();
    let session = tracer.begin(Settings { options, ..Settings::default() }, entries)?;
    tracer.adopt(session, Targets::Running(&[child.pid]))?;
    prepare(child.pid)?;
    child.release(0)?;
    child.wait()?;
    tracer.await_end_of(child.pid);
    tracer.end(session);

    let mut ledger = Ledger::new(Run { measured: GroupSet::ALL, ..Run::default() }, 0, false);
    let (_, profile) =
        received.try_iter().find_map(|entry| ledger.enter(entry)).context("no profile")?;
    let total: Cost = profile.threads.first().context("the child was not followed")?.tree.total();
    // The child's wait for its release and its exit are no part of the work.
    let is_work = |kind: Kind, calls: u64| calls >= count / 2 && kind != Kind::Counter;
    let hooked =
        total.named(&profile.events).filter(|(event, amount)| is_work(event.kind, amount.calls));
    let hooked_ns: u64 = hooked.map(|(_, amount)| amount.exclusive_ns).sum();
    let events = total.groups(&profile.events)[Group::Kernel].calls.max(count);
    let unseen_ps = total.user_ns * 1000 / events;
    Ok((hooked_ns * 1000 / count + unseen_ps, unseen_ps))
}

fn fastest_ps(count: u64, mut work: impl FnMut(u64)) -> u64 {
    let parts = (0..PARTS).map(|_| {
        let started = Instant::now();
        work(count / PARTS);
        started.elapsed().as_nanos() as u64 * 1000 * PARTS / count
    });
    parts.min().unwrap_or(0)
}

fn make_syscalls(count: u64) {
    for _ in 0..count {
        // SAFETY: it takes no arguments.
        unsafe { libc::getppid() };
    }
}

/// Reading maps the zero page, so the time is the trap's and not that of clearing memory.
fn make_faults(count: u64) {
    let len = count as usize * PAGE;
    // SAFETY: the kernel chooses the place, and only this function uses the mapping.
    unsafe {
        let Ok(pages) =
            mm::mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE)
        else {
            return;
        };
        let _ = mm::madvise(pages, len, Advice::LinuxNoHugepage);
        for offset in (0..len).step_by(PAGE) {
            pages.cast::<u8>().add(offset).read_volatile();
        }
        let _ = mm::munmap(pages, len);
    }
}

/// Drives an engine as the client does.
fn boundary_ps() -> Option<u64> {
    let (mut engine, mut clock) =
        (Engine::new(Heap::default(), 0)?, Clock::new(Source::detect(), 0));
    let site = Site::named(b"calibration");
    Some(fastest_ps(BOUNDARIES, |count| {
        for _ in 0..count / 2 {
            engine.advance(clock.now_ns());
            if !engine.try_enter(site.key) {
                engine.enter(&site);
            }
            engine.advance(clock.now_ns());
            if !engine.try_leave(site.key) {
                engine.leave(Stop::Key(site.key));
            }
        }
    }))
}
