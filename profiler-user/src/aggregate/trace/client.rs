//! A linked thread's ring of marks, and the memory that they refer to.

use std::fs::File;
use std::io;
use std::sync::Arc;

use ktau_core::format::trace::ring::{self, Ring};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::aggregate::arena;

pub struct Client {
    arena: Arc<File>,
    ring: *const Ring,
}

// SAFETY: it owns its mapping, which consists of atomics.
unsafe impl Send for Client {}

impl Client {
    pub fn map(arena: Arc<File>) -> io::Result<Self> {
        let (len, writable) = (size_of::<Ring>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses a free place.
        let ring = unsafe {
            let anywhere = std::ptr::null_mut();
            mm::mmap(anywhere, len, writable, MapFlags::SHARED, &arena, ring::OFFSET as u64)
        }?;
        Ok(Self { arena, ring: ring.cast() })
    }

    pub fn ring(&self) -> &Ring {
        // SAFETY: the memfd is sealed against shrinking, and any bytes are a valid ring.
        unsafe { &*self.ring }
    }

    pub fn fetch(&self, offset: usize, len: usize) -> Option<Vec<u8>> {
        arena::fetch(&self.arena, offset, len)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's, and nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.ring.cast_mut().cast(), size_of::<Ring>()) };
    }
}
