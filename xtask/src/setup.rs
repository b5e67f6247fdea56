//! Installs what [`crate::needs`] lists, and the parts of the Rust toolchain. Whatever is there
//! already is left alone, so a second run is quick and needs no network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::needs::Needs;
use crate::process::{Run, as_root, cargo, command, step};
use crate::{paths, pythons};

/// Installs those of `needs` that are missing.
pub fn install(needs: &Needs) -> Result<()> {
    debian_packages(needs.debian)?;
    python_packages(needs.python)?;
    npm_packages(needs.npm)
}

/// The search path that has every installed program.
pub fn path() -> Result<OsString> {
    let (python, npm) =
        (python_environment()?.join("bin"), npm_prefix()?.join("node_modules/.bin"));
    path_with([
        python,
        npm,
        paths::postgres()?,
        paths::nginx()?,
        paths::prometheus()?,
        pythons::programs()?,
    ])
}

/// The caller's search path, after `folders` and before the administrator's.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let all = folders.into_iter().chain(env::split_paths(&inherited));
    Ok(env::join_paths(all.chain(["/usr/sbin", "/sbin"].map(PathBuf::from)))?)
}

/// The root of the Rust toolchain.
pub fn sysroot() -> Result<PathBuf> {
    Ok(command("rustc").args(["--print", "sysroot"]).read()?.into())
}

/// Adds a component unless `evidence`, a path in the toolchain, shows that it is there.
pub fn rust_component(name: &str, evidence: &str) -> Result<()> {
    if sysroot()?.join(evidence).exists() {
        return Ok(());
    }
    step(&format!("install {name}"), || command("rustup").args(["component", "add", name]).run())
}

/// Adds the standard library for another machine.
pub fn rust_target(target: &str) -> Result<()> {
    rust_component(&format!("rust-std-{target}"), &format!("lib/rustlib/{target}/lib"))
}

/// Installs a crate's program of the same name, and returns the folder that holds it.
pub fn cargo_program(name: &str, version: &str) -> Result<PathBuf> {
    let root = paths::tools()?.join(format!("{name}-{version}"));
    let folder = root.join("bin");
    if !folder.join(name).exists() {
        // Such tools run for seconds, so optimising them would cost more time than it saves.
        let mut install = cargo(&format!("install {name}@{version} --locked --debug --root"));
        install.arg(&root).env("CARGO_PROFILE_DEV_DEBUG", "false");
        step(&format!("install {name} {version}"), || install.run())?;
    }
    Ok(folder)
}

/// Refreshes apt's lists, once in a run.
pub fn update_apt() {
    static UPDATE: Once = Once::new();
    UPDATE.call_once(|| {
        // One unreachable source among many need not matter: a missing package is noticed later.
        if let Err(error) = apt_get().arg("update").run() {
            eprintln!("warning: {error:#}");
        }
    });
}

pub fn is_debian() -> bool {
    Path::new("/etc/debian_version").exists()
}

/// Fetches a Debian package into `folder`, without installing it.
pub fn download(package: &str, folder: &Path) -> Result<()> {
    update_apt();
    // As root, apt would warn that its own user cannot write here.
    let options = ["-qq", "-o", "APT::Sandbox::User=root", "download", package];
    command("apt-get").args(options).current_dir(folder).run()
}

fn apt_get() -> Command {
    let mut apt = as_root("apt-get", &[("DEBIAN_FRONTEND", "noninteractive".into())]);
    apt.args(["-qq", "-o", "DPkg::Lock::Timeout=300"]);
    apt
}

fn debian_packages(packages: &[&str]) -> Result<()> {
    if !is_debian() {
        if !packages.is_empty() {
            eprintln!("note: this is not Debian; install these yourself: {}", packages.join(" "));
        }
        return Ok(());
    }
    let is_installed = |package: &str| {
        let mut query = command("dpkg-query");
        query.args(["--show", "--showformat=${db:Status-Status}", package]).stderr(Stdio::null());
        query.output().is_ok_and(|output| output.stdout.starts_with(b"installed"))
    };
    let missing: Vec<_> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    step(&format!("install {}", missing.join(" ")), || {
        update_apt();
        apt_get().args(["install", "--yes", "--no-install-recommends"]).args(&missing).run()
    })
}

fn python_environment() -> Result<PathBuf> {
    Ok(paths::tools()?.join("python"))
}

fn python_packages(packages: &[&str]) -> Result<()> {
    let environment = python_environment()?;
    install_once(&environment, packages, "==", |missing| {
        let pip = environment.join("bin/pip");
        if !pip.exists() {
            debian_packages(&["python3-venv"])?;
            command("python3").args(["-m", "venv"]).arg(&environment).run()?;
        }
        command(pip).args(["install", "--quiet", "--disable-pip-version-check"]).args(missing).run()
    })
}

fn npm_prefix() -> Result<PathBuf> {
    Ok(paths::tools()?.join("npm"))
}

fn npm_packages(packages: &[&str]) -> Result<()> {
    let prefix = npm_prefix()?;
    install_once(&prefix, packages, "@", |missing| {
        // Debian's npm conflicts with the one that other builds of Node.js bring along.
        if command("npm").arg("--version").output().is_err() {
            debian_packages(&["npm"])?;
        }
        let mut npm = command("npm");
        npm.args(["install", "--no-audit", "--no-fund", "--save-exact", "--prefix"]);
        npm.arg(&prefix).args(missing).run()
    })
}

/// Calls `install` with the packages that the list kept in `folder` does not have yet.
fn install_once(
    folder: &Path,
    packages: &[&str],
    version_mark: &str,
    install: impl FnOnce(&[&str]) -> Result<()>,
) -> Result<()> {
    let list = folder.join("installed.txt");
    let installed = fs::read_to_string(&list).unwrap_or_default();
    let is_missing = |package: &&str| !installed.lines().any(|line| line == *package);
    let missing: Vec<_> = packages.iter().copied().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let name = |package: &str| package.rsplit_once(version_mark).map(|(name, _)| name.to_owned());
    let names: Vec<_> = missing.iter().map(|package| name(package)).collect();
    ensure!(!names.contains(&None), "one of these lacks a version: {}", missing.join(" "));
    step(&format!("install {}", missing.join(" ")), || install(&missing))?;
    let kept = installed.lines().filter(|line| !names.contains(&name(line)));
    let lines: Vec<_> = kept.chain(missing.iter().copied()).collect();
    fs::write(&list, lines.join("\n")).with_context(|| format!("cannot write {}", list.display()))
}
