// Static-probe regions that overlap, share a probe or miss their end, and forks inside calls.
// link: none
#include "workload.h"

__asm__(".section .stapsdt.base,\"a\"\nnotes_base: .byte 0\n.previous");

#define MARK(name)                                                                  \
    __asm__ volatile("990: nop\n.pushsection .note.stapsdt,\"\",@note\n.balign 4\n" \
                     ".long 8, 992f - 991f, 3\n.asciz \"stapsdt\"\n"                \
                     "991: .quad 990b, notes_base, 0\n"                             \
                     ".asciz \"app\", \"" #name "\", \"\"\n992: .balign 4\n.popsection")

static void chained(void) {
    for (int round = 0; round < 3; round++) {
        MARK(a);
        getppids(1);
        MARK(b);
        getppids(10);
        MARK(c);
        getppids(100);
        MARK(d);
        getppids(1000);
    }
}

PROBED void open_transaction(void) {
    getppids(1);
    MARK(open);
    getppids(10);
}

PROBED void commit(void) {
    getppids(1000);
    MARK(close);
    getppids(10000);
}

// The region begins in one function and ends in another.
static void across_functions(void) {
    open_transaction();
    getppids(100);
    commit();
}

PROBED void idle(void) { getppids(100); }

// Every second query fails before its end.
static void failing(void) {
    for (volatile int query = 0; query < 6; query++) {
        MARK(begin);
        getppids(1);
        if (query % 2 == 0) MARK(abort);
        else MARK(done);
        idle();
    }
}

// Its child goes on inside it, and returns from it only if asked to.
PROBED int save(int returns) {
    pid_t child = fork();
    if (child) return getppids(1), child;
    getppids(100);
    if (!returns) _exit(0);
    return 0;
}

static void forking(void) {
    for (int returns = 0; returns < 2; returns++) {
        if (!save(returns)) _exit(0);
        CHECK(wait(NULL) > 0);
    }
}

MAIN(MODE(chained), MODE(across_functions), MODE(failing), MODE(forking))
