// flags: -O2 -finstrument-functions
// link: none
// An empty function for uftrace, and with -DWITH_TAU for TAU.
// only: x86_64

#include "bench.h"

#ifdef WITH_TAU
#include <TAU.h>
OPERATION(traced, TAU_PROFILE_TIMER(timer, "traced", "", TAU_USER); TAU_PROFILE_START(timer); TAU_PROFILE_STOP(timer))
#else
#define TAU_PROFILE_SET_NODE(node)
OPERATION(traced, )
#endif

static void plain(void) {
    TAU_PROFILE_SET_NODE(0);
    TIME_IN_TURN(TIMED(traced, 5000));
}

MAIN(MODE(plain))
