// Linked statically, at a fixed address, and stripped.
// flags: -static -no-pie -s -Wl,--no-warnings
#include <ktau.h>

#include "workload.h"

static void regions(void) { REGION("outer", getppids(10), WORK("inner", 5)); }

MAIN(MODE(regions))
