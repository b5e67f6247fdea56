//! The stubs for aarch64. They pass values in x9 and x10, which a linker's veneer leaves alone.

use std::arch::naked_asm;

pub(super) const IN_REGISTERS: usize = 8;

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
                    "adrp x9, {handler}",
                    "add x9, x9, :lo12:{handler}",
                    "adrp x10, {entry}",
                    "add x10, x10, :lo12:{entry}",
                    "b {enter}",
                    handler = sym $handler,
                    entry = sym $entry,
                    enter = sym $crate::arch::enter,
                )
            }
        };
    };
}

/// Makes a [`Frame`](super::Frame), and calls the function in x9 with x10 and that.
///
/// # Safety
///
/// Only [`export!`] may jump here.
#[doc(hidden)]
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, -80]!",
        ".cfi_def_cfa_offset 80",
        "stp x2, x3, [sp, 16]",
        "stp x4, x5, [sp, 32]",
        "stp x6, x7, [sp, 48]",
        "stp x29, x30, [sp, 64]",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "add x29, sp, 64",
        "mov x0, x10",
        "mov x1, sp",
        "blr x9",
        "ldp x29, x30, [sp, 64]",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "add sp, sp, 80",
        ".cfi_def_cfa_offset 0",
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
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        // The stack is always aligned to 16 bytes.
        "sub x9, sp, x3, lsl 3",
        "and sp, x9, -16",
        "cbz x3, 3f",
        "2: sub x3, x3, 1",
        "ldr x9, [x2, x3, lsl 3]",
        "str x9, [sp, x3, lsl 3]",
        "cbnz x3, 2b",
        "3: mov x9, x0",
        "ldp x6, x7, [x1, 48]",
        "ldp x4, x5, [x1, 32]",
        "ldp x2, x3, [x1, 16]",
        "ldp x0, x1, [x1]",
        "blr x9",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// How many functions [`numbered_functions!`] makes.
pub const NUMBERED_FUNCTIONS: usize = 2048;
#[doc(hidden)]
pub const NUMBERED_FUNCTION_BYTES: usize = 8;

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
                    "movz w2, .Lnumber",
                    "b {handler}",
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
