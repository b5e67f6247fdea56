//! Tells aarch64 instructions apart, as far as control flow and uprobes need it.
//!
//! What Linux does with a probed one is in `arch/arm64/kernel/probes/decode-insn.c`. It skips those
//! that it can neither simulate nor step over, without a word.

pub(super) const BYTES: u64 = 4;

const NOP: u32 = 0xd503_201f;
/// `paciasp`, `pacibsp`, and the landing pads `bti c` and `bti jc`.
const ENTRY_HINTS: [u32; 4] = [0xd503_233f, 0xd503_237f, 0xd503_245f, 0xd503_24df];
/// `mrs xN, tpidr_el0`
const READ_THREAD_POINTER: u32 = 0xd53b_d040;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Jump(u64),
    ConditionalJump(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    /// `brk`, `hlt` or `udf`.
    Trap,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub address: u64,
    pub word: u32,
}

impl Instruction {
    fn is(self, mask: u32, value: u32) -> bool {
        self.word & mask == value
    }

    /// The signed field of so many bits from bit `lowest` on.
    fn signed(self, lowest: u32, bits: u32) -> i64 {
        ((self.word << (32 - lowest - bits)) as i32 >> (32 - bits)).into()
    }

    fn target(self, lowest: u32, bits: u32) -> u64 {
        self.address.wrapping_add_signed(self.signed(lowest, bits) * BYTES as i64)
    }

    pub fn flow(self) -> Flow {
        match self.word >> 24 {
            0x14..=0x17 => Flow::Jump(self.target(0, 26)),
            0x94..=0x97 => Flow::Call(self.target(0, 26)),
            // `b.cond`, `cbz` and `cbnz`; then `tbz` and `tbnz`.
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::ConditionalJump(self.target(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Flow::ConditionalJump(self.target(5, 14)),
            0xd6 | 0xd7 => match self.word >> 21 & 7 {
                0 => Flow::IndirectJump,
                1 => Flow::IndirectCall,
                _ => Flow::Return,
            },
            0xd4 if self.word >> 21 & 7 != 0 => Flow::Trap,
            0 if self.word >> 16 == 0 => Flow::Trap,
            _ => Flow::Next,
        }
    }

    /// Where a direct jump leads.
    pub fn jump_target(self) -> Option<u64> {
        match self.flow() {
            Flow::Jump(target) | Flow::ConditionalJump(target) => Some(target),
            _ => None,
        }
    }

    pub fn is_call(self) -> bool {
        matches!(self.flow(), Flow::Call(_) | Flow::IndirectCall)
    }

    pub fn can_continue(self) -> bool {
        self.is_call() || matches!(self.flow(), Flow::Next | Flow::ConditionalJump(_))
    }

    pub fn is_padding(self) -> bool {
        matches!(self.word, NOP | 0)
    }

    /// The address that it loads from, if it gives that as a distance from itself.
    pub fn literal(self) -> Option<u64> {
        self.is(0x3b00_0000, 0x1800_0000).then(|| self.target(5, 19))
    }

    /// The register that an indirect branch goes to, or that a load takes its address from.
    pub fn base_register(self) -> u32 {
        self.word >> 5 & 31
    }

    /// Whether it computes or loads this general register.
    pub fn writes(self, register: u32) -> bool {
        let is_load = self.is(0x0e00_0000, 0x0800_0000) && self.word >> 22 & 3 != 0;
        self.word & 31 == register && (is_load || self.computes())
    }

    /// Whether it adds two registers.
    pub fn is_sum(self) -> bool {
        self.is(0xff00_0000, 0x8b00_0000)
    }

    /// What `adrp` gives.
    pub fn page(self) -> Option<u64> {
        let pages = self.signed(5, 19) << 2 | i64::from(self.word >> 29 & 3);
        self.is(0x9f00_0000, 0x9000_0000)
            .then(|| (self.address & !0xfff).wrapping_add_signed(pages << 12))
    }

    /// The offset in `ldr xN, [xM, offset]`.
    pub fn load_offset(self) -> Option<u64> {
        self.is(0xffc0_0000, 0xf940_0000).then(|| u64::from(self.word >> 10 & 0xfff) * 8)
    }

    /// How far above the stack pointer `stp x29, x30` leaves the two.
    pub fn frame_record_offset(self) -> Option<i64> {
        match self.word & 0xffc0_7fff {
            0xa980_7bfd => Some(0),
            0xa900_7bfd => Some(self.signed(15, 7) * 8),
            _ => None,
        }
    }

    /// The offset in `add x29, sp, offset`, which for 0 is `mov x29, sp`.
    pub fn frame_pointer_offset(self) -> Option<i64> {
        self.is(0xffc0_03ff, 0x9100_03fd).then(|| (self.word >> 10 & 0xfff).into())
    }

    /// Whether the kernel does its work, and so needs no second trap. Branches that authenticate
    /// their target are not among these.
    pub fn is_simulated(self) -> bool {
        match self.flow() {
            // `adr` and `adrp`.
            Flow::Next => self.is(0x1f00_0000, 0x1000_0000),
            Flow::IndirectJump | Flow::IndirectCall | Flow::Return => {
                self.is(0xff9f_fc1f, 0xd61f_0000)
            }
            // `bc.cond`.
            Flow::ConditionalJump(_) => !self.is(0xff00_0010, 0x5400_0010),
            Flow::Jump(_) | Flow::Call(_) => true,
            Flow::Trap => false,
        }
    }

    pub fn can_be_probed(self) -> bool {
        let is_exclusive = self.is(0x3f00_0000, 0x0800_0000);
        let is_block_copy = self.is(0x3b20_0c00, 0x1900_0400);
        let is_plain_access = self.is(0x0a00_0000, 0x0800_0000)
            && !(is_exclusive || is_block_copy || self.literal().is_some());
        let is_floating_point = self.is(0x0e00_0000, 0x0e00_0000);
        self.is_simulated()
            || self.computes()
            || is_plain_access
            || is_floating_point
            || self.word == NOP
            || ENTRY_HINTS.contains(&self.word)
            || self.is(!31, READ_THREAD_POINTER)
    }

    /// Data processing, with an immediate or with registers.
    fn computes(self) -> bool {
        self.is(0x1c00_0000, 0x1000_0000) || self.is(0x0e00_0000, 0x0a00_0000)
    }
}

#[cfg(test)]
mod tests {
    use super::Flow::*;
    use super::*;

    #[test]
    fn instructions_have_their_flow_and_only_plain_ones_are_probed() {
        for (word, flow, can_be_probed, what) in [
            (0xa9bf_7bfd, Next, true, "stp x29, x30, [sp, -16]!"),
            (0xd100_43ff, Next, true, "sub sp, sp, 16"),
            (0xd503_233f, Next, true, "paciasp"),
            (0xd53b_d041, Next, true, "mrs x1, tpidr_el0"),
            (0x17ff_ffff, Jump(0xffc), true, "b .-4"),
            (0x9400_0002, Call(0x1008), true, "bl .+8"),
            (0x54ff_ffc1, ConditionalJump(0xff8), true, "b.ne .-8"),
            (0xb400_0060, ConditionalJump(0x100c), true, "cbz x0, .+12"),
            (0x37ff_ffe0, ConditionalJump(0xffc), true, "tbnz w0, 31, .-4"),
            (0xd61f_0200, IndirectJump, true, "br x16"),
            (0xd63f_0020, IndirectCall, true, "blr x1"),
            (0xd65f_03c0, Return, true, "ret"),
            (0xd65f_0bff, Return, false, "retaa"),
            (0xd71f_0822, IndirectJump, false, "braa x1, x2"),
            (0x885f_fc01, Next, false, "ldaxr w1, [x0]"),
            (0x5800_0040, Next, false, "ldr x0, .+8"),
            (0xd400_0001, Next, false, "svc 0"),
            (0xd503_207f, Next, false, "wfi"),
            (0xd420_7d00, Trap, false, "brk 1000"),
        ] {
            let instruction = Instruction { address: 0x1000, word };
            assert_eq!(instruction.flow(), flow, "{what}");
            assert_eq!(instruction.can_be_probed(), can_be_probed, "{what}");
        }
    }
}
