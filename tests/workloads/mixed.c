// Has both linked regions and functions to probe.
#include <ktau.h>

#include "workload.h"

PROBED void lookup(void) {
    getppids(2);
    WORK("parse", 3);
}

static void *in_thread(void *unused) {
    WORK("aside", 30);
    return unused;
}

int main(void) {
    for (int call = 0; call < 10; call++) REGION("request", getppids(1), lookup());
    join(start_thread(in_thread, 0));
}
