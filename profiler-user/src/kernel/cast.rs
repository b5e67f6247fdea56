//! Links the programs with `bpf_rdonly_cast`, by which Linux 6.2 and later let them read any
//! kernel address with a plain load. Telling a socket from a file takes up to eight such reads.

use ktau_common::config::CAST_STAND_IN;

use super::btf::Layouts;
use super::hooks;

const FUNCTION: &str = "bpf_rdonly_cast";
/// Any structure that begins with a 64-bit integer would do. This one is part of the kernel's ABI.
const WORD_TYPE: &str = "__kernel_timespec";

const CALL: u64 = 0x85;
/// In a call's source register: its operand is the BTF id of a kernel function.
const OF_KERNEL_FUNCTION: u64 = 2 << 12;

/// BTF ids of the running kernel.
#[derive(Clone, Copy)]
pub struct Cast {
    function: u32,
    pub word_type: u32,
}

impl Cast {
    pub fn find(layouts: &Layouts) -> Option<Self> {
        let function = layouts.function(FUNCTION).filter(|_| !hooks::is_withheld(FUNCTION))?;
        Some(Self { function, word_type: layouts.structure(WORD_TYPE)? })
    }

    /// `object`, with a call of the function for each call of its stand-in. Without this the
    /// programs never reach those calls, and the verifier removes them.
    pub fn link(self, object: &[u8]) -> Vec<u8> {
        let call = |kind: u64, operand: u32| (CALL | kind | u64::from(operand) << 32).to_le_bytes();
        let mut linked = object.to_vec();
        // Sections of code are aligned like their instructions.
        for instruction in linked.as_chunks_mut().0 {
            if *instruction == call(0, CAST_STAND_IN) {
                *instruction = call(OF_KERNEL_FUNCTION, self.function);
            }
        }
        linked
    }
}
