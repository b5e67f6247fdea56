//! Warns when the committed eBPF object is older than its sources.

use std::fs;
use std::path::Path;

#[path = "bpf/source_hash.rs"]
mod source_hash;

fn main() {
    let architecture = std::env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default();
    let inputs = format!("bpf/{architecture}.inputs");
    println!("cargo::rerun-if-changed={inputs}");
    let checkout = Path::new("..");
    // A packaged crate has the object but not its sources, so there is nothing to compare.
    let Ok(current) = source_hash::sources_line(checkout) else { return };
    for source in source_hash::SOURCES {
        println!("cargo::rerun-if-changed={}", checkout.join(source).display());
    }
    let recorded = fs::read_to_string(inputs).unwrap_or_default();
    if !recorded.lines().any(|line| line == current) {
        println!(
            "cargo::warning=the eBPF object is older than its sources: run `cargo xtask ebpf`"
        );
    }
}
