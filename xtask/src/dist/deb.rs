//! The Debian package. It installs the service but does not enable it: who may profile is for the
//! administrator to decide.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::glibc;
use super::tree::{self, DESCRIPTION, DOCUMENTS, SUMMARY};
use crate::architecture::Architecture;
use crate::process::{Run, command};
use crate::programs::VERSION;
use crate::{notices, paths};

/// Makes the tree at `prefix` a package in `folder`, with gzip's `level` of compression.
pub fn make(
    prefix: &Path,
    architecture: Architecture,
    folder: &Path,
    level: u32,
) -> Result<PathBuf> {
    let root = prefix.with_file_name("deb");
    let (usr, control) = (root.join("usr"), root.join("DEBIAN"));
    tree::copy_to_usr(prefix, &usr)?;
    fs::create_dir_all(&control)?;
    fs::write(usr.join(DOCUMENTS).join("copyright"), copyright()?)?;
    let completions = usr.join("share/zsh");
    fs::rename(completions.join("site-functions"), completions.join("vendor-completions"))?;

    let architecture = architecture.debian_name();
    // dpkg-shlibdeps would name this machine's packages. Debian 10 has the second name.
    let libc = glibc::needed_by(&tree::linked_files(prefix)?)?;
    let dependencies = format!("libc6 (>= {libc}), libgcc-s1 | libgcc1");
    let usage = command("du").args(["--summarize", "-k", "usr"]).current_dir(&root).read()?;
    let fields = [
        ("Package", "ktau"),
        ("Version", VERSION),
        ("Architecture", architecture),
        ("Maintainer", "The ktau authors"),
        ("Installed-Size", usage.split_whitespace().next().context("du printed nothing")?),
        ("Depends", &dependencies),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", &format!("{SUMMARY}\n {}", DESCRIPTION.join("\n "))),
    ];
    let lines = fields.map(|(name, value)| format!("{name}: {value}\n"));
    fs::write(control.join("control"), lines.concat())?;

    // What a package of shared libraries owes to the loader, and to packages that link them.
    fs::write(control.join("triggers"), "activate-noawait ldconfig\n")?;
    let provided = ["libktau", "libktau_kokkos", "libktau_mpi", "libktau_openmp"]
        .map(|name| format!("{name} 0 ktau (>= {VERSION})\n"));
    fs::write(control.join("shlibs"), provided.concat())?;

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
