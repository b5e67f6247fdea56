//! A program that asks what its own code costs. Run it alone, and then under ktaud.

use std::hint::black_box;
use std::os::unix::process::parent_id;

#[global_allocator]
static ALLOCATOR: ktau::Allocator = ktau::Allocator(std::alloc::System);

#[ktau::profile(kind = ktau::Kind::Wrapper, labels = &["scalar"])]
fn fill(bytes: usize) {
    black_box(vec![0_u8; bytes]);
    black_box(parent_id());
}

fn main() {
    ktau::collect();
    // The first allocation of a size may make the allocator ask the kernel for memory.
    fill(100);
    ktau::reset();

    let (_, pure) = ktau::measure(|| (1..=100).sum::<u64>());
    let ((), filling) = ktau::measure(|| (0..3).for_each(|_| fill(100)));
    println!("pure: {:?} system calls", pure.syscalls());
    println!("fill: {:?} system calls, {:?} allocated", filling.syscalls(), filling.allocations());

    let snapshot = ktau::snapshot();
    if let Some(fill) = snapshot.find("fill") {
        println!("{} calls, {:?} system calls", fill.calls(), fill.total().syscalls());
    }
    eprint!("{snapshot}");
}
