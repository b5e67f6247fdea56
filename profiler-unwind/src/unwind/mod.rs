//! Walks a copied stack from its innermost frame to its root.

mod state;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use self::state::State;
pub use self::state::{Place, StackCopy};
use crate::arch::{Arch, Native};
use crate::rule::{Cfa, Rule, Saved, WORD};
use crate::{AddressSpace, Frame, Object, Registers};

/// A deeper stack is cut.
pub const MAX_FRAMES: usize = 16_384;
const MAX_CACHED_RULES: usize = 1 << 16;
const LARGE_FRAME_BYTES: u64 = 32 << 10;
/// Room at the top of a frame for the registers that its function has saved.
const SAVED_REGISTERS_BYTES: u64 = 256;

/// A frame that is not worth copying whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LargeFrame {
    /// The part that unwinding does not read. It begins at the stack pointer of an innermost frame,
    /// and otherwise just above an address in the function.
    pub unread: Range<u64>,
    /// Its function's code, in the process.
    pub function: Range<u64>,
}

/// What a stack turned out to be.
#[derive(Clone, Debug, Default)]
pub struct Unwound {
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// Whether the last frame is the root of the stack.
    pub is_whole: bool,
    /// The words that led to the frames, in the order of their use, so that each one's place
    /// follows from those before it. Any stack of the process that has the same instruction and
    /// stack pointers, the same link register if there is one, and these words has the same frames.
    /// `None` if other registers mattered.
    pub evidence: Option<Vec<(Place, u64)>>,
    /// The innermost first.
    pub large_frames: Vec<LargeFrame>,
}

/// Remembers the rule of each instruction that it has met.
pub struct Unwinder {
    rules: HashMap<(u64, u64), Option<Rule>>,
    frameless: Rule,
    by_frame_pointer: Rule,
}

impl Default for Unwinder {
    fn default() -> Self {
        Self {
            rules: HashMap::default(),
            frameless: Native::rule_of_size(0),
            by_frame_pointer: Rule::new(
                Cfa::Register(Native::FRAME_POINTER, 2 * WORD as i64),
                vec![
                    (Native::RETURN_ADDRESS, Saved::At(-(WORD as i64))),
                    (Native::FRAME_POINTER, Saved::At(-2 * WORD as i64)),
                ],
            ),
        }
    }
}

impl Unwinder {
    /// Follows the files' unwind tables, and the frame pointer through code that has none.
    pub fn unwind(
        &mut self,
        space: &AddressSpace,
        registers: &Registers,
        stack: &StackCopy,
    ) -> Unwound {
        if self.rules.len() > MAX_CACHED_RULES {
            self.rules.clear();
        }
        let mut unwound = Unwound { frames: Vec::with_capacity(64), ..Unwound::default() };
        let mut state = State::new(registers, stack);
        let mut address = registers.instruction_pointer();
        // Whether the frame stopped at an arbitrary instruction, and not in a call.
        let mut was_interrupted = true;
        while unwound.frames.len() < MAX_FRAMES {
            let frame = space.frame(address);
            let (described, bias) = match &frame {
                Frame::Native { object, address: in_file } => {
                    let rule = self.rules.entry((object.serial(), *in_file));
                    let rule = rule.or_insert_with(|| object.rule(*in_file));
                    (rule.as_ref(), address.wrapping_sub(*in_file))
                }
                _ => (None, 0),
            };
            let stack_pointer = state.stack_pointer();
            // Code without a table is mostly a stub, or a system call written in assembly.
            let is_stub = || {
                let caller = state.return_address_at_entry().and_then(|word| space.find(word));
                was_interrupted && matches!(frame, Frame::Native { .. }) && caller.is_some()
            };
            let rule = match described {
                Some(rule) => rule,
                None if is_stub() => &self.frameless,
                None => &self.by_frame_pointer,
            };
            unwound.frames.push(frame);
            let is_first = stack_pointer == stack.top
                || described.is_none() && stack.is_near_top(stack_pointer);
            if is_first || is_outermost(rule, was_interrupted) {
                unwound.is_whole = true;
                break;
            }
            let bottom = state.past_return_address().unwrap_or(stack_pointer);
            let return_address = state.step(rule);
            let size = state.past_return_address().map_or(0, |top| top.saturating_sub(bottom));
            if size >= LARGE_FRAME_BYTES && !rule.is_signal_frame && !rule.function.is_empty() {
                let Range { start, end } = rule.function;
                unwound.large_frames.push(LargeFrame {
                    unread: bottom..bottom + size - SAVED_REGISTERS_BYTES,
                    function: start.wrapping_add(bias)..end.wrapping_add(bias),
                });
            }
            let Some(return_address) = return_address else { break };
            was_interrupted = rule.is_signal_frame;
            address = return_address.wrapping_sub((!was_interrupted).into());
        }
        unwound.evidence = state.into_evidence();
        unwound
    }
}

impl Unwound {
    /// Finishes a stack of a Go program, which may go on elsewhere in memory: the runtime switches
    /// stacks for some calls. `callers` are the return addresses that the chain of frame pointers
    /// gave, the innermost first.
    pub fn continue_by_frame_pointers(
        &mut self,
        space: &AddressSpace,
        registers: &Registers,
        stack: &StackCopy,
        callers: &[u64],
    ) {
        let Some(first_in_go) = self.frames.iter().position(|frame| in_go(frame).is_some()) else {
            return;
        };
        if self.is_whole {
            return;
        }
        self.evidence = None;
        let mut callers: Vec<Frame> =
            callers.iter().map(|&address| space.frame(address.wrapping_sub(1))).collect();
        let joint = &self.frames[first_in_go];
        if first_in_go > 0 {
            // Foreign code that keeps frame pointers is in the chain too. Code that uses the
            // register otherwise has broken it.
            let foreign = callers.iter().position(|frame| frame == joint);
            callers.drain(..foreign.map_or(0, |index| index + 1));
        } else if let Some(caller) = unlinked_caller(joint, registers, stack) {
            callers.insert(0, space.frame(caller.wrapping_sub(1)));
        }
        self.frames.truncate(first_in_go + 1);
        for caller in callers {
            let Some((object, address)) = in_go(&caller) else { break };
            self.is_whole = object.go().is_some_and(|go| go.is_outermost(address));
            self.frames.push(caller);
            if self.is_whole {
                break;
            }
        }
    }
}

fn is_outermost(rule: &Rule, was_interrupted: bool) -> bool {
    match rule.place_of(Native::RETURN_ADDRESS) {
        // A function that has made a call without saving the link register cannot return.
        Some(Saved::In(Native::RETURN_ADDRESS)) => !was_interrupted,
        place => place.is_none(),
    }
}

fn in_go(frame: &Frame) -> Option<(&Arc<Object>, u64)> {
    let Frame::Native { object, address } = frame else { return None };
    object.go_code()?.contains(address).then_some((object, *address))
}

/// The return address of an innermost function that has not linked a frame into the chain.
fn unlinked_caller(innermost: &Frame, registers: &Registers, stack: &StackCopy) -> Option<u64> {
    let (object, address) = in_go(innermost)?;
    let Some(offset) = Native::go_return_address(object.go()?.frame_size(address)?) else {
        return Some(registers.link_register());
    };
    let place = registers.stack_pointer().wrapping_add(offset);
    stack.word(place).filter(|_| registers.frame_pointer() != place.wrapping_sub(WORD))
}
