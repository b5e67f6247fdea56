//! The calls of signal handlers that have interrupted a hook. They wait until that is done, so they
//! count, and take no time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use ktau_core::format::patch_plan::Hook;

use crate::calls::Call;
use crate::pages::Pages;

const CAPACITY: usize = 4096;

/// One that was never written has a key of 0.
type Event = (Hook, Call);

/// All zeros is one that has no room. Only its own thread uses it, but at any moment.
#[repr(C)]
pub struct Deferred {
    /// It goes on counting past the capacity.
    pub len: AtomicUsize,
    events: AtomicPtr<Event>,
}

impl Deferred {
    pub fn pages() -> Option<Pages> {
        Pages::new(CAPACITY * size_of::<Event>())
    }

    /// # Safety
    ///
    /// They must be from [`Deferred::pages`], and last until the next call of this.
    pub unsafe fn use_pages(&self, pages: Option<&Pages>) {
        self.events.store(pages.map_or(0, |pages| pages.addresses().start) as *mut Event, Relaxed);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub fn add(&self, hook: Hook, call: Call) {
        if let Some(place) = self.place(self.len.fetch_add(1, Relaxed)) {
            // SAFETY: the place is this call's alone.
            unsafe { place.write_volatile((hook, call)) };
        }
    }

    /// Gives each to `replay`, also those that come meanwhile. Returns how many found no room.
    pub fn take(&self, mut replay: impl FnMut(Hook, Call)) -> u64 {
        let (mut taken, mut lost) = (0, 0);
        while self.len.compare_exchange(taken, 0, Relaxed, Relaxed).is_err() {
            // SAFETY: the handler that wrote there has returned, or never will. Zeros are valid.
            match self.place(taken).map(|place| unsafe { place.replace(std::mem::zeroed()) }) {
                Some((hook, call)) if call.key != 0 => replay(hook, call),
                _ => lost += 1,
            }
            taken += 1;
        }
        lost
    }

    fn place(&self, index: usize) -> Option<*mut Event> {
        let events = self.events.load(Relaxed);
        (!events.is_null() && index < CAPACITY).then(|| events.wrapping_add(index))
    }
}
