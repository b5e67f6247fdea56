//! Leaves probed functions by panicking. It does not use the library.

use std::hint::black_box;
use std::time::Duration;
use std::{panic, process, thread};

#[inline(never)]
fn leaf() {
    if black_box(std::os::unix::process::parent_id()) != process::id() {
        panic::resume_unwind(Box::new(()));
    }
}

#[inline(never)]
fn mid() {
    leaf();
    println!("leaf returned");
}

#[inline(never)]
fn catcher() {
    let caught = (0..100).filter(|_| panic::catch_unwind(mid).is_err()).count();
    thread::sleep(Duration::from_millis(50));
    println!("caught {caught}");
}

fn main() {
    catcher();
}
