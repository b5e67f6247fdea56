//! The licence notices of the code that ktau's binaries link, from each crate's own files.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use spdx::{Expression, ParseMode};

use crate::architecture::Architecture;
use crate::ebpf;
use crate::metadata::{self, Package};
use crate::programs::PRODUCT;

/// What the packages call the notices.
pub const FILE: &str = "THIRD-PARTY-NOTICES";

/// Licences that ask no more of a binary than a notice.
const ALLOWED: &[&str] =
    &["Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "Unicode-3.0", "Zlib"];
/// Licences whose terms the packages have anyway, so that a crate may come without them.
const OURS: &[&str] = &["Apache-2.0", "MIT"];
/// How the names of the files with notices begin.
const NOTICE_FILES: &[&str] =
    &["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE", "UNLICENSE"];

const INTRODUCTION: &str = "\
ktau's binaries link the crates below, each under the licence beside it. Their notices follow.

They also link Rust's standard library (MIT OR Apache-2.0), copyright The Rust Project Developers.
The notices of its parts come with Rust, as share/doc/rust/COPYRIGHT-library.html.
";

/// The notices for `libktau` alone.
pub fn of_library() -> Result<String> {
    text(&linked("Cargo.toml", "-p ktau", "host-tuple")?)
}

/// The notices for all programs and libraries, and for the eBPF object inside ktaud.
pub fn of_product(architecture: Architecture) -> Result<String> {
    let mut crates = linked("Cargo.toml", PRODUCT, &architecture.rust_target())?;
    crates.extend(linked("profiler-ebpf/Cargo.toml", "", ebpf::TARGET)?);
    crates.sort_by_key(title);
    crates.dedup_by_key(|package| title(package));
    text(&crates)
}

/// The crates by others that end up in the binaries of `selection`.
fn linked(manifest: &str, selection: &str, target: &str) -> Result<Vec<Package>> {
    let workspace = format!("--locked --manifest-path {manifest}");
    let edges = "--edges normal,no-proc-macro";
    let linked = metadata::tree(&format!("{workspace} {selection} {edges} --target {target}"))?;
    let mut packages = metadata::packages(&format!("{workspace} --filter-platform {target}"))?;
    packages.retain(|package| {
        package.source.is_some()
            && linked.contains(&(package.name.clone(), package.version.clone()))
    });
    Ok(packages)
}

fn title(package: &Package) -> String {
    format!("{} {}", package.name, package.version)
}

fn text(crates: &[Package]) -> Result<String> {
    let mut text = format!("{INTRODUCTION}\n");
    // Most crates share their texts with others, but for the spacing.
    let mut shared = BTreeMap::<String, (Vec<String>, String)>::new();
    for package in crates {
        let (title, licence) = (title(package), package.license.as_deref().unwrap_or("no licence"));
        ensure!(
            can_be_met(licence, ALLOWED),
            "{title} is under {licence}: do without it, or allow that in {}",
            file!()
        );
        text += &format!("{title}: {licence}\n");
        for notice in notices(package, licence).with_context(|| format!("no notice of {title}"))? {
            let words = notice.split_whitespace().collect();
            shared.entry(words).or_insert((Vec::new(), notice)).0.push(title.clone());
        }
    }
    let mut notices: Vec<_> = shared.into_values().collect();
    notices.sort();
    for (titles, notice) in notices {
        let rule = "=".repeat(80);
        text += &format!("\n{rule}\n{}\n{rule}\n\n{}\n", titles.join("\n"), notice.trim_end());
    }
    Ok(text)
}

/// Whether `licences` are enough for an SPDX expression, or for cargo's older form with slashes.
fn can_be_met(expression: &str, licences: &[&str]) -> bool {
    Expression::parse_mode(expression, ParseMode::LAX).is_ok_and(|expression| {
        expression.evaluate(|term| term.license.id().is_some_and(|id| licences.contains(&id.name)))
    })
}

fn notices(package: &Package, licence: &str) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for entry in fs::read_dir(package.folder())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if NOTICE_FILES.iter().any(|start| name.starts_with(start)) {
            notices.push(fs::read_to_string(entry.path()).with_context(|| name)?);
        }
    }
    if notices.is_empty() {
        ensure!(can_be_met(licence, OURS), "it has no file with the terms of {licence}");
        notices.push(credit(package, licence)?);
    }
    Ok(notices)
}

/// For a crate with no licence file: whom its source and its manifest name.
fn credit(package: &Package, licence: &str) -> Result<String> {
    let source = fs::read_to_string(package.folder().join("src/lib.rs"))?;
    let comments = source.lines().filter_map(|line| line.strip_prefix("// "));
    let copyrights = comments.filter(|comment| comment.starts_with("Copyright")).map(String::from);
    let authors = package.authors.iter().map(|author| format!("By {author}"));
    let lines: Vec<_> = copyrights.chain(authors).collect();
    Ok(format!(
        "{}\n\nUnder {licence}. The crate has no licence file: the terms are those in ktau's own\n\
         LICENSE-MIT or LICENSE-APACHE.",
        lines.join("\n")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_allowed_choice_is_enough_and_every_condition_counts() {
        for (expression, is_allowed) in [
            ("MIT", true),
            ("Unlicense/MIT", true),
            ("GPL-3.0-only OR Apache-2.0", true),
            ("(MIT OR Apache-2.0) AND Unicode-3.0", true),
            ("MIT AND GPL-3.0-only", false),
            ("MPL-2.0", false),
            ("no licence", false),
        ] {
            assert_eq!(can_be_met(expression, ALLOWED), is_allowed, "{expression}");
        }
    }
}
