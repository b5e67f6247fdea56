// Knows nothing of ktau, and is there to be probed.
// link: none
// flags: -O2
#include <setjmp.h>
#include <ucontext.h>

#include "filter.h"

PROBED void inner(long count) { getppids(count); }

PROBED void outer(void) {
    getppids(2);
    for (int call = 0; call < 4; call++) inner(5);
    getppids(1);
}

static void nested(void) {
    for (int call = 0; call < 3; call++) outer();
}

PROBED void work(void) { getppids(1); }
PROBED void wrap(void) { work(); }

static void tail_calls(void) {
    for (int call = 0; call < 1000; call++) wrap();
}

static sigjmp_buf handler;

PROBED void leaf(void) {
    getppids(1);
    if (program) siglongjmp(handler, 1);
}

PROBED void mid(void) { leaf(), getppids(1000); }

PROBED void catcher(void) {
    static int caught;
    if (sigsetjmp(handler, 1)) caught++;
    if (caught < 100) mid();
    sleep_ms(50);
    say("caught %d", caught);
}

static ucontext_t scheduler, fiber[2];

PROBED void yielding(int index) {
    CHECK(swapcontext(&fiber[index], &scheduler) == 0);
    say("fiber %d went on", index);
}

static void *run_fibers(void *unused) {
    for (int index = 0; index < 2; index++) CHECK(swapcontext(&scheduler, &fiber[index]) == 0);
    return unused;
}

static void make_fiber(int index) {
    CHECK(getcontext(&fiber[index]) == 0);
    fiber[index].uc_stack = (stack_t){.ss_sp = fresh_pages(64), .ss_size = 64 * PAGE};
    fiber[index].uc_link = &scheduler;
    makecontext(&fiber[index], (void (*)(void))yielding, 1, index);
}

// Each fiber enters its function on one thread, and returns from it on another.
static void fibers(void) {
    make_fiber(0), make_fiber(1);
    run_fibers(NULL);
    join(start_thread(run_fibers, 0));
    nested();
}

static void sandboxed(void) {
    static const int allowed[] = {SYS_getppid, SYS_exit_group};
    // Takes the faults of first use, so that any in the probed functions would be the probes'.
    CHECK(mlockall(MCL_CURRENT) == 0);
    install_filter(allowed, COUNT(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    nested();
    _exit(0);
}

// Four workers wait for one line of input, and then each calls `inner` once.
static void workers(void) {
    int gate[2];
    pid_t children[4];
    CHECK(pipe(gate) == 0);
    for (size_t index = 0; index < COUNT(children); index++) {
        if ((children[index] = fork()) != 0) continue;
        CHECK(read(gate[0], &(char){0}, 1) == 1);
        inner(30);
        _exit(0);
    }
    say("ready");
    await_line();
    CHECK(write(gate[1], "open", 4) == 4);
    for (size_t index = 0; index < COUNT(children); index++) reap(children[index]);
}

PROBED void forking(void) {
    inner(10);
    pid_t child = fork();
    if (child == 0) name_thread("child");
    inner(child == 0 ? 20 : 40);
    if (child != 0) reap(child);
    getppids(1);
}

static void serve(void) {
    say("ready");
    for (long count; (count = await_line()) >= 0; say("done")) inner(count);
}

PROBED long tiny(long number) { return number + 1; }

// Calls `tiny` as often as each line says, and tells whether there are breakpoints in it.
static void hot(void) {
    char original[4];
    memcpy(original, (void *)tiny, sizeof original);
    say("ready");
    for (long count; (count = await_line()) >= 0;) {
        for (long call = 0; call < count;) call = tiny(call);
        inner(1);
        say("done %s", memcmp(original, (void *)tiny, sizeof original) ? "probed" : "untouched");
    }
}

PROBED void uneven(int call) {
    getppids(call);
    if (call == 7) await_line();
}

// Only the eighth call reads a line.
static void uneven_calls(void) {
    for (int call = 0; call < 20; call++) uneven(call);
}

__attribute__((section(".probes"), used)) volatile unsigned short order_semaphores[2];
__asm__(".section .stapsdt.base,\"a\"\nnotes_base: .byte 0\n.previous");

// As <sys/sdt.h> has it: the probe is skipped unless a tracer has raised its semaphore.
#define STATIC_PROBE(name, index)                                                            \
    if (order_semaphores[index])                                                             \
    __asm__ volatile("990: nop\n.pushsection .note.stapsdt,\"\",@note\n.balign 4\n"          \
                     ".long 8, 992f - 991f, 3\n.asciz \"stapsdt\"\n"                         \
                     "991: .quad 990b, notes_base, order_semaphores + 2 * " #index "\n"      \
                     ".asciz \"shop\", \"" name "\", \"\"\n992: .balign 4\n.popsection")

static void orders(void) {
    say("ready");
    for (long count; (count = await_line()) >= 0;) {
        STATIC_PROBE("order__start", 0);
        getppids(1), inner(count);
        STATIC_PROBE("order__done", 1);
        getppids(100);
        say("done %d %d", order_semaphores[0], order_semaphores[1]);
    }
}

MAIN(MODE(nested), MODE(tail_calls), MODE(catcher), MODE(fibers), MODE(sandboxed), MODE(workers), MODE(forking), MODE(serve),
     MODE(hot), MODE(uneven_calls), MODE(orders))
