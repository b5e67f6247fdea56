//! Measures what tracing costs on this machine, and what its hooks cannot see.
//!
//! A child does nothing but system calls, and another nothing but page faults. Whatever its profile
//! calls user time is the kernel's way in and out. Whatever it takes beyond the same work before
//! the programs were attached is the cost of tracing.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ktau_core::engine::{Engine, Heap, Site, Stop};
use ktau_core::model::cost::{Calibration, Cost};
use ktau_core::os::clock::{Clock, Source};
use ktau_core::{Group, Kind};
use ktau_launch::child::Child;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::assemble;
use super::config::Config;
use crate::arch::{Arch, Native};
use crate::bpf::uprobe::{Breakpoint, ProbeProgram};
use crate::probes;
use crate::tracker::{SessionId, Targets, Tracker};

const SYSCALLS: u64 = 4000;
/// Enough for a stack to be sent as a frequent one.
const WARM_UP_SYSCALLS: u64 = 10;
const FAULTS: u64 = 1000;
const TRAPS: u64 = 1000;
const BOUNDARIES: u64 = 4000;
/// Untraced work is timed in parts, and the fastest taken: noise only ever adds time.
const PARTS: u64 = 5;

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

pub fn measure(tracker: &mut Tracker, untraced: &Untraced) -> Result<Calibration> {
    ensure!(
        tracker.kernel.coverage.measured.contains(Group::Syscall),
        "it times the hooks on system calls, and SYSCALL is not measured"
    );
    let (syscall_ps, syscall_unseen_ps) =
        traced(tracker, Config::default(), SYSCALLS, make_syscalls, |_| Ok(()))?;
    let (fault_ps, fault_unseen_ps) =
        traced(tracker, Config::default(), FAULTS, make_faults, |_| Ok(()))?;
    Ok(Calibration {
        boundary_ps: boundary_ps().context("out of memory")?,
        skipped_call_ps: skipped_call_ps().context("out of memory")?,
        syscall_probes_ps: syscall_ps.saturating_sub(untraced.syscall_ps),
        fault_probes_ps: fault_ps.saturating_sub(untraced.fault_ps),
        syscall_unseen_ps,
        fault_unseen_ps,
        ..Calibration::default()
    })
}

/// What recognising a stack adds to a system call.
pub fn stack_entry_ps(
    tracker: &mut Tracker,
    untraced: &Untraced,
    without: &Calibration,
) -> Result<u64> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let our_end = ours.as_raw_fd();
    let work = move |count| {
        // SAFETY: this is the child's copy, which would keep it from seeing the daemon's end.
        unsafe { libc::close(our_end) };
        // Both turns make their calls from one stack, which the daemon learns in between.
        for calls in std::hint::black_box(&[WARM_UP_SYSCALLS, count][..]) {
            let _ = theirs.write_all(&[0]).and_then(|()| theirs.read(&mut [0]));
            make_syscalls(*calls);
        }
    };
    let mut config = Config::default();
    config.recording.stacks = true;
    let (with_ps, _) = traced_in_steps(
        tracker,
        config,
        SYSCALLS,
        work,
        |_| Ok(()),
        move |tracker, session| {
            for _ in 0..2 {
                ours.read_exact(&mut [0])?;
                tracker.await_stacks(session);
                ours.write_all(&[0])?;
            }
            Ok(())
        },
    )?;
    Ok(with_ps.saturating_sub(untraced.syscall_ps + without.syscall_probes_ps))
}

/// What one uprobe's trap costs.
pub fn trap_ps(tracker: &mut Tracker, program: &ProbeProgram) -> Result<u64> {
    let address = Native::typical_function as *const () as u64;
    let own = ktau_symbols::mapped_files(std::process::id())?;
    let mapping = own
        .iter()
        .flat_map(|file| &file.mappings)
        .find(|mapping| (mapping.start..mapping.end).contains(&address));
    let offset = mapping
        .map(|mapping| address - mapping.start + mapping.offset)
        .context("ktaud cannot find its own code")?;
    let breakpoints = Native::TYPICAL_PROBES.map(|at| Breakpoint {
        offset: offset + at,
        semaphore_offset: 0,
        cookie: u32::MAX.into(),
    });
    let mut links = Vec::new();
    let call = |traps| (0..traps / 2).for_each(|_| Native::typical_function());
    let config = Config { streams: true, ..Config::default() };
    let measured = traced(tracker, config, TRAPS, call, |pid| {
        links = program.place("/proc/self/exe".as_ref(), &breakpoints, Some(pid))?;
        Ok(())
    });
    probes::remove_in_background(links);
    Ok(measured?.1)
}

/// The picoseconds of one event of `work` in a traced child, and how many of them look like user
/// time. `work` must be async-signal-safe.
fn traced(
    tracker: &mut Tracker,
    config: Config,
    count: u64,
    work: fn(u64),
    prepare: impl FnOnce(u32) -> Result<()>,
) -> Result<(u64, u64)> {
    traced_in_steps(tracker, config, count, work, prepare, |_, _| Ok(()))
}

/// The same, with something to do `meanwhile`.
fn traced_in_steps(
    tracker: &mut Tracker,
    mut config: Config,
    count: u64,
    work: impl FnOnce(u64),
    prepare: impl FnOnce(u32) -> Result<()>,
    meanwhile: impl FnOnce(&mut Tracker, SessionId) -> Result<()>,
) -> Result<(u64, u64)> {
    // SAFETY: the caller vouches for `work`.
    let mut child = unsafe {
        Child::fork(|_| {
            work(count);
            Ok(())
        })
    }?;
    config.recording.no_stacks = !config.recording.stacks;
    let (session, mut profiles) = assemble::begin(tracker, config, None)?;
    tracker.adopt(session.id, Targets::Running(&[child.pid]))?;
    prepare(child.pid)?;
    std::thread::scope(|scope| {
        // This returns only when the child has ended.
        let released = std::thread::Builder::new().spawn_scoped(scope, || child.release(0))?;
        meanwhile(tracker, session.id)?;
        anyhow::Ok(released.join().ok().context("the child was not released")??)
    })?;
    child.wait()?;
    tracker.await_exit(child.pid);
    tracker.end_and_wait(session.id);
    drop(session);

    let profile = profiles.next_snapshot().context("no profile")?.0.profile;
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
    let page = procfs::page_size() as usize;
    let len = count as usize * page;
    // SAFETY: the kernel chooses the place, and only this function uses the mapping.
    unsafe {
        let Ok(pages) =
            mm::mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE)
        else {
            return;
        };
        let _ = mm::madvise(pages, len, Advice::LinuxNoHugepage);
        for offset in (0..len).step_by(page) {
            pages.cast::<u8>().add(offset).read_volatile();
        }
        let _ = mm::munmap(pages, len);
    }
}

/// The engine's part of a call of a throttled or excluded function, without the way into the
/// library.
fn skipped_call_ps() -> Option<u64> {
    let (mut engine, site) = (Engine::new(Heap::default(), 0)?, Site::named(b"calibration"));
    engine.exclude(&site);
    engine.make_room_to_skip(&site).then(|| {
        fastest_ps(BOUNDARIES, |count| {
            for _ in 0..count {
                std::hint::black_box(&mut engine).try_skip(site.key);
                std::hint::black_box(&mut engine).try_end_skip(site.key);
            }
        })
    })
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
