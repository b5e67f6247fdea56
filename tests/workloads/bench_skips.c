// flags: -O2 -finstrument-functions -finstrument-functions-exclude-file-list=ktau.h,workload.h,intrin
// What a call costs by each way into the library, whether it is recorded, left out or dormant.
// only: x86_64
#include <ktau.h>

#include "bench.h"

#define CALLS 10000
#define UNHOOKED __attribute__((no_instrument_function))

UNHOOKED OPERATION(scope, KTAU_SCOPE("scope"))
UNHOOKED OPERATION(named, ktau_start("named"); ktau_stop("named"))
OPERATION(hooked, )

static void plain(void) { TIME_IN_TURN(TIMED(scope, CALLS), TIMED(named, CALLS), TIMED(hooked, CALLS)); }

MAIN(MODE(plain))
