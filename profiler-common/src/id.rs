//! Numbers that name things. None of them is 0, so an `Option` of one takes the same 32 bits and
//! zeroed memory holds `None`.

use core::fmt;
use core::num::NonZeroU32;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
        #[repr(transparent)]
        pub struct $name(NonZeroU32);

        impl $name {
            /// `None` for 0.
            #[inline(always)]
            pub const fn new(number: u32) -> Option<Self> {
                match NonZeroU32::new(number) {
                    Some(number) => Some(Self(number)),
                    None => None,
                }
            }

            #[inline(always)]
            pub const fn get(self) -> u32 {
                self.0.get()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        // SAFETY: it is transparent over `NonZeroU32`, so an `Option` of it is any 32 bits.
        #[cfg(feature = "decode")]
        unsafe impl bytemuck::ZeroableInOption for $name {}
        // SAFETY: as above.
        #[cfg(feature = "decode")]
        unsafe impl bytemuck::PodInOption for $name {}
    };
}

id! {
    /// A followed thread: an index into the array of [`Task`](crate::task::Task)s. It is reused
    /// once the daemon has dealt with the thread's end.
    Handle
}

id! {
    /// A slot's chunk times [`CHUNK_SLOTS`](crate::slot::CHUNK_SLOTS), plus its index there. Chunk
    /// 0 is never installed.
    SlotId
}

id! {
    /// One profile in the making.
    SessionId
}

id! {
    /// A task that held a CPU while a followed thread waited for it. This is the id in the key of
    /// that wait, and at least [`FIRST_TASK`](crate::key::culprit::FIRST_TASK).
    CulpritId
}
