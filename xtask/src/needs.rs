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
    debian: &["g++", "git", "shellcheck"],
    python: &["mypy==2.5.0", "ruff==0.17.8"],
    npm: &["@biomejs/biome@2.6.11", "typescript@7.1.2"],
};

/// For the tests that run on this machine's kernel.
pub const TESTS: Needs = Needs {
    debian: &[
        "binutils",
        "bpftool",
        "chromium",
        "cmake",
        "g++",
        "gfortran",
        "golang-go",
        "iproute2",
        "libopenmpi-dev",
        "libxml2",
        "make",
        "mount",
        "openmpi-bin",
        "pkgconf",
        "postgresql-client",
        "python3-venv",
        "redis-tools",
        "strace",
        "sudo",
        "tmux",
        "util-linux",
    ],
    python: &["llnl-hatchet==2026.2.0", "pandas==2.3.3", "perfetto==0.59.1"],
    npm: &[],
};

/// For `cargo xtask dist`, and for trying its packages.
pub const DIST: Needs = Needs {
    debian: &["binutils", "dpkg-dev", "iproute2", "mount", "pkgconf", "python3-venv"],
    python: &[],
    npm: &[],
};

/// For `cargo xtask wheel`.
pub const WHEEL: Needs = Needs { debian: &["python3"], python: &[], npm: &[] };

/// For the tests in guests. Their kernels and busybox are unpacked, not installed.
pub const GUESTS: Needs = Needs { debian: &["cpio", "qemu-system-x86"], python: &[], npm: &[] };

/// For `cargo xtask bench`: the peers, and the programs that are profiled.
pub const BENCH: Needs = Needs {
    debian: &[
        "binutils",
        "bpftool",
        "bpftrace",
        "g++",
        "libopenmpi-dev",
        "linux-perf",
        "openmpi-bin",
        "redis-tools",
        "strace",
        "uftrace",
    ],
    python: &[],
    npm: &[],
};
