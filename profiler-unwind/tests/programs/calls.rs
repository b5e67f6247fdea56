#[inline(never)]
fn inner() {
    std::hint::black_box(std::os::unix::process::parent_id());
}

#[inline(never)]
fn outer() {
    inner();
    std::hint::black_box(());
}

fn main() {
    outer();
    std::hint::black_box(());
}
