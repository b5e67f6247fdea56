//! Finds the kernel's per-CPU variables.

use std::collections::HashMap;

use super::btf::Layouts;

pub enum PerCpuVariables<'a> {
    Btf(HashMap<&'a [u8], u32>),
    /// The text of `/proc/kallsyms`, since Linux 5.10 leaves them out of its BTF.
    Symbols(String),
}

impl<'a> PerCpuVariables<'a> {
    pub fn read(layouts: &Layouts<'a>) -> Self {
        match layouts.per_cpu_variables() {
            variables if !variables.is_empty() => Self::Btf(variables),
            _ => Self::Symbols(std::fs::read_to_string("/proc/kallsyms").unwrap_or_default()),
        }
    }

    /// Within a CPU's own area.
    pub fn offset(&self, name: &str) -> Option<u64> {
        match self {
            Self::Btf(variables) => variables.get(name.as_bytes()).map(|&offset| offset.into()),
            Self::Symbols(symbols) => {
                let line = symbols.lines().find(|line| line.split(' ').nth(2) == Some(name))?;
                // An address that the kernel hides reads as 0.
                u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&offset| offset != 0)
            }
        }
    }
}
