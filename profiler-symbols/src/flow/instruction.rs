//! What Linux does when a uprobe sits on an instruction (`arch/x86/kernel/uprobes.c`).
//!
//! It checks the instruction only when a process maps the file, and may then skip the probe
//! without a word. It also goes by the opcode byte alone, so some kernels take a vector
//! instruction for the jump that shares its opcode, and corrupt the program. ktau therefore probes
//! only a short list of plain instructions.

use iced_x86::{Code, EncodingKind, FlowControl, Instruction, Mnemonic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probing {
    Unsafe,
    SingleStepped,
    Emulated,
}

const OPERAND_SIZE: u8 = 0x66;
const LOCK: u8 = 0xf0;
pub(super) const NO_TRACK: u8 = 0x3e;

pub(super) fn prefixes(bytes: &[u8]) -> &[u8] {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &bytes[..bytes.iter().take_while(is_prefix).count()]
}

pub(super) fn probing(instruction: &Instruction, bytes: &[u8]) -> Probing {
    let prefixes = prefixes(bytes);
    let is_refused = |prefix: &u8| matches!(*prefix, 0x26 | 0x2e | 0x36 | NO_TRACK | LOCK);
    let is_branch = instruction.flow_control() != FlowControl::Next;
    if instruction.encoding() != EncodingKind::Legacy
        || prefixes.iter().any(is_refused)
        || is_branch && prefixes.contains(&OPERAND_SIZE)
    {
        return Probing::Unsafe;
    }
    match &bytes[prefixes.len()..] {
        // With a prefix this is `xchg`, `pause` or a refused form.
        [0x90] if !prefixes.is_empty() => Probing::Unsafe,
        [0x90 | 0x70..=0x7f | 0xe8 | 0xe9 | 0xeb, ..] | [0x0f, 0x80..=0x8f, ..] => {
            Probing::Emulated
        }
        [0x50..=0x57] if matches!(prefixes, [] | [0x41]) => Probing::Emulated,
        // Moves of segment registers hold back the trap that ends a single step.
        [0x8c | 0x8e, ..] => Probing::Unsafe,
        _ if is_plain(instruction) => Probing::SingleStepped,
        _ => Probing::Unsafe,
    }
}

fn is_plain(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.code(), Code::Retnq | Code::Retnq_imm16 | Code::Jmp_rm64 | Code::Call_rm64)
        || !instruction.is_string_instruction()
            && matches!(
                instruction.mnemonic(),
                Endbr64
                    | Nop
                    | Push
                    | Pop
                    | Mov
                    | Movzx
                    | Movsx
                    | Movsxd
                    | Lea
                    | Add
                    | Sub
                    | And
                    | Or
                    | Xor
                    | Not
                    | Neg
                    | Inc
                    | Dec
                    | Cmp
                    | Test
                    | Bt
                    | Shl
                    | Shr
                    | Sar
                    | Rol
                    | Ror
                    | Imul
                    | Bswap
                    | Movd
                    | Movq
                    | Movss
                    | Movsd
                    | Movaps
                    | Movapd
                    | Movups
                    | Movupd
                    | Movdqa
                    | Movdqu
                    | Pxor
                    | Xorps
                    | Xorpd
                    | Addsd
                    | Subsd
                    | Mulsd
                    | Divsd
                    | Addss
                    | Subss
                    | Mulss
                    | Divss
                    | Comisd
                    | Ucomisd
                    | Comiss
                    | Ucomiss
                    | Fld
            )
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::Probing::*;
    use super::*;

    #[test]
    fn only_plain_instructions_are_probed() {
        for (bytes, expected, what) in [
            (&b"\x41\x57"[..], Emulated, "push r15"),
            (b"\x0f\x84\0\0\0\0", Emulated, "je"),
            (b"\xf3\xc3", SingleStepped, "rep ret"),
            (b"\xf3\x0f\x1e\xfa", SingleStepped, "endbr64"),
            (b"\x64\x48\x8b\x04\x25\x28\0\0\0", SingleStepped, "mov rax, fs:0x28"),
            (b"\x62\xe2\x7d\x28\x7a\xc6", Unsafe, "vpbroadcastb, with the opcode of jp"),
            (b"\xc5\xf8\x77", Unsafe, "vzeroupper, with the opcode of ja"),
            (b"\x41\x90", Unsafe, "xchg r8d, eax, with the opcode of nop"),
            (b"\x3e\xff\xe0", Unsafe, "notrack jmp"),
            (b"\xf0\xff\x07", Unsafe, "lock inc"),
            (b"\x8e\xd0", Unsafe, "mov ss"),
            (b"\x0f\x05", Unsafe, "syscall"),
            (b"\xcc", Unsafe, "int3"),
            (b"\xf4", Unsafe, "hlt"),
            (b"\xcb", Unsafe, "far ret"),
        ] {
            let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
            assert_eq!(instruction.len(), bytes.len(), "{what}");
            assert_eq!(probing(&instruction, bytes), expected, "{what}");
        }
    }
}
