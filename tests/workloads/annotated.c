// Says things of its regions, in a thread that also calls a function to probe.
#include <ktau.h>

#include "workload.h"

PROBED void lookup(int fails) {
    getppids(2);
    if (fails) ktau_flag_error();
}

int main(void) {
    REGION("warm up", lookup(0));
    ktau_reset();
    for (int call = 0; call < 10; call++) {
        KTAU_SCOPE("request");
        ktau_label(call < 3 ? "cold" : "cached");
        ktau_allocated(8, 0, 0);
        lookup(call % 5 == 0);
        ktau_pause();
        getppids(100), lookup(0);
        ktau_resume();
        getppids(1);
    }
}
