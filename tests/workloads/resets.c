// A server that resets its profile on request.
#include <ktau.h>

#include "workload.h"

PROBED static long next_request(void) { return await_line(); }

// A line with a number is so many calls of ten system calls each, and 0 is a reset.
static void serve(void) {
    getppids(3);
    // Only from its first region on does a thread have figures that a reset clears.
    WORK("start", 0);
    say("ready");
    for (long count; (count = next_request()) >= 0; say("done")) {
        if (count == 0) ktau_reset();
        while (count-- > 0) WORK("handle", 10);
    }
}

MAIN(MODE(serve))
