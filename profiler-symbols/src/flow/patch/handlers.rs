//! Reads the landing pads from a function's table of exception handlers (its LSDA), as GCC and LLVM
//! write it for all their languages.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader, constants};

/// Each with the code whose exceptions come to it. `None` if the table is of another form.
/// `start` is that of the code that it belongs to.
pub(super) fn landing_pads(table: &[u8], start: u64) -> Option<Vec<(u64, Range<u64>)>> {
    let mut input = EndianSlice::new(table, LittleEndian);
    if DwEhPe(input.read_u8().ok()?) != constants::DW_EH_PE_omit {
        return None;
    }
    if DwEhPe(input.read_u8().ok()?) != constants::DW_EH_PE_omit {
        let _offset_of_types = input.read_uleb128().ok()?;
    }
    let encoding = DwEhPe(input.read_u8().ok()?);
    let len = input.read_uleb128().ok()?;
    let mut call_sites = input.split(len as usize).ok()?;
    let mut pads = Vec::new();
    while !call_sites.is_empty() {
        let mut number = || match encoding {
            constants::DW_EH_PE_uleb128 => call_sites.read_uleb128().ok(),
            constants::DW_EH_PE_udata4 => call_sites.read_u32().ok().map(u64::from),
            _ => None,
        };
        let (offset, len, pad) = (number()?, number()?, number()?);
        let _action = call_sites.read_uleb128().ok()?;
        let from = start.saturating_add(offset);
        pads.extend((pad != 0).then(|| (start.wrapping_add(pad), from..from.saturating_add(len))));
    }
    Some(pads)
}
