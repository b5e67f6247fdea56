//! The Rust interface at work. As in the C workloads, known work is a number of getppid calls.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::num::ParseIntError;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, panic, thread};

fn getppids(count: u32) {
    (0..count).for_each(|_| _ = black_box(parent_id()));
}

#[ktau::profile]
fn load() {
    getppids(10);
    for _ in 0..3 {
        ktau::scope!("parse");
        getppids(20);
    }
}

#[ktau::profile]
fn early_return(text: &str) -> Result<u32, ParseIntError> {
    let count = text.parse()?;
    getppids(count);
    Ok(count)
}

fn nested() {
    load();
    assert!(early_return("none").is_err() && early_return("7").is_ok());
    getppids(1);
}

#[ktau::profile]
fn leaf() {
    getppids(1);
    panic::resume_unwind(Box::new(()));
}

#[ktau::profile]
fn mid() {
    leaf();
}

#[ktau::profile]
fn outer() {
    let caught = (0..100).filter(|_| panic::catch_unwind(mid).is_err()).count();
    thread::sleep(Duration::from_millis(50));
    println!("caught {caught}");
}

struct Destructor;

impl Drop for Destructor {
    fn drop(&mut self) {
        ktau::scope!("destructor");
        getppids(4);
    }
}

/// One destructor is registered before the thread's first region and one after, so whatever ktau
/// keeps for the thread goes away between them, if it does.
fn teardown() {
    thread_local! {
        static EARLY: Destructor = const { Destructor };
        static LATE: Destructor = const { Destructor };
    }
    let body = || {
        EARLY.with(|_| ());
        load();
        LATE.with(|_| ());
    };
    thread::spawn(body).join().expect("the thread does not panic");
}

/// Has a region around each allocation, once that is switched on.
struct ProfiledAllocator(AtomicBool);

#[global_allocator]
static ALLOCATOR: ProfiledAllocator = ProfiledAllocator(AtomicBool::new(false));

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for ProfiledAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.0.load(Relaxed) {
            ktau::scope!("allocate");
            getppids(1);
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The program's very first region lies in its allocator.
fn allocator() {
    ALLOCATOR.0.store(true, Relaxed);
    (0..100).for_each(|number| drop(black_box(Box::new(number))));
    ALLOCATOR.0.store(false, Relaxed);
}

fn main() {
    if env::var_os("WORKLOAD_WAITS").is_some() {
        println!("ready");
        io::stdin().lines().next();
    }
    match env::args().nth(1).as_deref() {
        Some("nested") => nested(),
        Some("panics") => outer(),
        Some("teardown") => teardown(),
        Some("allocator") => allocator(),
        mode => panic!("no such mode: {mode:?}"),
    }
}
