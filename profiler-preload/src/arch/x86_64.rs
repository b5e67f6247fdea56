//! The stubs for x86_64.

use std::arch::naked_asm;

pub(super) const IN_REGISTERS: usize = 6;

/// Exports a function `$name`, which calls
/// `$handler: unsafe extern "C-unwind" fn(&T, Frame) -> usize` with the static `$entry: T`.
#[macro_export]
macro_rules! export {
    ($name:expr, $handler:path, $entry:path) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn exported() {
                ::std::arch::naked_asm!(
                    "lea r10, [rip + {handler}]",
                    "lea r11, [rip + {entry}]",
                    "jmp {enter}",
                    handler = sym $handler,
                    entry = sym $entry,
                    enter = sym $crate::arch::enter,
                )
            }
        };
    };
}

/// Makes a [`Frame`](super::Frame), and calls the function in r10 with r11 and that.
///
/// # Safety
///
/// Only [`export!`] may jump here.
#[doc(hidden)]
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push r9",
        "push r8",
        "push rcx",
        "push rdx",
        "push rsi",
        "push rdi",
        "mov rdi, r11",
        "mov rsi, rsp",
        "call r10",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The function may be variadic.
#[unsafe(naked)]
pub(super) unsafe extern "C-unwind" fn call(
    function: usize,
    registers: *const usize,
    stack: *const usize,
    on_stack: usize,
) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        "mov r10, rsi",
        // The stack must be aligned to 16 bytes at the call.
        "test cl, 1",
        "jz 3f",
        "push rax",
        "2: push qword ptr [rdx + 8 * rcx - 8]",
        "dec rcx",
        "3: test rcx, rcx",
        "jnz 2b",
        "mov rdi, [r10]",
        "mov rsi, [r10 + 8]",
        "mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]",
        "mov r9, [r10 + 40]",
        "xor eax, eax",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// How many functions [`numbered_functions!`] makes.
pub const NUMBERED_FUNCTIONS: usize = 2048;
#[doc(hidden)]
pub const NUMBERED_FUNCTION_BYTES: usize = 10;

/// Defines `fn $name(number: usize) -> usize`, the address of a function that calls `$handler` with
/// its own first two arguments and that number.
#[macro_export]
macro_rules! numbered_functions {
    ($name:ident, $handler:path) => {
        fn $name(number: usize) -> usize {
            #[unsafe(naked)]
            unsafe extern "C" fn first() {
                ::std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".set .Lnumber, 0",
                    ".rept {count}",
                    // `mov edx, number` and `jmp handler`, spelled out so that all are equally long.
                    ".byte 0xba",
                    ".long .Lnumber",
                    ".byte 0xe9",
                    ".long {handler} - . - 4",
                    ".set .Lnumber, .Lnumber + 1",
                    ".endr",
                    ".cfi_endproc",
                    count = const $crate::arch::NUMBERED_FUNCTIONS,
                    handler = sym $handler,
                )
            }
            first as *const () as usize + number * $crate::arch::NUMBERED_FUNCTION_BYTES
        }
    };
}
