// Regions that do not nest as calls do: jumps, signal handlers, fibers, and plain mistakes.
#include <ktau.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

#include "workload.h"

static sigjmp_buf landing;

static __attribute__((noinline)) void leaf(void) {
    KTAU_SCOPE("leaf");
    getppids(1);
    siglongjmp(landing, 1);
}

static __attribute__((noinline)) void mid(void) {
    KTAU_SCOPE("mid");
    leaf();
}

static void jumps(void) {
    KTAU_SCOPE("outer");
    static int caught;
    while (caught < 100) {
        if (sigsetjmp(landing, 1) == 0) mid();
        else caught++;
    }
    // No library can see the last jump until a scope next begins or ends.
    KTAU_SCOPE("nap");
    sleep_ms(50);
    say("caught %d", caught);
}

static void handle(int signal, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static void in_handler(int signal) {
    (void)signal;
    KTAU_SCOPE("handler");
    getppids(2);
}

static void raise_in_region(void) {
    KTAU_SCOPE("interrupted");
    for (int time = 0; time < 10; time++) raise(SIGUSR1), getppids(1);
}

static void handlers(void) {
    handle(SIGUSR1, in_handler, 0);
    raise_in_region();
}

static void use_signal_stack(char *memory, size_t size) {
    stack_t stack = {.ss_sp = memory, .ss_size = size};
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGUSR1, in_handler, SA_ONSTACK);
}

static void signal_stack_below(void) {
    use_signal_stack(fresh_pages(16), 16 * PAGE);
    raise_in_region();
}

// To a library that compares stack pointers, this handler looks like a jump out of the region.
static void signal_stack_above(void) {
    char memory[16 * PAGE];
    use_signal_stack(memory, sizeof memory);
    void (*volatile deeper)(void) = raise_in_region;
    deeper();
}

// The thread's very first region lies in a handler, on a small stack with a guard page.
static void first_region_in_handler(void) {
    char *memory = fresh_pages(9);
    CHECK(mprotect(memory, PAGE, PROT_NONE) == 0);
    use_signal_stack(memory + PAGE, 8 * PAGE);
    raise(SIGUSR1);
    WORK("later", 30);
}

static volatile sig_atomic_t alarms;

static void on_alarm(int signal) {
    (void)signal;
    WORK("alarm", 1);
    alarms = alarms + 1;
}

static void jump_on_alarm(int signal) {
    (void)signal;
    alarms = alarms + 1;
    siglongjmp(landing, 1);
}

static void alarm_after_us(long delay) {
    struct itimerval once = {.it_value = {.tv_usec = delay}};
    CHECK(setitimer(ITIMER_REAL, &once, NULL) == 0);
}

// Nearly all the time of this loop is ktau's, so that is where the signals land.
static void storm(void) {
    handle(SIGALRM, on_alarm, 0);
    long calls = 0;
    for (int wanted = 1; wanted <= 500; wanted++) {
        alarm_after_us(200);
        for (; alarms < wanted; calls++) WORK("busy", 0);
    }
    WORK("later", 30);
    say("calls %ld", calls);
}

static void jump_out_of_ktau(void) {
    handle(SIGALRM, jump_on_alarm, 0);
    WORK("earlier", 1);
    sigsetjmp(landing, 1);
    // The short delays land in the library's recovery from the jump before.
    if (alarms < 500) {
        alarm_after_us(1 + alarms % 50);
        for (;;) WORK("busy", 0);
    }
    WORK("later", 30);
}

static ucontext_t fiber, scheduler;

static void in_fiber(void) {
    ktau_start("fiber");
    swapcontext(&fiber, &scheduler);
    ktau_stop("fiber");
}

static void *resume(void *unused) {
    CHECK(swapcontext(&scheduler, &fiber) == 0);
    WORK("later", 30);
    return unused;
}

// A region begins in one thread and ends in another.
static void fibers(void) {
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = fresh_pages(64), .ss_size = 64 * PAGE};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, in_fiber, 0);
    CHECK(swapcontext(&scheduler, &fiber) == 0);
    join(start_thread(resume, 0));
}

static void stray_stops(void) {
    ktau_start("outer");
    for (int time = 0; time < 5; time++) ktau_stop("never started");
    WORK("later", 30);
    getppids(3);
    ktau_stop("outer");
}

static void crossed_pair(void) {
    ktau_start("first of two");
    ktau_start("second of two");
    ktau_stop("first of two");
    ktau_stop("second of two");
    WORK("later", 30);
}

MAIN(MODE(jumps), MODE(handlers), MODE(signal_stack_below), MODE(signal_stack_above),
     MODE(first_region_in_handler), MODE(storm), MODE(jump_out_of_ktau), MODE(fibers), MODE(stray_stops),
     MODE(crossed_pair))
