//! The code and the constants that stay for the process's life: those of the program, and of the
//! libraries that it started with. There an address always means the same function or text.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_core::os::loaded;

/// Further libraries count as if they could be unloaded, which is only slower.
const MAX_OBJECTS: usize = 32;

struct Range {
    start: AtomicUsize,
    len: AtomicUsize,
}

/// The program's is the first. One of length 0 ends the list.
static RANGES: [Range; MAX_OBJECTS] =
    [const { Range { start: AtomicUsize::new(0), len: AtomicUsize::new(0) } }; _];

impl Range {
    #[inline(always)]
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start.load(Relaxed)) < self.len.load(Relaxed)
    }
}

#[inline(always)]
pub fn program_holds(address: usize) -> bool {
    RANGES[0].holds(address)
}

#[inline]
pub fn holds(address: usize) -> bool {
    RANGES.iter().take_while(|range| range.len.load(Relaxed) != 0).any(|range| range.holds(address))
}

/// Call once, at start-up. The loader lists what `dlopen` brings after itself, so all that it lists
/// before itself is permanent.
pub fn find_objects() {
    // SAFETY: it takes a number.
    let (loader, mut found) = (unsafe { libc::getauxval(libc::AT_BASE) } as usize, 0);
    loaded::for_each(|object| {
        let segments = object.segments(libc::PT_LOAD);
        let constant = segments.take_while(|(_, header)| header.p_flags & libc::PF_W == 0);
        if let Some(all) = constant.map(|it| it.0).reduce(|all, next| all.start..next.end) {
            RANGES[found].start.store(all.start, Relaxed);
            RANGES[found].len.store(all.len(), Relaxed);
            found += 1;
        }
        // Without a loader, only the program is sure to stay.
        match loader == 0 || loader == object.bias() || found == MAX_OBJECTS {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
}
