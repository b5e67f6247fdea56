//! Loops whose body the verifier checks once, however often it runs.
//!
//! Older verifiers take whatever the body reads from the stack to be the same each time, so all that
//! it changes must lie in maps.

/// Whether a loop goes on.
#[repr(u64)]
pub enum Next {
    Continue = 0,
    Break = 1,
}

/// What a loop works on. A global function cannot be given a pointer, and finds it by its number.
#[cfg(feature = "baseline")]
pub trait Numbered: Sized {
    fn to_number(&mut self) -> u32;
    fn from_number(number: u32) -> Option<Self>;
}

/// `repeat!(times, subject: Type, body)` calls `body(0, subject)`, `body(1, subject)` and so on, at
/// most `times` times, which is 4,096 or less.
#[cfg(not(feature = "baseline"))]
macro_rules! repeat {
    ($times:expr, $subject:ident: $type:ty, $body:ident) => {{
        extern "C" fn turn(index: u32, subject: &mut $type) -> $crate::repeat::Next {
            $body(index, *subject)
        }
        let (times, mut subject): (u32, $type) = ($times, $subject);
        let (turn, subject) = (turn as *mut _, (&raw mut subject).cast());
        // SAFETY: the helper passes its third argument on to the function.
        unsafe { aya_ebpf::helpers::generated::bpf_loop(times, turn, subject, 0) };
    }};
}

/// The verifier walks each turn of an ordinary loop. So there are two short ones, one in the other,
/// whose bodies are global functions.
#[cfg(feature = "baseline")]
macro_rules! repeat {
    ($times:expr, $subject:ident: $type:ty, $body:ident) => {{
        use $crate::repeat::{Next, Numbered, TURNS_AT_ONCE, count_up};
        #[unsafe(export_name = concat!(module_path!(), "::", stringify!($body), "::turn"))]
        #[inline(never)]
        extern "C" fn turn(index: u32, number: u32) -> u32 {
            let next = <$type>::from_number(number).map_or(Next::Break, |it| $body(index, it));
            ktau_common::shared::opaque(next as u32)
        }
        #[unsafe(export_name = concat!(module_path!(), "::", stringify!($body), "::turns"))]
        #[inline(never)]
        extern "C" fn turns(first: u32, times: u32, number: u32) -> u32 {
            count_up(first, 1, times, |index| turn(index, number))
        }
        let (times, mut subject): (u32, $type) = ($times, $subject);
        let number = subject.to_number();
        // The compiler keeps one of these where it knows how large `times` can be.
        if times <= TURNS_AT_ONCE {
            count_up(0, 1, times, |index| turn(index, number));
        } else {
            count_up(0, TURNS_AT_ONCE, times, |first| turns(first, times, number));
        }
    }};
}

pub(crate) use repeat;

#[cfg(feature = "baseline")]
pub const TURNS_AT_ONCE: u32 = 64;

/// Calls `turn` with `first`, `first + step` and so on below `end`, while it gives 0. Not 0 if the
/// loop around this one is to end too.
#[cfg(feature = "baseline")]
#[inline(always)]
pub fn count_up(first: u32, step: u32, end: u32, turn: impl Fn(u32) -> u32) -> u32 {
    use ktau_common::shared::opaque;
    let goes_on = |index: u32| opaque(end) > index && turn(index) == 0;
    opaque((0..TURNS_AT_ONCE).any(|count| !goes_on(first.wrapping_add(count * step))).into())
}
