//! A thread's open calls, each with its stack pointer, which is the same at the entry and the exit.

use std::ptr::null_mut;

use crate::library::{self, ktau};
use crate::pages::{PAGE, Pages};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub stack_pointer: usize,
    pub key: u64,
}

/// Lies below the outermost call, and is never left.
const BOTTOM: Call = Call { stack_pointer: usize::MAX - 1, key: 0 };
/// A signal handler's own stack may lie above the calls that it has interrupted. Its calls get an
/// odd stack pointer just below theirs, so that each call's is at most its caller's.
pub const IS_ELSEWHERE: usize = 1;

/// The stubs take the usual entry and exit themselves. Both pointers are null until it has room.
#[repr(C)]
pub struct Calls {
    /// The innermost call, and the last place for one.
    pub top: *mut Call,
    pub last: *mut Call,
    pages: Option<Pages>,
}

impl Calls {
    pub const NONE: Self = Self { top: null_mut(), last: null_mut(), pages: None };

    /// Opens a call, after ending those that it shows to be over, unless it is `in_handler`.
    pub fn enter(&mut self, mut call: Call, in_handler: bool) {
        if !in_handler {
            self.unwind_below(call.stack_pointer + 1);
        }
        let caller = self.innermost().stack_pointer;
        if caller <= call.stack_pointer {
            call.stack_pointer = (caller - 1) | IS_ELSEWHERE;
        }
        if self.top == self.last && !self.grow() {
            (ktau().count_reentered)(1);
        } else if (ktau().enter)(call.key) {
            // SAFETY: the next place is in the pages.
            unsafe { self.top.add(1).write(call) };
            self.top = self.top.wrapping_add(1);
        }
    }

    /// An exit without its entry is ignored: it is that of a fiber that was switched away from, or
    /// other code has jumped into the function.
    pub fn leave(&mut self, call: Call) {
        let is_meant = |open: &Call| {
            open.key == call.key
                && (open.stack_pointer == call.stack_pointer
                    || open.stack_pointer & IS_ELSEWHERE != 0)
        };
        let mut below =
            self.open().iter().rev().take_while(|it| it.stack_pointer <= call.stack_pointer);
        if let Some(inner) = below.position(is_meant) {
            (0..inner).for_each(|_| self.unwind());
            self.pop();
            (ktau().leave)(call.key);
        }
    }

    /// Ends the innermost calls that lie lower on the stack or elsewhere. A signal handler on a stack
    /// of its own ends none.
    pub fn unwind_below(&mut self, stack_pointer: usize) {
        let is_over = |calls: &Self| {
            let open = calls.innermost().stack_pointer;
            open < stack_pointer || open & IS_ELSEWHERE != 0
        };
        if is_over(self) && !(ktau().is_on_alternate_stack)() {
            while is_over(self) {
                self.unwind();
            }
        }
    }

    fn innermost(&self) -> Call {
        self.open().last().copied().unwrap_or(BOTTOM)
    }

    fn pop(&mut self) {
        self.top = self.top.wrapping_sub(1);
    }

    fn unwind(&mut self) {
        let key = self.innermost().key;
        self.pop();
        (ktau().unwind)(key);
    }

    /// Outermost first, beginning with the bottom.
    fn open(&self) -> &[Call] {
        let Some(pages) = self.pages.as_ref() else { return &[] };
        let first = pages.addresses().start as *const Call;
        // SAFETY: all up to `top` have been written.
        unsafe { std::slice::from_raw_parts(first, self.top.offset_from_unsigned(first) + 1) }
    }

    fn grow(&mut self) -> bool {
        let len = self.pages.as_ref().map_or(PAGE, |pages| 2 * pages.addresses().len());
        library::quietly(|| {
            let Some(mut pages) = (!(ktau().is_sandboxed)()).then(|| Pages::new(len)).flatten()
            else {
                return;
            };
            // Otherwise the page faults would count as some function's.
            pages.bytes().fill(0);
            let open = if self.pages.is_some() { self.open() } else { &[BOTTOM] };
            let first = pages.addresses().start as *mut Call;
            // SAFETY: the new pages have room for more than those.
            unsafe {
                first.copy_from_nonoverlapping(open.as_ptr(), open.len());
                let (top, last) = (open.len() - 1, len / size_of::<Call>() - 1);
                *self = Self { top: first.add(top), last: first.add(last), pages: Some(pages) };
            }
        });
        self.top != self.last
    }
}
