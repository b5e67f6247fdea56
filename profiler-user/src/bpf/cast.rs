//! Links the programs with `bpf_rdonly_cast`, by which Linux 6.2 and later let them read any
//! kernel address with a plain load. Telling a socket from a file takes up to eight such reads.

use aya::programs::ProgramError;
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

/// Whether a load failed because the verifier would not have the direct reads, as on a kernel
/// without a JIT compiler.
pub fn is_refused(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref() {
        Some(ProgramError::LoadError { verifier_log, .. }) => {
            blames_cast(&verifier_log.to_string())
        }
        _ => false,
    })
}

/// The log lists the instructions that passed, and ends with the reason and a line of statistics.
fn blames_cast(verifier_log: &str) -> bool {
    let is_statistics = |line: &&str| {
        ["processed ", "verification time", "stack depth"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let reason = verifier_log.trim_end().lines().rfind(|line| !is_statistics(line));
    let words = ["kernel function", "kfunc", FUNCTION, WORD_TYPE];
    reason.is_some_and(|reason| words.iter().any(|word| reason.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::blames_cast;

    #[test]
    fn only_the_verifiers_reason_counts() {
        let log = |reason| format!("7: (85) call bpf_rdonly_cast#9\n{reason}\nprocessed 8 insns\n");
        assert!(blames_cast(&log("calling kernel function bpf_rdonly_cast is not allowed")));
        assert!(blames_cast(&log("JIT is required for calling kernel function")));
        assert!(!blames_cast(&log("R1 invalid mem access 'scalar'")));
        assert!(!blames_cast(""));
    }
}
