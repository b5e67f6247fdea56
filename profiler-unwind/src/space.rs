//! Which file's code lies where in a process.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::{Frame, Object};

#[derive(Clone, Debug)]
struct Mapping {
    end: u64,
    bias: u64,
    object: Arc<Object>,
}

/// The mappings of code of one process.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// By their start. None overlap.
    mappings: BTreeMap<u64, Mapping>,
}

impl AddressSpace {
    /// Replaces whatever was mapped at these addresses. See [`Object::bias`].
    pub fn map(&mut self, addresses: Range<u64>, object: Arc<Object>, bias: u64) {
        if addresses.is_empty() {
            return;
        }
        let below_end = self.mappings.range(..addresses.end).rev();
        let overlapping: Vec<(u64, Mapping)> = below_end
            .take_while(|(_, old)| old.end > addresses.start)
            .map(|(&start, old)| (start, old.clone()))
            .collect();
        for (start, old) in overlapping {
            self.mappings.remove(&start);
            if start < addresses.start {
                self.mappings.insert(start, Mapping { end: addresses.start, ..old.clone() });
            }
            if old.end > addresses.end {
                self.mappings.insert(addresses.end, old);
            }
        }
        self.mappings.insert(addresses.start, Mapping { end: addresses.end, bias, object });
    }

    /// Maps all of a file's code, as a loader does.
    pub fn load(&mut self, object: &Arc<Object>, bias: u64) {
        for code in object.code() {
            let addresses = code.start.wrapping_add(bias)..code.end.wrapping_add(bias);
            self.map(addresses, Arc::clone(object), bias);
        }
    }

    /// The file whose code lies at an address of the process, and the address in that file.
    pub fn find(&self, address: u64) -> Option<(&Arc<Object>, u64)> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then(|| (&mapping.object, address.wrapping_sub(mapping.bias)))
    }

    /// The name and the addresses of the static variable at an address of the process.
    pub fn variable(&self, address: u64) -> Option<(String, Range<u64>)> {
        self.objects().find_map(|(object, bias)| {
            let (name, within) = object.variable(address.wrapping_sub(bias))?;
            Some((name, within.start.wrapping_add(bias)..within.end.saturating_add(bias)))
        })
    }

    /// Whether any of these addresses is mapped.
    pub fn overlaps(&self, addresses: &Range<u64>) -> bool {
        let last = self.mappings.range(..addresses.end).next_back();
        last.is_some_and(|(_, mapping)| mapping.end > addresses.start)
    }

    /// The file of each mapping, with its bias.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = (&Arc<Object>, u64)> {
        self.mappings.values().map(|mapping| (&mapping.object, mapping.bias))
    }

    pub(crate) fn frame(&self, address: u64) -> Frame {
        match self.find(address) {
            Some((object, address)) => Frame::Native { object: Arc::clone(object), address },
            None => Frame::Generated(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_replaces_just_what_it_covers() {
        let mut space = AddressSpace::default();
        for (name, addresses) in [("a", 10..50), ("b", 60..70), ("c", 20..30), ("d", 45..65)] {
            space.map(addresses, Arc::new(Object::unreadable(name.into())), 0);
        }
        let at = |address| space.find(address).map_or("", |(it, _)| it.path().to_str().unwrap());
        let found = [9, 10, 19, 20, 29, 30, 44, 45, 64, 65, 69, 70].map(at);
        assert_eq!(found, ["", "a", "a", "c", "c", "a", "a", "d", "d", "b", "b", ""]);
    }
}
