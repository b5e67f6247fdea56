// Small functions of a program that knows nothing of ktau, for --instrument and uftrace's -P.
// link: none
// flags: -O2
// only: x86_64
#include "bench.h"

// uftrace needs five bytes that it can move.
#define ARITHMETIC __asm__ volatile("mov %%rdi, %%rax; add $1, %%rax" ::: "rax")
OPERATION(patched, ARITHMETIC)
OPERATION(patched_other, ARITHMETIC)

// Calls the two in an order that neither ktau nor the processor can foresee.
static void mixed_batch(long count) {
    static unsigned long state = 1;
    for (long index = 0; index < count; index++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        state >> 63 ? patched() : patched_other();
    }
}

static void floor_batch(long count) {
    for (long index = 0; index < count; index++) TWO_CYCLE_READS;
}

static void plain(void) { TIME_IN_TURN(TIMED(patched, 5000), TIMED(mixed, 5000), TIMED(floor, 5000)); }

MAIN(MODE(plain))
