// The ways in which control leaves a function, for --instrument. It knows nothing of ktau.
// link: none
// flags: -O2 -fcf-protection=branch -ldl
// only: x86_64
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

#include "counted.h"

#define NO_TAIL_CALL __asm__ volatile("")

PROBED void work(long count) {
    COUNTS;
    getppids(count);
}

PROBED long leaf(long value) {
    COUNTS;
    return value * 3 + 1;
}

PROBED long tail(long value) {
    COUNTS;
    return leaf(value + 1);
}

PROBED long tail_through(long (*next)(long), long value) {
    COUNTS;
    return next(value);
}

PROBED long recurse(long depth) {
    COUNTS;
    long result = depth ? recurse(depth - 1) : 0;
    __asm__ volatile("" : "+r"(result));
    return result + 1;
}

// Its cases fall into one another, and some are only a return.
PROBED long choose(int which, long value) {
    COUNTS;
    switch (which) {
        case 0: value += 5; __attribute__((fallthrough));
        case 1: value *= 7; __attribute__((fallthrough));
        case 2: return value;
        case 3: return tail(value);
        case 4: return -value;
        case 5: value = leaf(value); __attribute__((fallthrough));
        case 6: return value + 9;
        default: return 0;
    }
}

PROBED long interpret(const char *code) {
    COUNTS;
    static const void *const labels[] = {&&end, &&add, &&twice};
    long value = 0;
    leaf(0);
    goto *labels[(int)*code++];
add:
    value++;
twice:
    value *= 2;
    goto *labels[(int)*code++];
end:
    return value;
}

static void flow(void) {
    long sum = recurse(3000) + interpret("\1\2\1");
    for (int call = 0; call < 800; call++) sum += choose(call % 8, call) + tail_through(tail, call);
    work(3);
    say("sum %ld", sum);
    say_calls();
}

static jmp_buf back;

PROBED void jump_back(void) {
    COUNTS;
    getppids(1);
    longjmp(back, 1);
}

PROBED void between(void) {
    COUNTS;
    jump_back();
    NO_TAIL_CALL;
}

PROBED void jump_target(void) {
    COUNTS;
    if (!setjmp(back)) between();
    getppids(2);
}

static void jumps(void) {
    for (int call = 0; call < 100; call++) jump_target();
    say_calls();
}

static ucontext_t scheduler, contexts[3];

PROBED void yield(int fiber) {
    COUNTS;
    CHECK(swapcontext(&contexts[fiber], &scheduler) == 0);
}

PROBED void fiber_main(int fiber) {
    COUNTS;
    for (;;) leaf(fiber), yield(fiber);
}

PROBED void resume(int fiber) {
    COUNTS;
    CHECK(swapcontext(&scheduler, &contexts[fiber]) == 0);
}

PROBED void *run_fibers(void *stacks) {
    COUNTS;
    for (int fiber = 0; fiber < 3; fiber++) {
        CHECK(getcontext(&contexts[fiber]) == 0);
        contexts[fiber].uc_stack = (stack_t){((char **)stacks)[fiber], 0, 16 * PAGE};
        makecontext(&contexts[fiber], (void (*)(void))fiber_main, 1, fiber);
    }
    for (int turn = 0; turn < 300; turn++) resume(turn % 3);
    return NULL;
}

// Their stacks lie above and below that of their thread.
static void fibers(void) {
    char above[16 * PAGE];
    char *stacks[] = {above, malloc(16 * PAGE), fresh_pages(16)};
    join(start_thread(run_fibers, (long)stacks));
    say_calls();
}

static volatile sig_atomic_t handled;
static sigjmp_buf out_of_handler;

PROBED void in_handler(void) { COUNTS; }

PROBED void on_alarm(int signal) {
    COUNTS;
    (void)signal;
    in_handler();
    handled++;
}

PROBED void on_alarm_jump(int signal) {
    (void)signal;
    siglongjmp(out_of_handler, 1);
}

// The next signal comes only once the handler is done, however slow that is.
static void set_alarm(void) {
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, NULL) == 0);
}

PROBED void interrupted(void) {
    COUNTS;
    for (int before = 0; before < 300; before++) {
        set_alarm();
        while (handled == before) leaf(1);
    }
}

static void signals(void) {
    // It lies above the interrupted calls.
    char alternate[64 * PAGE];
    CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        struct sigaction action = {.sa_handler = on_alarm, .sa_flags = flags};
        CHECK(sigaction(SIGALRM, &action, NULL) == 0);
        handled = 0;
        interrupted();
    }
    say_calls();
}

PROBED void spin(void) { NO_TAIL_CALL; }

// The handler mostly jumps out of a hook.
static void signal_jumps(void) {
    signal(SIGALRM, on_alarm_jump);
    for (volatile int round = 0; round < 200; round++) {
        if (sigsetjmp(out_of_handler, 1)) {
            work(1);
            continue;
        }
        set_alarm();
        for (;;) spin();
    }
    say_calls();
}

PROBED void *worker(void *calls) {
    COUNTS;
    for (long call = 0; call < (long)calls; call++) tail(call);
    if ((long)calls % 2) pthread_exit(NULL);
    return NULL;
}

static void threads(void) {
    pthread_t all[20];
    for (size_t index = 0; index < COUNT(all); index++) all[index] = start_thread(worker, 500 + index);
    for (size_t index = 0; index < COUNT(all); index++) join(all[index]);
    say_calls();
}

PROBED pid_t split(void) {
    pid_t child = fork();
    NO_TAIL_CALL;
    return child;
}

static void family(void) {
    work(1);
    say_calls();
    pid_t child = split();
    if (child == 0) {
        work(2);
        say_calls();
        _exit(0);
    }
    reap(child);
    if ((child = vfork()) == 0) execl(program, program, "jumps", NULL), _exit(99);
    reap(child);
    execl(program, program, "flow", NULL);
}

// Loads the library that the argument names, again and again.
static void plugins(void) {
    for (int round = 0; round < 20; round++) {
        void *plugin = dlopen(argument, RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "plugin_run"))();
        CHECK(dlclose(plugin) == 0);
    }
}

static void allocations(void) {
    for (int call = 0; call < 1000; call++) {
        void *volatile memory = NULL;
        CHECK(posix_memalign((void **)&memory, 64, 100 + call) == 0);
        free(memory);
    }
    threads();
}

// For a process that ktaud finds only after its start.
static void until_woken(void) {
    const volatile long *const *beacon = dlsym(RTLD_DEFAULT, "ktau_beacon");
    while (**beacon == 1) usleep(1000);
    work(1);
}

MAIN(MODE(flow), MODE(jumps), MODE(fibers), MODE(signals), MODE(signal_jumps), MODE(threads), MODE(family),
     MODE(plugins), MODE(allocations), MODE(until_woken))
