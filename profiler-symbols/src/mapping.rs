//! A part of a file in a process's memory.

/// One line of `/proc/PID/maps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address in the process.
    pub start: u64,
    /// One past the last.
    pub end: u64,
    /// The file offset of `start`.
    pub offset: u64,
    /// Whether it may run as code.
    pub executable: bool,
}

impl Mapping {
    /// Where this mapping puts a file offset, if it covers it.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let address = self.start.checked_add(file_offset.checked_sub(self.offset)?)?;
        (address < self.end).then_some(address)
    }
}
