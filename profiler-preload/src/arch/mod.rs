//! Takes and passes on calls whose arguments are all integers or pointers.
//!
//! Each of those fills one register or stack slot. So a table that says how many there are can stand
//! in for the headers, on which implementations disagree.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;

/// The places in a [`Frame`] that follow the registers and the saved frame pointer.
const RETURN_ADDRESS: usize = IN_REGISTERS + 1;
const ON_STACK: usize = RETURN_ADDRESS + 1;
const MOST_ARGUMENTS: usize = 14;

/// The arguments of a call that has yet to return.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const usize);

impl Frame {
    /// An address within the instruction that made the call.
    #[inline]
    pub fn caller(self) -> usize {
        // SAFETY: `enter` has laid the frame out so.
        unsafe { *self.0.add(RETURN_ADDRESS) }.wrapping_sub(1)
    }

    /// The upper half of an `int` is undefined.
    ///
    /// # Safety
    ///
    /// The caller's stack must reach that far, as it does if there is such an argument.
    #[inline]
    pub unsafe fn argument(self, index: usize) -> usize {
        let place = if index < IN_REGISTERS { index } else { index - IN_REGISTERS + ON_STACK };
        // SAFETY: the caller vouches for it.
        unsafe { *self.0.add(place) }
    }

    /// The first `count` of them, and no more than 14.
    ///
    /// # Safety
    ///
    /// As for [`Frame::argument`].
    #[inline]
    pub unsafe fn arguments(self, count: usize) -> Arguments {
        let (mut words, count) = ([0; MOST_ARGUMENTS], count.min(MOST_ARGUMENTS));
        // SAFETY: `enter` has saved all the registers, and the caller vouches for the rest.
        unsafe {
            words[..IN_REGISTERS].copy_from_slice(&*self.0.cast::<[usize; IN_REGISTERS]>());
            for (index, word) in words.iter_mut().enumerate().take(count).skip(IN_REGISTERS) {
                *word = self.0.add(index - IN_REGISTERS + ON_STACK).read_volatile();
            }
        }
        Arguments { words, count }
    }

    /// Calls `function` with `first`, and then all `count` arguments from the fourth on.
    ///
    /// # Safety
    ///
    /// There must be that many, and the function must take them.
    #[inline]
    pub unsafe fn call_with_rest(self, function: usize, first: [usize; 2], count: usize) -> usize {
        // SAFETY: the caller vouches for it.
        unsafe {
            let rest = |index| if index < count { self.argument(3 + index) } else { 0 };
            let registers: [usize; IN_REGISTERS] =
                std::array::from_fn(|index| if index < 2 { first[index] } else { rest(index - 2) });
            let stack = self.0.wrapping_add(ON_STACK + 1);
            call(function, registers.as_ptr(), stack, count.saturating_sub(IN_REGISTERS - 2))
        }
    }
}

/// A copy of a call's arguments.
pub struct Arguments {
    pub words: [usize; MOST_ARGUMENTS],
    count: usize,
}

impl Arguments {
    /// # Safety
    ///
    /// The function must take these.
    #[inline]
    pub unsafe fn pass_to(&self, function: usize) -> usize {
        let (registers, stack) = self.words.split_at(IN_REGISTERS);
        let on_stack = self.count.saturating_sub(IN_REGISTERS);
        // SAFETY: the caller vouches for the function.
        unsafe { call(function, registers.as_ptr(), stack.as_ptr(), on_stack) }
    }
}

/// # Safety
///
/// The function must take these, or the first few of them.
#[inline]
pub unsafe fn call_with<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    let mut registers = [0; IN_REGISTERS];
    registers[..N].copy_from_slice(&arguments);
    // SAFETY: the caller vouches for the function.
    unsafe { call(function, registers.as_ptr(), std::ptr::null(), 0) }
}
