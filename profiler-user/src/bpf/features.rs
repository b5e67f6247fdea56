//! Finds out what the running kernel offers by trying it, since distributions backport much.

use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use aya_obj::generated::{bpf_cmd, bpf_prog_type};
use ktau_common::config::Features;

use super::btf::Layouts;
use super::{hooks, raw};

/// The kernel passes a tracepoint's programs one argument more than they see.
const SWITCH_ARGUMENTS: usize = 5;
/// Without all of these, the baseline object is loaded.
const BEYOND_BASELINE: Features = Features::LOOP
    .union(Features::FETCH_ADD)
    .union(Features::FIND_VMA)
    .union(Features::TYPED_TASKS);

pub const NO_PROBES: &str = "--probe and --usdt need bpf_get_attach_cookie, which this kernel lacks \
    (Linux 5.15 has it): use stacks, marks or --instrument";

pub fn detect(layouts: &Layouts) -> Features {
    let has = |helper: BpfHelper| {
        let name = format!("{helper:?}").replace("BPF_FUNC", "bpf");
        // A program that cannot be loaded at all fails later, with a better message.
        !hooks::is_withheld(&name)
            && is_helper_supported(ProgramType::KProbe, helper).unwrap_or(true)
    };
    let found = [
        (
            Features::TYPED_TASKS,
            has(BpfHelper::BPF_FUNC_get_current_task_btf) && has(BpfHelper::BPF_FUNC_task_pt_regs),
        ),
        (
            Features::PREVIOUS_STATE,
            layouts.arguments("btf_trace_sched_switch") >= Some(SWITCH_ARGUMENTS)
                && !hooks::is_withheld("prev_state"),
        ),
        (Features::SNPRINTF, has(BpfHelper::BPF_FUNC_snprintf)),
        (Features::FIND_VMA, has(BpfHelper::BPF_FUNC_find_vma)),
        (Features::COOKIES, has(BpfHelper::BPF_FUNC_get_attach_cookie)),
        (Features::LOOP, has(BpfHelper::BPF_FUNC_loop)),
        (Features::FETCH_ADD, has_fetch_add()),
    ];
    found.into_iter().filter_map(|(feature, is_there)| is_there.then_some(feature)).collect()
}

pub fn needs_baseline(features: Features) -> bool {
    !features.contains(BEYOND_BASELINE)
}

/// What a run with waits cannot tell for want of a feature.
pub fn gaps_in_waits(features: Features, layouts: &Layouts) -> Vec<String> {
    let gaps = [
        (
            !needs_baseline(features),
            "a wait for a page has no file, since this kernel lacks bpf_find_vma or bpf_loop",
        ),
        (
            features.contains(Features::SNPRINTF),
            "waits for memory are not told apart, since this kernel lacks bpf_snprintf",
        ),
        (
            layouts.arguments("btf_trace_contention_begin").is_some(),
            "waits for the kernel's own locks have no object, since this kernel lacks the tracepoint contention_begin",
        ),
    ];
    gaps.into_iter().filter(|(is_there, _)| !is_there).map(|(_, gap)| gap.to_owned()).collect()
}

/// On aarch64 the verifier took the instruction long before the JIT compiler did.
fn has_fetch_add() -> bool {
    // r0 = 0; *(u64 *)(r10 - 8) = r0; r0 = atomic_fetch_add((u64 *)(r10 - 8), r0); exit
    let code: [u64; 4] = [0xb7, 0xfff8_0a7b, 0x1_fff8_0adb, 0x95];
    let mut attributes = raw::zeroed_attributes();
    attributes.__bindgen_anon_3.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    attributes.__bindgen_anon_3.insn_cnt = code.len() as u32;
    attributes.__bindgen_anon_3.insns = code.as_ptr() as u64;
    attributes.__bindgen_anon_3.license = c"Dual MIT/GPL".as_ptr() as u64;
    // SAFETY: the command gives a descriptor, and both pointers are to live data.
    unsafe { raw::create(bpf_cmd::BPF_PROG_LOAD, &attributes) }.is_ok()
}
