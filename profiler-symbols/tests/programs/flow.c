/* Calls functions of every shape under the trap flag, and prints each step's address, stack
 * pointer and flags: what a probe at any of those addresses would have seen. */
#define _GNU_SOURCE
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

#define KEEP __attribute__((noipa))
volatile int sink;

KEEP int work(int x) { return sink += x; }
int work_alias(int) __attribute__((alias("work")));
KEEP int wrap(int x) { return work(x + 1); }
KEEP int through_pointer(int (*to)(int), int x) { return to(x); }
int (*handlers[])(int) = {work, wrap};
KEEP int through_table(long which) { return handlers[which](1); }

KEEP int cases(int x, int (*to)(int)) {
    switch (x) {
    case 0: return sink * 3;
    case 1: return sink ^ 5;
    case 2: return to(7);
    case 3: sink = 9; return 1;
    case 4: return work(2);
    case 5: return sink - 11;
    default: return 0;
    }
}

KEEP __attribute__((cold)) void complain(void) { sink++; }
KEEP int with_cold(int x) {
    int y = work(x);
    if (x == 3) {
        complain();
        sink = y;
        complain();
        return y * sink;
    }
    return y + work(x);
}

KEEP int interpret(const char *code) {
    static void *const labels[] = {&&add, &&stop};
    int total = 0;
    goto *labels[(int)*code++];
add:
    total += work(1);
    goto *labels[(int)*code++];
stop:
    return total;
}

KEEP int recurse(int depth) {
    if (depth) recurse(depth - 1);
    return sink++;
}

static jmp_buf back;
KEEP void escape(void) { longjmp(back, 1); }
KEEP void catcher(void) {
    if (!setjmp(back)) escape();
}

static void *pick(void) { return work; }
int chosen(int) __attribute__((ifunc("pick")));

/* Shapes that this compiler does not make on demand. */
#define ASM(name, body) \
    int name(int);      \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body "\n.size " #name ",.-" #name)
ASM(tail_if_odd, "test $1,%edi; jnz work; xor %eax,%eax; ret");
ASM(spin, "dec %edi; jg spin; ret");
ASM(only_jump, "jmp work");
ASM(vector_first, "vpxor %xmm0,%xmm0,%xmm0; mov %edi,%eax; ret");
ASM(marked, "endbr64; push %rbx; pop %rbx; ret");
ASM(unreached_data, "ret; .byte 0xc3,0xc3");
ASM(runs_on, "mov %edi,%eax");
ASM(overlaps, "jmp 1f+1; 1: mov $0xc3c3c3c3,%eax; ret");
ASM(holds_data, "mov 1f(%rip),%eax; ret; 1: .long 0xc3c3c3c3");
ASM(garbage, "nop; .byte 0x06; ret");
ASM(odd_return, "nop; .byte 0x2e; ret");
ASM(halts, "hlt");
ASM(unclear, "jmp *%rsi; mov %edi,%eax; ret");

static greg_t steps[200000][3];
static size_t step_count;
static void record(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (step_count == sizeof steps / sizeof *steps) return;
    steps[step_count][0] = registers[REG_RIP];
    steps[step_count][1] = registers[REG_RSP];
    steps[step_count++][2] = registers[REG_EFL];
}

static int first_bias(struct dl_phdr_info *info, size_t size, void *bias) {
    *(greg_t *)bias = info->dlpi_addr;
    return 1;
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = record, .sa_flags = SA_SIGINFO}, 0);
    __asm__ volatile("pushf; orl $0x100,(%%rsp); popf" ::: "memory");
    for (int i = 0; i < 10; i++) {
        wrap(i);
        through_pointer(work, i);
        through_table(i % 2);
        cases(i, work);
        with_cold(i);
        interpret("\0\0\1");
        recurse(4);
        catcher();
        tail_if_odd(i);
        spin(5);
        only_jump(i);
        marked(i);
    }
    __asm__ volatile("pushf; andl $~0x100,(%%rsp); popf" ::: "memory");
    greg_t bias = 0;
    dl_iterate_phdr(first_bias, &bias);
    for (size_t i = 0; i < step_count; i++)
        printf("%llx %llx %llx\n", steps[i][0] - bias, steps[i][1], steps[i][2]);
}
