//! The registers of the frame that is being unwound, and where their values came from.

use gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location, Register,
};
use ktau_common::arch::without_signature;

use crate::Registers;
use crate::arch::{Arch, Native};
use crate::rule::{Cfa, Rule, Saved, WORD};

const MAX_EXPRESSION_STEPS: u32 = 256;

/// What was copied of a stack. Only words that point to code or into a stack are needed.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    /// Each address with its word, sorted.
    pub words: Vec<(u64, u64)>,
    /// The stack pointer with which the thread began, or 0.
    pub top: u64,
}

impl StackCopy {
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let index = self.words.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        Some(without_signature(self.words[index].1))
    }

    /// A thread's first function finds a few words there, which it may pop.
    pub(crate) fn is_near_top(&self, stack_pointer: u64) -> bool {
        self.top != 0 && stack_pointer.abs_diff(self.top) <= 2 * WORD
    }
}

/// Where a word that unwinding used was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this address.
    Stack(u64),
    /// In that register.
    FramePointer,
}

/// A value is read only once it is needed, so that the evidence holds nothing else.
#[derive(Clone, Copy)]
enum Value {
    /// As the thread has it now.
    Live(u64),
    OnStack(u64),
    /// It follows from the evidence so far.
    Known(u64),
    Unknown,
}

pub(super) struct State<'a> {
    values: [Value; Native::REGISTERS],
    stack_pointer: u64,
    /// Below this the stack is no longer in use.
    innermost: u64,
    /// Where on the stack the frame's own address was found.
    return_place: Option<u64>,
    stack: &'a StackCopy,
    evidence: Option<Vec<(Place, u64)>>,
}

impl<'a> State<'a> {
    pub fn new(registers: &Registers, stack: &'a StackCopy) -> Self {
        let stack_pointer = registers.stack_pointer();
        let mut state = Self {
            values: registers.0.map(Value::Live),
            stack_pointer,
            innermost: stack_pointer,
            return_place: None,
            stack,
            evidence: Some(Vec::with_capacity(64)),
        };
        state.values[usize::from(Native::STACK_POINTER.0)] = Value::Known(stack_pointer);
        state.values[usize::from(Native::INSTRUCTION_POINTER.0)] =
            Value::Known(registers.instruction_pointer());
        if Native::HAS_LINK_REGISTER {
            state.values[usize::from(Native::RETURN_ADDRESS.0)] =
                Value::Known(registers.link_register());
        }
        state
    }

    pub fn stack_pointer(&self) -> u64 {
        self.stack_pointer
    }

    /// Where the frame begins, to one who looks for return addresses. Without a link register they
    /// lie just below a stack pointer. With one they lie anywhere in the frame that was called, or
    /// have yet to be saved.
    pub fn past_return_address(&self) -> Option<u64> {
        if !Native::HAS_LINK_REGISTER {
            return Some(self.stack_pointer);
        }
        self.return_place.filter(|&place| place < self.stack_pointer).map(|place| place + WORD)
    }

    /// The return address of a function that has just been called, without making it evidence.
    pub fn return_address_at_entry(&self) -> Option<u64> {
        match self.values[usize::from(Native::RETURN_ADDRESS.0)] {
            _ if !Native::HAS_LINK_REGISTER => self.stack.word(self.stack_pointer),
            Value::Live(address) | Value::Known(address) => Some(address),
            Value::OnStack(place) => self.stack.word(place),
            Value::Unknown => None,
        }
    }

    pub fn into_evidence(self) -> Option<Vec<(Place, u64)>> {
        self.evidence
    }

    /// Moves to the caller's frame, and gives the return address. If only that is missing, the
    /// stack pointer has moved all the same.
    pub fn step(&mut self, rule: &Rule) -> Option<u64> {
        let cfa = match &rule.cfa {
            Cfa::Register(register, offset) => self.read(*register)?.wrapping_add_signed(*offset),
            Cfa::Expression(code) => self.evaluate(code, None)?,
        };
        // A function that has popped its return address, as `vfork` does, has an empty frame.
        let is_innermost = self.stack_pointer == self.innermost;
        if rule.is_signal_frame {
            self.innermost = cfa;
        } else if cfa < self.stack_pointer || cfa == self.stack_pointer && !is_innermost {
            return None;
        }
        let mut caller = self.values;
        caller[usize::from(Native::STACK_POINTER.0)] = Value::Known(cfa);
        for (register, saved) in &rule.saved {
            let Some(value) = caller.get_mut(usize::from(register.0)) else { continue };
            *value = match saved {
                // An epilogue has popped it, and compilers do not bother to say so.
                Saved::At(offset) if cfa.wrapping_add_signed(*offset) < self.stack_pointer => {
                    continue;
                }
                Saved::At(offset) => Value::OnStack(cfa.wrapping_add_signed(*offset)),
                Saved::Is(offset) => Value::Known(cfa.wrapping_add_signed(*offset)),
                Saved::AtExpression(code) => {
                    self.evaluate(code, Some(cfa)).map_or(Value::Unknown, Value::OnStack)
                }
                Saved::IsExpression(code) => {
                    self.evaluate(code, Some(cfa)).map_or(Value::Unknown, Value::Known)
                }
                Saved::In(other) => *self.values.get(usize::from(other.0))?,
            };
        }
        if Native::HAS_LINK_REGISTER && rule.place_of(Native::INSTRUCTION_POINTER).is_none() {
            caller[usize::from(Native::INSTRUCTION_POINTER.0)] =
                caller[usize::from(Native::RETURN_ADDRESS.0)];
        }
        self.values = caller;
        self.return_place = match caller[usize::from(Native::INSTRUCTION_POINTER.0)] {
            Value::OnStack(place) if !rule.is_signal_frame => Some(place),
            _ => None,
        };
        self.stack_pointer = self.read(Native::STACK_POINTER)?;
        self.read(Native::INSTRUCTION_POINTER).filter(|&address| address != 0)
    }

    fn read(&mut self, register: Register) -> Option<u64> {
        let index = usize::from(register.0);
        let value = match *self.values.get(index)? {
            Value::Known(value) => return Some(value),
            Value::Unknown => return None,
            Value::OnStack(address) => self.load(address)?,
            Value::Live(value) if register == Native::FRAME_POINTER => {
                self.note(Place::FramePointer, value)
            }
            Value::Live(value) => {
                self.evidence = None;
                value
            }
        };
        self.values[index] = Value::Known(value);
        Some(value)
    }

    fn load(&mut self, address: u64) -> Option<u64> {
        Some(self.note(Place::Stack(address), self.stack.word(address)?))
    }

    fn note(&mut self, place: Place, value: u64) -> u64 {
        if let Some(evidence) = &mut self.evidence {
            evidence.push((place, value));
        }
        value
    }

    fn evaluate(&mut self, code: &[u8], cfa: Option<u64>) -> Option<u64> {
        let encoding = Encoding { address_size: WORD as u8, format: Format::Dwarf32, version: 4 };
        let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.load(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(self.read(register)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
