//! Everything that the tasks need beyond stable Rust and a C compiler. [`crate::setup`] installs
//! what is missing, and puts the Python and npm programs on the `PATH` of lints and tests.

/// The packages that one task needs.
pub struct Needs {
    /// Debian packages.
    pub debian: &'static [&'static str],
    /// Python packages, as `name==version`, for a virtual environment in the tools directory.
    pub python: &'static [&'static str],
    /// npm packages, as `name@version`, for the tools directory.
    pub npm: &'static [&'static str],
}

/// For `cargo xtask lint`.
pub const LINT: Needs = Needs {
    debian: &["git", "shellcheck"],
    python: &[],
    npm: &["@biomejs/biome@2.6.11", "typescript@7.1.2"],
};

/// For the tests that run on this machine's kernel.
pub const TESTS: Needs = Needs {
    debian: &[
        "binutils",
        "bpftool",
        "chromium",
        "g++",
        "golang-go",
        "mount",
        "redis-tools",
        "strace",
        "sudo",
        "util-linux",
    ],
    python: &["llnl-hatchet==2026.2.0", "pandas==2.3.3"],
    npm: &[],
};

/// For the tests in guests. Their kernels and busybox are unpacked, not installed.
pub const GUESTS: Needs = Needs { debian: &["cpio", "qemu-system-x86"], python: &[], npm: &[] };
