//! Debian packages for the guests. They are unpacked in the tools directory, since installing them
//! would change how this machine boots.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::{Run, command};
use crate::{paths, setup};

/// The newest cloud kernel of a series that apt knows.
pub fn kernel(series: &str) -> Result<PathBuf> {
    let package = newest_kernel(series).or_else(|_| {
        setup::update_apt();
        newest_kernel(series)
    })?;
    let release = package.trim_start_matches("linux-image-").trim_end_matches("-unsigned");
    let file = format!("boot/vmlinuz-{release}");
    file_of(&package, &file)
}

pub fn busybox() -> Result<PathBuf> {
    // Debian 13 moved it.
    file_of("busybox-static", "bin/busybox")
        .or_else(|_| file_of("busybox-static", "usr/bin/busybox"))
}

fn newest_kernel(series: &str) -> Result<String> {
    let pattern = format!(r"^linux-image-{}\..*-cloud-amd64-unsigned$", series.replace('.', r"\."));
    let found = command("apt-cache").args(["search", "--names-only", &pattern]).read()?;
    let packages = found.lines().filter_map(|line| line.split(' ').next());
    let numbers = |name: &&str| -> Vec<u64> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    let newest = packages.max_by_key(numbers).map(str::to_owned);
    newest.with_context(|| format!("apt knows no Linux {series}; Debian 12 has both 6.1 and 6.12"))
}

/// One file of a package, fetched if it is not here yet.
fn file_of(package: &str, file: &str) -> Result<PathBuf> {
    let folder = paths::tools()?.join("guest").join(package);
    if !folder.join(file).exists() {
        let download = folder.join("download");
        fs::create_dir_all(&download)?;
        let extracted = extract(package, file, &download).and_then(|extracted| {
            fs::create_dir_all(folder.join(file).with_file_name(""))?;
            Ok(fs::rename(extracted, folder.join(file))?)
        });
        fs::remove_dir_all(download)?;
        extracted.with_context(|| format!("cannot get {file} from {package}"))?;
    }
    Ok(folder.join(file))
}

fn extract(package: &str, file: &str, folder: &Path) -> Result<PathBuf> {
    setup::download(package, folder)?;
    let unpack = r#"dpkg-deb --fsys-tarfile ./*.deb | tar --extract "./$1""#;
    command("sh").args(["-c", unpack, "sh", file]).current_dir(folder).run()?;
    Ok(folder.join(file))
}
