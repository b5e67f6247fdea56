//! The stubs that trampolines call. They take the usual entry and exit, and leave all else to
//! [`hooks::in_general`].
//!
//! They keep every register and the flags, not only those of the calling convention: a compiler that
//! knows a callee keeps values in whichever registers that leaves alone. Each step saves only what
//! it may change, since saving all vector registers takes longer than recording a call.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use ktau_core::driver::patch_interface::{Entered, LEAN_VECTOR_REGISTERS, PatchInterface};
use ktau_core::format::patch_plan::Hook;

use crate::calls::{Call, IS_ELSEWHERE};
use crate::hooks::{self, NO_HOOK};
use crate::library::{CHOSEN, ktau};
use crate::thread::field;

/// From a stub's stack pointer to the address in the trampoline, to the key, and to where the
/// function's stack pointer was.
const TRAMPOLINE: usize = 4 * 8;
const KEY: usize = TRAMPOLINE + 8;
const FRAME: usize = KEY + 8 + Hook::RED_ZONE as usize;
/// From `rbp` to the stub's stack pointer, around a call.
const SAVED: usize = 7 * 8;
/// x87, SSE, AVX, AVX-512 and APX, which are all that libc may use, and the most room that they take.
const XSAVE_COMPONENTS: u32 = 0x8_00e7;
const XSAVE_BYTES: usize = 2688;

const _: () = assert!(LEAN_VECTOR_REGISTERS == 4 && size_of::<Call>() == 16);
const _: () = assert!(offset_of!(Call, stack_pointer) == 0 && offset_of!(Call, key) == 8);

/// Runs code that calls a function, whose result is then in `rax`. A stub has saved `rcx` and `rdx`.
macro_rules! around_call {
    ($($code:literal),+) => {
        concat!(
            ".irp r, rsi, rdi, r8, r9, r10, r11, rbp; push \\r; .endr\n",
            "mov rbp, rsp; and rsp, -16; sub rsp, 64\n",
            ".irp n, 0, 1, 2, 3; movaps [rsp + 16 * \\n], xmm\\n; .endr\n",
            $($code, "\n",)+
            ".irp n, 0, 1, 2, 3; movaps xmm\\n, [rsp + 16 * \\n]; .endr\n",
            "mov rsp, rbp\n",
            ".irp r, rbp, r11, r10, r9, r8, rdi, rsi; pop \\r; .endr\n",
            "mov rcx, [rip + __ktau_thread@gottpoff]\n",
        )
    };
}

/// Calls libktau's `try_enter` or `try_leave`.
macro_rules! try_library {
    () => {
        around_call!(
            "mov rdi, fs:[rcx + {state}]",
            "mov rsi, [rbp + {saved} + {key}]",
            "mov r11, [rip + {chosen} + {function}]",
            ".if {is_lean}; call r11; .else; call {with_all_saved}; .endif"
        )
    };
}

/// `$usual` runs with the thread busy. It has the thread at `fs:rcx`, its innermost call or null in
/// `rax`, and the function's stack pointer in `rdx`. It ends, or goes to `5f`, if it has done the
/// work, and goes to `6f` if not.
macro_rules! stub {
    ($hook:expr, [$($usual:expr),+], $($operands:tt)*) => {
        naked_asm!(
            // A trampoline has no unwind table, so a walk of the stack must end here.
            ".cfi_startproc",
            ".cfi_undefined rip",
            "endbr64",
            "push rax; lahf; seto al; push rax; push rcx; push rdx",
            "mov rcx, [rip + __ktau_thread@gottpoff]",
            "lea rdx, [rsp + {frame}]",
            "cmp qword ptr fs:[rcx + {busy_at}], 0",
            "jne 7f",
            "mov fs:[rcx + {busy_at}], rdx",
            "mov rax, fs:[rcx + {top}]",
            $($usual,)+
            "5: mov qword ptr fs:[rcx + {busy_at}], 0",
            "cmp qword ptr fs:[rcx + {deferred}], 0",
            "jne 8f",
            // The addition overflows if `seto` has set `al`.
            "4: pop rdx; pop rcx; pop rax; add al, 0x7f; sahf; pop rax",
            "ret {frame} - {key}",
            "6: mov qword ptr fs:[rcx + {busy_at}], 0",
            "7: mov eax, {hook}",
            "jmp 9f",
            "8: mov eax, {no_hook}",
            "9:",
            around_call!(
                "mov edi, eax",
                "mov rsi, [rbp + {saved} + {key}]",
                "lea rdx, [rbp + {saved} + {frame}]",
                "mov rcx, [rbp + {saved} + {trampoline}]",
                "lea r11, [rip + {in_general}]",
                "call {with_all_saved}"
            ),
            "jmp 4b",
            ".cfi_endproc",
            hook = const $hook as u8,
            no_hook = const NO_HOOK,
            trampoline = const TRAMPOLINE,
            key = const KEY,
            frame = const FRAME,
            saved = const SAVED,
            busy_at = const field::BUSY_AT,
            deferred = const field::DEFERRED,
            top = const field::TOP,
            in_general = sym hooks::in_general,
            with_all_saved = sym with_all_saved,
            $($operands)*
        )
    };
}

#[unsafe(naked)]
extern "C" fn enter<const IS_LEAN: u8>() {
    stub!(
        Hook::Enter,
        [
            "cmp rax, fs:[rcx + {last}]",
            "je 6f",
            "cmp [rax], rdx",
            "jbe 6f",
            try_library!(),
            "cmp al, {entered}",
            "jb 6f",
            "ja 5f",
            "mov rax, fs:[rcx + {top}]",
            "lea rdx, [rsp + {frame}]; mov [rax + 16], rdx",
            "mov rdx, [rsp + {key}]; mov [rax + 24], rdx",
            "add rax, 16; mov fs:[rcx + {top}], rax"
        ],
        last = const field::LAST,
        entered = const Entered::Yes as u8,
        state = const field::STATE,
        chosen = sym CHOSEN,
        function = const offset_of!(PatchInterface, try_enter),
        is_lean = const IS_LEAN,
    )
}

#[unsafe(naked)]
extern "C" fn leave<const IS_LEAN: u8>() {
    stub!(
        Hook::Leave,
        [
            "test rax, rax",
            "jz 5f",
            // The innermost call is a caller, so this one was not opened: it is throttled.
            "cmp [rax], rdx",
            "ja 5f",
            "jb 6f",
            "mov rdx, [rsp + {key}]",
            "cmp [rax + 8], rdx",
            "jne 6f",
            try_library!(),
            "test al, al",
            "jz 6f",
            "sub qword ptr fs:[rcx + {top}], 16"
        ],
        state = const field::STATE,
        chosen = sym CHOSEN,
        function = const offset_of!(PatchInterface, try_leave),
        is_lean = const IS_LEAN,
    )
}

#[unsafe(naked)]
extern "C" fn resume() {
    stub!(
        Hook::Resume,
        ["test rax, rax", "jz 5f", "cmp [rax], rdx", "jb 6f", "test byte ptr [rax], {elsewhere}", "jnz 6f"],
        elsewhere = const IS_ELSEWHERE,
    )
}

/// Calls the function whose address stands in place of a key. The loader's code may be built with
/// the knowledge that `r_brk` changes no register.
#[unsafe(naked)]
pub extern "C" fn on_loader_event() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "endbr64",
        "push rax; pushfq; push rcx; push rdx",
        around_call!("mov r11, [rbp + {saved} + {key}]", "call {with_all_saved}"),
        "pop rdx; pop rcx; popfq; pop rax",
        "ret {frame} - {key}",
        ".cfi_endproc",
        key = const KEY,
        frame = const FRAME,
        saved = const SAVED,
        with_all_saved = sym with_all_saved,
    )
}

/// Calls `r11` with up to four arguments, and keeps all vector registers.
#[unsafe(naked)]
extern "C" fn with_all_saved() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rbx; mov rbx, rsp; sub rsp, {bytes}; and rsp, -64",
        "mov r8, rdx; xor edx, edx",
        // `xrstor` wants the header clean, and `xsave` writes only some of it.
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; mov [rsp + 512 + 8 * \\n], rdx; .endr",
        "mov eax, {components}; xsave64 [rsp]",
        "mov rdx, r8; call r11; mov r8, rax",
        "xor edx, edx; mov eax, {components}; xrstor64 [rsp]",
        "mov rax, r8; mov rsp, rbx; pop rbx",
        "ret",
        ".cfi_endproc",
        bytes = const XSAVE_BYTES,
        components = const XSAVE_COMPONENTS,
    )
}

/// The address for each [`Hook`].
pub fn hook_addresses() -> [extern "C" fn(); Hook::COUNT] {
    match ktau().is_lean {
        true => [enter::<1>, leave::<1>, resume],
        false => [enter::<0>, leave::<0>, resume],
    }
}

/// Why the hooks cannot run in this process.
pub fn obstacle() -> Option<&'static str> {
    const OSXSAVE: u32 = 1 << 27;
    let mut shadow_stack = 0_u64;
    // SAFETY: it reads a register, and does nothing unless there is a shadow stack.
    unsafe { asm!("rdsspq {}", inout(reg) shadow_stack, options(nomem, nostack)) };
    if shadow_stack != 0 {
        return Some("it has a shadow stack; take glibc.cpu.hwcaps=SHSTK out of GLIBC_TUNABLES");
    }
    (std::arch::x86_64::__cpuid(1).ecx & OSXSAVE == 0)
        .then_some("this processor lacks XSAVE; use `sudo ktaud --probe`")
}
