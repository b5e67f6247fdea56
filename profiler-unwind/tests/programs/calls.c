/* Marks each place of interest with getppid. The argument chooses the place. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile int sink;

KEPT static void leaf(void) { sink = getppid(); }

static inline __attribute__((always_inline)) void inlined(void) {
    leaf();
    sink++;
}

KEPT static void left(void) {
    inlined();
    sink += 2;
}

KEPT static void right(void) {
    leaf();
    sink += 3;
}

KEPT static void sized_at_run_time(int bytes) {
    volatile char *room = alloca(bytes);
    room[0] = 1;
    leaf();
    sink += room[0];
}

KEPT static void aligned(int bytes) {
    volatile char line[64] __attribute__((aligned(64)));
    volatile char room[bytes];
    line[0] = room[0] = 1;
    sized_at_run_time(bytes);
    sink += line[0] + room[0];
}

KEPT static void large(void) {
    volatile char room[100000];
    room[0] = 1;
    aligned(100);
    sink += room[0];
}

KEPT static void recurse(int depth) {
    if (depth == 0) leaf(); else recurse(depth - 1);
    sink++;
}

KEPT static void handler(int signal) {
    leaf();
    sink += signal;
}

KEPT static void interrupted(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    sink++;
}

KEPT static void coroutine(void) {
    static char stack[1 << 16];
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, right, 0);
    swapcontext(&here, &there);
}

KEPT static void everywhere(void) {
    struct timespec now;
    leaf();
    clock_gettime(CLOCK_MONOTONIC, &now);
    free(strdup("first calls go through the dynamic loader"));
    if (vfork() == 0) _exit(0);
    aligned(10);
}

int main(int count, char **arguments) {
    const char *place = count > 1 ? arguments[1] : "";
    if (!strcmp(place, "large")) large();
    if (!strcmp(place, "deep")) recurse(3000);
    if (!strcmp(place, "signal")) interrupted();
    if (!strcmp(place, "coroutine")) coroutine();
    if (!strcmp(place, "everywhere")) everywhere();
    left();
    right();
    left();
    return 0;
}
