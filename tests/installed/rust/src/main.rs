//! Built against the packaged crates by `cargo xtask dist --check`.

#[ktau::profile(name = "work")]
fn main() {
    for _ in 0..25 {
        std::hint::black_box(std::os::unix::process::parent_id());
    }
}
