//! The kernel's figures for this process.

/// The text of a file such as `/proc/self/status`. Reading it allocates.
pub struct Status(String);

impl Status {
    pub fn of_process() -> Self {
        Self::read("/proc/self/status")
    }

    pub fn read(path: &str) -> Self {
        let may_read = !super::is_sandboxed();
        let bytes = may_read.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Sizes are in KiB.
    pub fn number(&self, name: &str) -> Option<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_whitespace().next()?.parse().ok()
    }
}
