//! Debian packages for the guests. They are unpacked in the tools directory, since installing them
//! would change how this machine boots.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::suite;
use crate::process::{Run, command};
use crate::{paths, setup};

/// The newest cloud kernel of a series that apt knows.
pub fn kernel(series: &str) -> Result<PathBuf> {
    let package = newest_kernel(series).or_else(|_| {
        setup::update_apt();
        newest_kernel(series)
    })?;
    let release =
        package.trim_start_matches(|c: char| !c.is_ascii_digit()).trim_end_matches("-unsigned");
    file_of(&package, &format!("boot/vmlinuz-{release}"), suite::of_series(series))
}

pub fn busybox() -> Result<PathBuf> {
    // Debian 13 moved it.
    file_of("busybox-static", "bin/busybox", None)
        .or_else(|_| file_of("busybox-static", "usr/bin/busybox", None))
}

fn newest_kernel(series: &str) -> Result<String> {
    let number = series.replace('.', r"\.");
    // Since Linux 6.19 the image has a package of its own.
    let pattern = format!(
        r"^linux-(image-{number}\..*-cloud-amd64-unsigned|binary-{number}\..*-cloud-amd64)$"
    );
    let of_suite = suite::of_series(series).map(|suite| suite::apt("apt-cache", suite));
    let found = of_suite
        .transpose()?
        .unwrap_or_else(|| command("apt-cache"))
        .args(["search", "--names-only", &pattern])
        .read()?;
    newest(&found)
        .with_context(|| format!("apt knows no Linux {series}; try 5.10, 6.1, 6.12 or 7.0"))
}

/// Of the packages that `apt-cache search` has found, the one with the highest numbers in its name.
pub fn newest(found: &str) -> Option<String> {
    let packages = found.lines().filter_map(|line| line.split(' ').next());
    let numbers = |name: &&str| -> Vec<u64> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    packages.max_by_key(numbers).map(str::to_owned)
}

/// One file of a package, fetched if it is not here yet.
fn file_of(package: &str, file: &str, suite: Option<&str>) -> Result<PathBuf> {
    let folder = paths::tools()?.join("guest").join(package);
    if !folder.join(file).exists() {
        let download = folder.join("download");
        fs::create_dir_all(&download)?;
        let extracted = extract(package, file, suite, &download).and_then(|extracted| {
            fs::create_dir_all(folder.join(file).with_file_name(""))?;
            Ok(fs::rename(extracted, folder.join(file))?)
        });
        fs::remove_dir_all(download)?;
        extracted.with_context(|| format!("cannot get {file} from {package}"))?;
    }
    Ok(folder.join(file))
}

fn extract(package: &str, file: &str, suite: Option<&str>, folder: &Path) -> Result<PathBuf> {
    match suite {
        Some(suite) => suite::apt("apt-get", suite)?
            .args(["-qq", "download", package])
            .current_dir(folder)
            .run()?,
        None => setup::download(package, folder)?,
    }
    let unpack = r#"dpkg-deb --fsys-tarfile ./*.deb | tar --extract "./$1""#;
    command("sh").args(["-c", unpack, "sh", file]).current_dir(folder).run()?;
    Ok(folder.join(file))
}
