//! The Debian package. It installs the service but does not enable it: who may profile is for the
//! administrator to decide.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::VERSION;
use super::tree::{BINARIES, DOCUMENTS, UNIT};
use crate::process::{Run, command};
use crate::{notices, paths};

const DESCRIPTION: &str = "\
merged kernel and user profiler
 Tells for each function how much of its time was user code, and how much was
 which part of the kernel. Holds ktaud, ktau, the library and its headers.";

/// Moves the tree at `prefix` into a package in `folder`, with gzip's `level` of compression.
pub fn make(prefix: &Path, folder: &Path, level: u32) -> Result<PathBuf> {
    let root = prefix.with_file_name("root");
    let (usr, control) = (root.join("usr"), root.join("DEBIAN"));
    fs::create_dir_all(&control)?;
    fs::rename(prefix, &usr)?;

    let unit = usr.join(UNIT);
    fs::write(&unit, fs::read_to_string(&unit)?.replace("/usr/local/", "/usr/"))?;
    fs::write(usr.join(DOCUMENTS).join("copyright"), copyright()?)?;
    let completions = usr.join("share/zsh");
    fs::rename(completions.join("site-functions"), completions.join("vendor-completions"))?;

    let architecture = command("dpkg").arg("--print-architecture").read()?;
    let usage = command("du").args(["--summarize", "-k", "usr"]).current_dir(&root).read()?;
    let fields = [
        ("Package", "ktau"),
        ("Version", VERSION),
        ("Architecture", &architecture),
        ("Maintainer", "The ktau authors"),
        ("Installed-Size", usage.split_whitespace().next().context("du printed nothing")?),
        ("Depends", &dependencies(&usr, &prefix.with_file_name("source"))?),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", DESCRIPTION),
    ];
    let lines = fields.map(|(name, value)| format!("{name}: {value}\n"));
    fs::write(control.join("control"), lines.concat())?;

    let sums = "find usr -type f | sort | xargs md5sum > DEBIAN/md5sums";
    command("sh").args(["-c", sums]).current_dir(&root).run()?;
    // Whatever the umask was.
    command("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(&root).run()?;

    let deb = folder.join(format!("ktau_{VERSION}_{architecture}.deb"));
    let mut build = command("dpkg-deb");
    build.args(["--root-owner-group", "-Zgzip", &format!("-z{level}"), "--build"]);
    build.arg(root).arg(&deb).read()?;
    Ok(deb)
}

fn copyright() -> Result<String> {
    let mit = fs::read_to_string(paths::checkout().join("LICENSE-MIT"))?;
    Ok(format!(
        "ktau is under the MIT licence below or, at your option, the Apache License 2.0, which is in\n\
         /usr/share/common-licenses/Apache-2.0. The notices of the code that its binaries link are in\n\
         /usr/{DOCUMENTS}/{}.\n\n{mit}",
        notices::FILE
    ))
}

/// The packages of the libraries that the binaries use, in the versions that have their symbols.
fn dependencies(usr: &Path, scratch: &Path) -> Result<String> {
    // The tool insists on running in a source package.
    fs::create_dir_all(scratch.join("debian"))?;
    fs::write(scratch.join("debian/control"), "")?;
    let linked = BINARIES.iter().filter(|name| !name.ends_with(".a")).map(|name| usr.join(name));
    let line = command("dpkg-shlibdeps").arg("-O").args(linked).current_dir(scratch).read()?;
    Ok(line.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps found nothing")?.to_owned())
}
