// The body of two plugins that differ only in PLUGIN and CALLS, and so have the same layout.
#include <ktau.h>

#include "workload.h"

void run(void) {
    KTAU_SCOPE("scope " PLUGIN);
    WORK("region " PLUGIN, CALLS);
}
