// A thread that competes with its creator for one CPU.
#pragma once

#include <stdatomic.h>

#include "workload.h"

static atomic_bool rivalry_is_over;

static inline void *rival(void *unused) {
    while (!rivalry_is_over) continue;
    return unused;
}

static inline pthread_t start_rival(void) {
    pin();
    rivalry_is_over = 0;
    return start_thread(rival, 0);
}

static inline void stop_rival(pthread_t thread) {
    rivalry_is_over = 1;
    join(thread);
}

static inline struct rusage usage(void) {
    struct rusage now;
    CHECK(getrusage(RUSAGE_THREAD, &now) == 0);
    return now;
}

static inline void spin_until_preempted(long times) {
    for (long end = usage().ru_nivcsw + times; usage().ru_nivcsw < end;) compute(100000);
}

static inline void spin_for_cpu_ms(long ms) {
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end) compute(100000);
}
