//! Other releases of Debian, for their kernels. apt gets lists of its own for each, and the machine's
//! stay as they are.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::paths;
use crate::process::{Run, command};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The release that has a series of Linux, unless Debian 12 has it.
pub fn of_series(series: &str) -> Option<&'static str> {
    match series.split('.').next()? {
        "5" => Some("bullseye"),
        "6" => None,
        _ => Some("trixie-backports"),
    }
}

/// `apt-get` or `apt-cache`, for a release on the mirror that this machine uses.
pub fn apt(program: &str, suite: &str) -> Result<Command> {
    let folder = paths::tools()?.join("guest").join(suite);
    let in_folder = |program| {
        let mut apt = command(program);
        let places = [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "none"),
            ("State::Lists", "lists"),
            ("Cache", "cache"),
        ];
        for (option, place) in places {
            apt.arg("-o").arg(format!("Dir::{option}={}", folder.join(place).display()));
        }
        apt.args(["-o", "APT::Sandbox::User=root"]);
        apt
    };
    let is_updated = folder.join("updated");
    if !is_updated.exists() {
        let mirrors = command("apt-get")
            .args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
            .read()?;
        let mirror =
            mirrors.lines().next().context("apt has no mirror of Debian: run `apt-get update`")?;
        ["lists/partial", "cache", "none"]
            .iter()
            .try_for_each(|it| fs::create_dir_all(folder.join(it)))?;
        fs::write(
            folder.join("sources.list"),
            format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"),
        )?;
        in_folder("apt-get").args(["-qq", "update"]).run()?;
        fs::write(is_updated, "")?;
    }
    Ok(in_folder(program))
}
