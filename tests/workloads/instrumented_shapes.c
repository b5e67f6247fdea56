// Functions in assembly, each of a shape that a patch could get wrong or must leave alone.
// link: none
// flags: -O2
// only: x86_64
#include "workload.h"

#define FUNCTION(name, body)                                                             \
    long name(long);                                                                     \
    __asm__(".text; .intel_syntax noprefix; .globl " #name "; .type " #name ", @function;" #name \
            ": .cfi_startproc;" body "; .cfi_endproc; .size " #name ", . - " #name "; .att_syntax")
#define GROW ".cfi_adjust_cfa_offset 8;"
#define SHRINK ".cfi_adjust_cfa_offset -8;"

long stored = 5;
long (*pointer)(long);

// No padding lies between these.
FUNCTION(successor, "lea rax, [rdi + 1]; ret");
FUNCTION(loop_at_entry, "1: dec rdi; nop; nop; jg 1b; mov rax, rdi; nop; ret");
FUNCTION(tail_if, "test rdi, rdi; jnz successor; mov eax, 77; ret");
FUNCTION(call_at_entry, "push rax;" GROW "call successor; add rax, 2; pop rcx;" SHRINK "ret");
FUNCTION(call_through_memory, "push rax;" GROW "call [rip + pointer]; add rax, 3; pop rcx;" SHRINK "ret");
FUNCTION(operand_before_immediate, "add qword ptr [rip + stored], 1000; mov rax, [rip + stored]; ret");
FUNCTION(jump_to_return, "mov rax, rdi; test rdi, 1; jz 1f; imul rax, rdi; nop; 1: ret");
FUNCTION(small_window, "push rbx;" GROW "lea rbx, [rdi + 100000]; lea rdi, [rbx + 100000]; call successor; pop rbx;" SHRINK "ret");
FUNCTION(red_zone, "1: mov [rsp - 8], rdi; mov [rsp - 128], rdi; mov rax, [rsp - 8]; add rax, [rsp - 128]; ret");
FUNCTION(no_room, "ret");
FUNCTION(computed_label, "lea rax, [rip + 1f]; and edi, 1; lea rax, [rax + 2 * rdi]; jmp rax; 1: inc edi; inc edi; mov eax, edi; ret");
// Another function enters this one in the middle of what would be its first window.
FUNCTION(entered_inside, "inc edi; .Linside: inc edi; lea eax, [rdi + 100000]; lea eax, [rax + 100000]; lea eax, [rax + 100000]; ret");
FUNCTION(enters_inside, "{disp32} jmp .Linside");
FUNCTION(changes_nothing, "nop; nop; nop; nop; nop; ret");

// The flags, and then each register but rsp and each vector register, before and after a call.
struct registers {
    long flags, general[15];
    char vectors[32][64];
} before, after;

#define EACH_GENERAL "rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15"
#define FIRST_16 "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define ALL_32 FIRST_16 ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"
#define AROUND_A_CALL(name, move, kind, numbers)                                                  \
    FUNCTION(name, ".irp r, rbx, rbp, r12, r13, r14, r15; push \\r;" GROW ".endr;"                \
                   ".irp n, " numbers ";" move " " kind "\\n, [rip + before + 128 + 64 * \\n]; .endr;" \
                   "push [rip + before]; popfq; .set at, 8;"                                      \
                   ".irp r, " EACH_GENERAL "; mov \\r, [rip + before + at]; .set at, at + 8; .endr;" \
                   "call changes_nothing; pushfq; pop [rip + after]; .set at, 8;"                 \
                   ".irp r, " EACH_GENERAL "; mov [rip + after + at], \\r; .set at, at + 8; .endr;" \
                   ".irp n, " numbers ";" move " [rip + after + 128 + 64 * \\n], " kind "\\n; .endr;" \
                   ".irp r, r15, r14, r13, r12, rbp, rbx; pop \\r;" SHRINK ".endr; ret")
AROUND_A_CALL(around_sse, "movdqu", "xmm", FIRST_16);
AROUND_A_CALL(around_avx, "vmovdqu", "ymm", FIRST_16);
AROUND_A_CALL(around_avx512, "vmovdqu64", "zmm", ALL_32);

static void registers(void) {
    long (*around)(long) = __builtin_cpu_supports("avx512f") ? around_avx512
                           : __builtin_cpu_supports("avx")   ? around_avx
                                                             : around_sse;
    for (int call = 0; call < 1000; call++) {
        for (size_t at = 0; at < sizeof before; at++) ((char *)&before)[at] = rand();
        // The six status flags, and the two that are always set.
        before.flags = (before.flags & 0x8d5) | 0x202;
        after = before;
        // A kernel event before the call sends it down the general path.
        getppids(call % 2);
        around(0);
        CHECK(memcmp(&before, &after, sizeof before) == 0);
    }
}

static void shapes(void) {
    long (*const all[])(long) = {loop_at_entry,  tail_if,      call_at_entry, call_through_memory, operand_before_immediate,
                                 jump_to_return, small_window, red_zone,      computed_label,      entered_inside,
                                 enters_inside};
    pointer = successor;
    for (size_t index = 0; index < COUNT(all); index++) {
        for (long value = 0; value < 10; value++) say("%ld", all[index](value));
    }
    no_room(0);
}

MAIN(MODE(registers), MODE(shapes))
