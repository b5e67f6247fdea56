//! Debian's arm64 kernels and programs. apt gets a state directory of its own for them, so this
//! machine's configuration stays as it is.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::debian::newest;
use crate::paths;
use crate::process::{Run, command, step};

/// What the name of such a guest begins with.
pub const PREFIX: &str = "arm64-";

/// With all that they depend on, these hold what the guests borrow and the workloads load.
const PACKAGES: &[&str] =
    &["busybox-static", "libasan8", "libstdc++6", "libtsan2", "strace", "systemd", "util-linux"];

/// The newest kernel of a series, such as `6.1`, or `6.12-16k` for pages of that size.
pub fn kernel(name: &str) -> Result<PathBuf> {
    let (series, flavour) = match name.split_once('-') {
        Some((series, pages)) => (series, format!("arm64-{pages}")),
        None => (name, "cloud-arm64".to_owned()),
    };
    let folder = unpacked(&format!("linux-{name}"), |download| {
        let pattern =
            format!(r"^linux-image-{}\..*-{flavour}-unsigned$", series.replace('.', r"\."));
        let found = apt("apt-cache")?.args(["search", "--names-only", &pattern]).read()?;
        let package = newest(&found).with_context(|| format!("apt knows no {PREFIX}{name}"))?;
        apt("apt-get")?.args(["download", &package]).current_dir(download).run()?;
        Ok(vec!["--wildcards", "./boot/vmlinuz-*"])
    })?;
    Ok(fs::read_dir(folder.join("boot"))?.next().context("the package has no kernel")??.path())
}

/// A folder that has the files of [`PACKAGES`], as if it were a machine's root.
pub fn system() -> Result<PathBuf> {
    unpacked(&PACKAGES.join("_"), |download| {
        let mut apt = apt("apt-get")?;
        apt.arg("-o").arg(format!("Dir::Cache::Archives={}", download.path().display()));
        apt.args(["install", "--download-only", "--yes", "--no-install-recommends"]);
        apt.args(PACKAGES).run()?;
        Ok(Vec::new())
    })
}

/// The folder `name`. At first use it gets the contents of the packages that `fetch` downloads, or
/// those that the arguments for tar which that returns select.
fn unpacked(
    name: &str,
    fetch: impl FnOnce(&TempDir) -> Result<Vec<&'static str>>,
) -> Result<PathBuf> {
    let folder = state()?.with_file_name(name);
    if !folder.exists() {
        step(&format!("fetch {name} for arm64"), || {
            // One unreachable source among many need not matter: a missing package is noticed later.
            if let Err(error) = apt("apt-get")?.arg("update").run() {
                eprintln!("warning: {error:#}");
            }
            let download = TempDir::new_in(state()?)?;
            let selection = fetch(&download)?;
            let unpack = r#"mkdir files; for deb in *.deb; do
                dpkg-deb --fsys-tarfile "$deb" | tar --extract --directory files "$@"; done"#;
            command("sh")
                .args(["-ec", unpack, "sh"])
                .args(selection)
                .current_dir(&download)
                .run()?;
            Ok(fs::rename(download.path().join("files"), &folder)?)
        })?;
    }
    Ok(folder)
}

fn state() -> Result<PathBuf> {
    Ok(paths::tools()?.join("guest/arm64/apt"))
}

/// A program of apt, on an arm64 machine that has nothing installed.
fn apt(program: &str) -> Result<Command> {
    let state = state()?;
    fs::create_dir_all(state.join("lists/partial"))?;
    fs::write(state.join("status"), "")?;
    let state = state.display();
    let mut apt = command(program);
    for option in [
        &format!("Dir::State={state}"),
        &format!("Dir::State::status={state}/status"),
        &format!("Dir::Cache={state}"),
        "APT::Architecture=arm64",
        "APT::Architectures=arm64",
        // As root, apt would warn that its own user cannot write here.
        "APT::Sandbox::User=root",
        "Debug::NoLocking=true",
    ] {
        apt.args(["-o", option]);
    }
    apt.arg("-qq");
    Ok(apt)
}
