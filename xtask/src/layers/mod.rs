//! `cargo xtask lint layers`: within every crate, imports run one way.
//!
//! A module imports another if it names an item that the other defines, by any path and through
//! any re-export. Method calls are not seen, since resolving them takes the compiler.

mod imports;
mod rules;
mod source;
#[cfg(test)]
mod tests;

use std::fs;

use anyhow::{Result, ensure};

use self::rules::Layers;
use self::source::Crate;
use crate::{metadata, paths};

const WORKSPACES: [&str; 3] = ["Cargo.toml", "fuzz/Cargo.toml", "profiler-ebpf/Cargo.toml"];

/// The crates whose top-level modules are layers, by their root files.
const LAYERED: [(&str, Layers); 3] = [
    (
        "profiler-client/src/lib.rs",
        &[
            &["sys"],
            &["process"],
            &["config"],
            &["recorder"],
            &["session"],
            &["runtime"],
            &["api"],
            &["ffi"],
        ],
    ),
    (
        "profiler-core/src/lib.rs",
        &[
            &["fingerprint", "text"],
            &["elf_note", "glob", "near", "units"],
            &["os"],
            &["model"],
            &["engine"],
            &["driver"],
            &["format"],
        ],
    ),
    (
        "profiler-user/src/lib.rs",
        &[
            &["log"],
            &["os"],
            &["arch"],
            &["model"],
            &["bpf"],
            &["waits"],
            &["aggregate", "probes", "stacks", "tracker"],
            &["session"],
            &["commands"],
        ],
    ),
];

pub fn check() -> Result<()> {
    let mut roots = Vec::new();
    for manifest in WORKSPACES {
        for package in metadata::packages(&format!("--no-deps --manifest-path {manifest}"))? {
            for target in package.targets {
                roots.push(target.src_path.strip_prefix(paths::checkout())?.to_owned());
            }
        }
    }
    for (root, _) in LAYERED {
        ensure!(roots.contains(&root.into()), "{} names {root}, which is no crate", file!());
    }

    let mut faults = Vec::new();
    for root in roots {
        let source = Crate::read(&root, &|file| fs::read_to_string(paths::checkout().join(file)))?;
        let imports = imports::of(&source);
        let mut found = rules::circles(&imports);
        if let Some((_, layers)) = LAYERED.iter().find(|(file, _)| root.as_os_str() == *file) {
            found.extend(rules::against_layers(&source, &imports, layers));
        }
        faults.extend(found.iter().map(|fault| format!("{}: {fault}", root.display())));
    }
    ensure!(faults.is_empty(), "{}\n\nThe layers are declared in {}", faults.join("\n"), file!());
    Ok(())
}
