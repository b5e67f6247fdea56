// flags: -O2
// What a thread costs from its start to its join, with a region and without.
// only: x86_64
#include <ktau.h>

#include "bench.h"

static void *idle(void *unused) { return unused; }

static void *record(void *unused) {
    KTAU_SCOPE("thread");
    return unused;
}

OPERATION(bare, join(start_thread(idle, 0)))
OPERATION(recording, join(start_thread(record, 0)))

// In whole batches, so that each figure has its share of the threads that find no spare.
static void plain(void) { TIME_IN_TURN(TIMED(bare, 100), TIMED(recording, 100)); }

MAIN(MODE(plain))
