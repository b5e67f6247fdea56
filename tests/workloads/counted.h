// Functions that count their own calls, as a witness for --instrument.
#pragma once

#include "workload.h"

struct counter {
    const char *name;
    long calls;
};

// The first statement of a function that counts.
#define COUNTS                                                                              \
    static struct counter counter __attribute__((section("counters"), used)) = {__func__, 0}; \
    __atomic_fetch_add(&counter.calls, 1, __ATOMIC_RELAXED)

extern struct counter __start_counters[], __stop_counters[];

// Prints `calls NAME N` for each function that has been called, and starts again from 0.
static inline void say_calls(void) {
    for (struct counter *it = __start_counters; it < __stop_counters; it++) {
        if (it->calls) say("calls %s %ld", it->name, it->calls);
        it->calls = 0;
    }
}
