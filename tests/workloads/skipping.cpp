// Calls that are throttled or excluded, through every way into the library.
// flags: -finstrument-functions -finstrument-functions-exclude-file-list=ktau.h,workload.h
#include <ktau.h>

#include "workload.h"

#define UNHOOKED __attribute__((no_instrument_function))

namespace app {
template <typename Number> Number hooked(Number number) { return getppids(1), number; }
} // namespace app

// It is throttled while calls of it are open.
UNHOOKED static void recurse(int depth) {
    KTAU_SCOPE("recursive");
    getppids(1);
    if (depth > 1) recurse(depth - 1), recurse(depth - 1);
}

UNHOOKED static void each_way(const char *caller) {
    char variable[] = "variable";
    const ktau_region *handle = ktau_region_get("handle", "", 0, 0);
    ktau_start(caller);
    for (int round = 0; round < 150; round++) {
        { KTAU_SCOPE("scope"); getppids(1); ktau_label("inner"); ktau_flag_error(); }
        WORK("literal", 1);
        WORK(variable, 1);
        ktau_region_start(handle), getppids(1), ktau_region_stop(handle);
        app::hooked(round);
    }
    ktau_stop(caller);
}

int main() {
    each_way("first");
    each_way("second");
    each_way("first");
    recurse(8);
    // The stop of a caller ends a skipped call, and later labels are the caller's again.
    ktau_start("careless"), ktau_start("literal"), ktau_stop("careless");
    ktau_start("careless"), ktau_label("outer"), ktau_stop("careless");
}
