//! A hash of the sources of the eBPF object, shared by `cargo xtask ebpf`, which records it, and
//! the daemon's build script, which compares it.

use std::path::Path;
use std::{fs, io};

/// What the object is built from, relative to the root of the checkout.
pub const SOURCES: [&str; 4] = [
    "profiler-common/src",
    "profiler-ebpf/Cargo.lock",
    "profiler-ebpf/Cargo.toml",
    "profiler-ebpf/src",
];

/// The line of the object's `.inputs` file that stands for the sources now in `checkout`.
pub fn sources_line(checkout: &Path) -> io::Result<String> {
    let mut contents = Vec::new();
    for source in SOURCES {
        append(checkout, Path::new(source), &mut contents)?;
    }
    // FNV-1a: unlike the standard library's hasher, it is the same in every Rust release.
    let hash = contents.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    Ok(format!("sources {hash:016x}"))
}

fn append(checkout: &Path, relative: &Path, contents: &mut Vec<u8>) -> io::Result<()> {
    let path = checkout.join(relative);
    if !path.is_dir() {
        contents.extend(relative.as_os_str().as_encoded_bytes());
        contents.extend(fs::read(path)?);
        return Ok(());
    }
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    for child in names.iter().map(|name| relative.join(name)) {
        // Leaves out editors' backups and the like.
        if checkout.join(&child).is_dir() || child.extension().is_some_and(|end| end == "rs") {
            append(checkout, &child, contents)?;
        }
    }
    Ok(())
}
