//! What a scope costs in Rust, beside its floors and, with the feature `tracy`, beside Tracy's.

use std::hint::black_box;
use std::time::Instant;

const BATCHES: usize = 101;
const CALLS: u32 = 10_000;

type Batch = fn() -> f64;

#[inline(never)]
fn empty() {
    black_box(());
}

#[inline(never)]
fn cycles() {
    // SAFETY: the instruction has no effect but its result.
    black_box(unsafe { (std::arch::x86_64::_rdtsc(), std::arch::x86_64::_rdtsc()) });
}

#[inline(never)]
fn scope() {
    ktau::scope!("scope");
    black_box(());
}

#[cfg(feature = "tracy")]
#[inline(never)]
fn tracy() {
    let _span = tracy_client::span!("scope");
    black_box(());
}

fn batch_ns(operation: impl Fn()) -> f64 {
    let started = Instant::now();
    (0..CALLS).for_each(|_| operation());
    started.elapsed().as_nanos() as f64 / f64::from(CALLS)
}

fn main() {
    #[cfg(feature = "tracy")]
    let _client = tracy_client::Client::start();
    let batches: &[(&str, Batch)] = &[
        ("empty", || batch_ns(empty)),
        ("cycles", || batch_ns(cycles)),
        ("scope", || batch_ns(scope)),
        #[cfg(feature = "tracy")]
        ("tracy", || batch_ns(tracy)),
    ];
    let mut figures = vec![Vec::new(); batches.len()];
    for _ in 0..BATCHES {
        figures.iter_mut().zip(batches).for_each(|(figures, (_, batch))| figures.push(batch()));
    }
    for (figures, (name, _)) in figures.iter_mut().zip(batches) {
        figures.sort_by(f64::total_cmp);
        println!("{name} {:.3}", figures[BATCHES / 4]);
    }
}
