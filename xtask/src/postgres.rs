//! Debian's PostgreSQL server for the tests. It is unpacked in the tools directory, since
//! installing it would create a database and start a service.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::process::{Run, command, step};
use crate::{paths, setup};

/// The folder of `initdb`, `postgres` and `pgbench`, once they are unpacked.
pub fn programs() -> Result<PathBuf> {
    Ok(paths::tools()?.join("postgresql/bin"))
}

pub fn unpack() -> Result<()> {
    let programs = programs()?;
    if programs.exists() || !setup::is_debian() {
        return Ok(());
    }
    step("unpack PostgreSQL", || {
        setup::update_apt();
        let needs = command("apt-cache").args(["depends", "postgresql"]).read()?;
        let version = needs.lines().find_map(|line| line.split_once("Depends: postgresql-"));
        let (_, version) = version.context("apt knows no PostgreSQL")?;
        let folder = programs.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        setup::download(&format!("postgresql-{version}"), &folder)?;
        let unpack =
            r#"dpkg-deb --extract ./*.deb . && rm ./*.deb && ln -s "usr/lib/postgresql/$1/bin""#;
        command("sh").args(["-c", unpack, "sh", version]).current_dir(folder).run()
    })
}
