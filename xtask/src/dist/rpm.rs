//! The RPM package. Like Debian's, it installs the service but does not enable it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tree::{self, DESCRIPTION, DOCUMENTS, SUMMARY};
use crate::architecture::Architecture;
use crate::process::{Run, command};
use crate::programs::VERSION;

/// What ktau owns below `/usr`. The folders around it are the system's.
const FILES: [&str; 12] = [
    "bin/*",
    "include/*",
    "lib/systemd/system/*",
    "lib64/cmake/ktau",
    "lib64/libktau*",
    "lib64/pkgconfig/*",
    "share/bash-completion/completions/*",
    DOCUMENTS,
    "share/fish/vendor_completions.d/*",
    "share/ktau",
    "share/man/man1/*",
    "share/zsh/site-functions/*",
];

/// Makes the tree at `prefix` a package in `folder`, with gzip's `level` of compression.
pub fn make(
    prefix: &Path,
    architecture: Architecture,
    folder: &Path,
    level: u32,
) -> Result<PathBuf> {
    let top = prefix.with_file_name("rpm");
    let (root, specification) = (top.join("root"), top.join("ktau.spec"));
    let usr = root.join("usr");
    tree::copy_to_usr(prefix, &usr)?;
    move_libraries(&usr)?;
    fs::write(&specification, text())?;

    let name = format!("ktau-{VERSION}-1.{}.rpm", architecture.name());
    let mut build = command("rpmbuild");
    build.args(["-bb", "--quiet", "--target", &format!("{}-linux", architecture.name())]);
    for definition in [
        &format!("_topdir {}", top.display()),
        &format!("_dbpath {}", top.join("database").display()),
        &format!("_rpmdir {}", folder.display()),
        &format!("_rpmfilename {name}"),
        &format!("_binary_payload w{level}.gzdio"),
        "_buildhost localhost",
        "_build_id_links none",
    ] {
        build.args(["--define", definition]);
    }
    build.arg("--buildroot").arg(root).arg(specification).read()?;
    Ok(folder.join(name))
}

/// These systems keep libraries in `lib64`, and find dependencies only in executable ones.
fn move_libraries(usr: &Path) -> Result<()> {
    let script =
        "mkdir lib64 && mv lib/libktau* lib/cmake lib/pkgconfig lib64 && chmod a+x lib64/*.0";
    command("sh").args(["-c", script]).current_dir(usr).run()?;
    tree::replace_in(&usr.join("lib64/pkgconfig/ktau.pc"), "}/lib\n", "}/lib64\n")?;
    tree::replace_in(&usr.join("lib64/cmake/ktau/ktau-config.cmake"), "}/lib/", "}/lib64/")
}

fn text() -> String {
    let (description, files) = (DESCRIPTION.join("\n"), FILES.join("\n/usr/"));
    format!(
        "Name: ktau\nVersion: {VERSION}\nRelease: 1\nSummary: {SUMMARY}\n\
         License: MIT OR Apache-2.0\n\n\
         %description\n{description}\n\n\
         %post -p /sbin/ldconfig\n%postun -p /sbin/ldconfig\n\n\
         %files\n%defattr(-, root, root)\n/usr/{files}\n"
    )
}
