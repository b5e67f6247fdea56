//! Builds another commit of ktau, to hold this checkout against it. The results are kept in the
//! tools directory, so each commit is built once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::paths;
use crate::process::{Run, cargo, command, step};
use crate::programs::Profile;

/// The commit of the release that later ones must stay compatible with.
pub const RELEASED: &str = "35449f7";

/// What is kept of a build, with the link that a library's SONAME may need.
const PRODUCTS: &str = "ktau ktaud libktau*.a libktau*.so* examples/bench_scopes";

/// Where the build of `revision` is or will be. Its sources lie in `../source`.
pub fn folder(revision: &str, profile: &Profile) -> Result<PathBuf> {
    let commit = commit(revision)?;
    Ok(paths::tools()?.join("revisions").join(commit).join(profile.folder()))
}

/// Builds `revision` unless that has been done, and returns its [`folder`].
pub fn build(revision: &str, profile: &Profile) -> Result<PathBuf> {
    let folder = folder(revision, profile)?;
    if folder.exists() {
        return Ok(folder);
    }
    let home = folder.with_file_name("");
    fs::create_dir_all(&home)?;
    // Another checkout may be building it too.
    let lock = File::open(&home)?;
    lock.lock()?;
    if !folder.exists() {
        step(&format!("build {revision}"), || {
            let source = home.join("source");
            export(&commit(revision)?, &source)?;
            let scratch = TempDir::with_prefix_in("build-", &home)?;
            let built = compile(&source, scratch.path(), profile)?;
            let kept = scratch.path().join("kept");
            let keep = format!(r#"mkdir "$1" && cp --archive --parents {PRODUCTS} "$1""#);
            command("sh").args(["-c", &keep, "sh"]).arg(&kept).current_dir(built).run()?;
            Ok(fs::rename(kept, &folder)?)
        })?;
    }
    Ok(folder)
}

fn commit(revision: &str) -> Result<String> {
    let mut git = command("git");
    git.args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    git.arg(format!("{revision}^{{commit}}")).read().with_context(|| {
        format!("this clone has no commit {revision}; a shallow one needs `git fetch --unshallow`")
    })
}

fn export(commit: &str, source: &Path) -> Result<()> {
    fs::create_dir_all(source)?;
    let script = r#"git archive "$1" | tar --extract --no-same-owner --directory "$2""#;
    command("bash").args(["-o", "pipefail", "-c", script, "bash", commit]).arg(source).run()
}

/// Returns the folder that has the results.
fn compile(source: &Path, target: &Path, profile: &Profile) -> Result<PathBuf> {
    let built = target.join(profile.folder());
    copy_dependencies(&paths::target().join(profile.folder()), &built)?;
    let targets = "--workspace --lib --bins --example bench_scopes";
    let mut cargo = cargo(&format!("build --locked {} {targets}", profile.flag()));
    cargo.env("CARGO_TARGET_DIR", target).env("CARGO_INCREMENTAL", "0");
    cargo.current_dir(source).run()?;
    Ok(built)
}

/// Starts a build directory with the dependencies that another has compiled. The two commits cannot
/// share one, in which cargo would give their own crates the same file names.
fn copy_dependencies(from: &Path, to: &Path) -> Result<()> {
    for part in [".fingerprint", "build", "deps"] {
        let Ok(entries) = fs::read_dir(from.join(part)) else { continue };
        let is_dependency = |name: &str| {
            // Executables, which have no extension, are this checkout's programs and tests.
            !name.contains("ktau") && (part != "deps" || name.contains('.'))
        };
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let names: Vec<_> = names.filter(|name| is_dependency(name)).collect();
        fs::create_dir_all(to.join(part))?;
        for names in names.chunks(1000) {
            let mut copy = command("cp");
            copy.args(["--archive", "--target-directory"]).arg(to.join(part)).args(names);
            copy.current_dir(from.join(part)).run()?;
        }
    }
    Ok(())
}
