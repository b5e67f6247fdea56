// Threads that enter the kernel all the time, on one CPU, and one that keeps taking it from them.
#include <ktau.h>

#include "workload.h"

#define THREADS 4
#define CALLS 20000
#define FAULTS 2000
#define PROBED_CALLS 2000

static volatile int finished;
static _Atomic long kernel_faults;

// Returns the faults by the kernel's own count.
PROBED static long touch_and_count(char *pages, long count) {
    long before = usage_of(RUSAGE_THREAD).ru_minflt;
    touch(pages, count);
    return usage_of(RUSAGE_THREAD).ru_minflt - before;
}

static void *work(void *unused) {
    char *pages = fresh_pages(FAULTS);
    touch_and_count(pages, 0);
    // The first call maps what the library needs for these paths.
    for (int round = 0; round < 2; round++) {
        WORK("calls", round * CALLS);
        REGION("faults", kernel_faults += touch_and_count(pages, round * FAULTS));
    }
    return unused;
}

PROBED void probed(void) { compute(1); }

static void *hit_probes(void *unused) {
    for (int call = 0; call < PROBED_CALLS; call++) probed();
    return unused;
}

static void *preempt(void *unused) {
    set_real_time(1);
    // It sleeps several times as long as a turn takes, however slow the machine is.
    for (long ns = 50000; !finished;) {
        long long before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        nanosleep(&(struct timespec){0, ns}, NULL);
        ns = 4 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) % 10000000;
    }
    return unused;
}

static void run_preempted(void *(*work)(void *)) {
    pin();
    pthread_t preempter = start_thread(preempt, 0), workers[THREADS];
    for (int index = 0; index < THREADS; index++) workers[index] = start_thread(work, 0);
    for (int index = 0; index < THREADS; index++) join(workers[index]);
    finished = 1;
    join(preempter);
}

static void regions(void) {
    kernel_faults = 0;
    run_preempted(work);
    say("%ld", kernel_faults);
}

static void probes(void) { run_preempted(hit_probes); }

MAIN(MODE(regions), MODE(probes))
