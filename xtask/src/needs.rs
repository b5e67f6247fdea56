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
    debian: &["g++", "git", "golang-go", "python3-dev", "shellcheck"],
    python: &["clang-format==23.1.8", "mypy==2.5.0", "ruff==0.17.8"],
    npm: &["@biomejs/biome@2.6.11", "typescript@7.1.2"],
};

/// For the tests that run on this machine's kernel.
pub const TESTS: Needs = Needs {
    debian: &[
        "binutils",
        "bpftool",
        "chromium",
        "clang-14",
        "cmake",
        "firefox-esr",
        "g++",
        "gfortran",
        "git",
        "golang-go",
        "iproute2",
        "libmpich-dev",
        "libomp-14-dev",
        "libopenmpi-dev",
        "libtrilinos-kokkos-dev",
        "libxml2",
        "make",
        "mount",
        // Debian ranks it below Open MPI, which therefore stays `mpicc` and `mpirun`.
        "mpich",
        "openmpi-bin",
        "pkgconf",
        "postgresql-client",
        "python3-dev",
        "python3-venv",
        "redis-tools",
        "slurm-client",
        "slurmctld",
        "slurmd",
        "sqlite3",
        "strace",
        "sudo",
        "tmux",
        "util-linux",
        "xz-utils",
    ],
    python: &["llnl-hatchet==2026.2.0", "pandas==2.3.3", "perfetto==0.59.1"],
    // The last series that runs on Debian 12's Node.js.
    npm: &["puppeteer-core@24.43.1"],
};

/// For `cargo xtask dist`, and for trying its packages.
pub const DIST: Needs = Needs {
    debian: &["binutils", "iproute2", "mount", "pkgconf", "python3-dev", "python3-venv", "rpm"],
    python: &[],
    npm: &[],
};

/// For building for aarch64 on another machine.
pub const FOR_AARCH64: Needs = Needs { debian: &["g++-aarch64-linux-gnu"], python: &[], npm: &[] };

/// For building for x86_64 on another machine.
pub const FOR_X86_64: Needs = Needs { debian: &["g++-x86-64-linux-gnu"], python: &[], npm: &[] };

/// For `cargo xtask fuzz`: libFuzzer is written in C++.
pub const FUZZ: Needs = Needs { debian: &["g++"], python: &[], npm: &[] };

/// For `cargo xtask wheel`.
pub const WHEEL: Needs = Needs { debian: &["python3-dev"], python: &[], npm: &[] };

/// For the tests in guests. Their kernels and busybox are unpacked, not installed.
pub const GUESTS: Needs = Needs {
    debian: &[
        "binutils",
        "cpio",
        "g++",
        "qemu-system-arm",
        "qemu-system-x86",
        "strace",
        "systemd",
        "util-linux",
    ],
    python: &[],
    npm: &[],
};

/// For `cargo xtask bench`: the peers, and the programs that are profiled.
pub const BENCH: Needs = Needs {
    debian: &[
        "binutils",
        "bpftool",
        "bpftrace",
        "g++",
        "libopenmpi-dev",
        "libxml2",
        "linux-perf",
        "openmpi-bin",
        "postgresql-client",
        "redis-tools",
        "strace",
        "uftrace",
    ],
    python: &[],
    npm: &[],
};

/// For `cargo xtask bench --against`.
pub const COMPARISON: Needs = Needs {
    debian: &["bpftool", "g++", "git", "libopenmpi-dev", "openmpi-bin", "redis-tools"],
    python: &[],
    npm: &[],
};
