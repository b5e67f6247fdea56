//! Debian's PostgreSQL, nginx and Prometheus for the tests. They are unpacked in the tools directory, since
//! installing them would start services.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::{Run, command, step};
use crate::{paths, setup};

pub fn unpack() -> Result<()> {
    unpack_postgres()?;
    unpack_programs("nginx", "usr/sbin", &paths::nginx()?)?;
    unpack_programs("prometheus", "usr/bin", &paths::prometheus()?)
}

fn unpack_programs(package: &str, inside: &str, programs: &Path) -> Result<()> {
    if programs.exists() || !setup::is_debian() {
        return Ok(());
    }
    step(&format!("unpack {package}"), || unpack_package(package, inside, programs))
}

fn unpack_postgres() -> Result<()> {
    let programs = paths::postgres()?;
    if programs.exists() || !setup::is_debian() {
        return Ok(());
    }
    step("unpack PostgreSQL", || {
        setup::update_apt();
        let needs = command("apt-cache").args(["depends", "postgresql"]).read()?;
        let version = needs.lines().find_map(|line| line.split_once("Depends: postgresql-"));
        let (_, version) = version.context("apt knows no PostgreSQL")?;
        let inside = format!("usr/lib/postgresql/{version}/bin");
        unpack_package(&format!("postgresql-{version}"), &inside, &programs)
    })
}

/// Unpacks beside `programs`, which becomes a link to the package's folder `inside`.
fn unpack_package(package: &str, inside: &str, programs: &Path) -> Result<()> {
    let folder = programs.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    setup::download(package, &folder)?;
    let unpack = "dpkg-deb --extract ./*.deb . && rm ./*.deb";
    command("sh").args(["-c", unpack]).current_dir(folder).run()?;
    Ok(symlink(inside, programs)?)
}
