// Timing for the benchmark's workloads. Each figure is the lower quartile of many short batches,
// taken in turn with the others, so that a preemption or a change of clock speed favours none.

#include <x86intrin.h>

#include "workload.h"

#define BATCHES 101

struct timed {
    const char *name;
    void (*batch)(long count);
    long count;
    double ns[BATCHES];
};

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void say_quartile(const char *name, double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    say("%s %.3f", name, values[count / 4]);
}

// Prints each name with the nanoseconds of one of its operations.
static inline void time_in_turn(struct timed *all, size_t count) {
    for (int batch = 0; batch < BATCHES; batch++) {
        for (struct timed *one = all; one < all + count; one++) {
            long long start = clock_ns(CLOCK_MONOTONIC);
            one->batch(one->count);
            one->ns[batch] = (double)(clock_ns(CLOCK_MONOTONIC) - start) / one->count;
        }
    }
    for (struct timed *one = all; one < all + count; one++) say_quartile(one->name, one->ns, BATCHES);
}

#define TIMED(function, count) {#function, function##_batch, count, {0}}
#define TIME_IN_TURN(...)                      \
    do {                                       \
        struct timed all[] = {__VA_ARGS__};    \
        time_in_turn(all, COUNT(all));         \
    } while (0)

// A function with this body, and a batch of calls of it.
#define OPERATION(name, ...)                                                     \
    __attribute__((noipa)) void name(void) { __VA_ARGS__; __asm__ volatile(""); } \
    static __attribute__((unused, no_instrument_function)) void name##_batch(long count) { \
        for (long index = 0; index < count; index++) name();                     \
    }

#define TWO_CYCLE_READS __asm__ volatile("rdtsc; rdtsc" ::: "rax", "rdx")
