//! Reads the stack of a thread that was asleep when it was adopted.

use std::fs::File;
use std::os::unix::fs::FileExt;

use ktau_common::arch::without_signature;
use ktau_common::stack::record::LINKED_WORDS;
use ktau_unwind::{Registers, StackCopy};

const MAX_BYTES: u64 = 8 << 20;
/// What is read of a stack whose end is unknown.
const FOREIGN_STACK_BYTES: u64 = 64 << 10;

pub struct Sleeper {
    pub memory: File,
    tid: u32,
}

impl Sleeper {
    pub fn open(tid: u32) -> Option<Self> {
        Some(Self { memory: File::open(format!("/proc/{tid}/mem")).ok()?, tid })
    }

    pub fn stack(&self, registers: &Registers, top: u64) -> StackCopy {
        let start = registers.stack_pointer();
        let own = top.checked_sub(start).filter(|&bytes| bytes < MAX_BYTES);
        let mut bytes = vec![0; own.map_or(FOREIGN_STACK_BYTES, |bytes| bytes + 8) as usize];
        let read = self.memory.read_at(&mut bytes, start).unwrap_or(0);
        let words = bytes[..read].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        let words = (start..).step_by(8).zip(words).filter(|&(_, word)| word != 0);
        StackCopy { words: words.collect(), top }
    }

    /// The return addresses along the chain of frame pointers.
    pub fn callers(&self, registers: &Registers) -> Vec<u64> {
        let links = std::iter::successors(Some(registers.frame_pointer()), |&link| self.word(link));
        let callers = links.map_while(|link| self.word(link.wrapping_add(8)));
        callers.map(without_signature).take(LINKED_WORDS).collect()
    }

    /// Whether it is off its CPU, with this stack pointer.
    pub fn is_still_at(&self, registers: &Registers) -> bool {
        let place = std::fs::read_to_string(format!("/proc/{}/syscall", self.tid));
        let expected = format!("{:#x}", registers.stack_pointer());
        place.is_ok_and(|place| place.split(' ').nth_back(1) == Some(&expected))
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_ne_bytes(word))
    }
}
