// Marks regions around and inside functions that are instrumented, with its own copy of the library.
// only: x86_64
#include <ktau.h>

#include "workload.h"

PROBED void inner(void) { WORK("marked inside", 2); }

PROBED void outer(void) {
    REGION("marked between", inner(), inner());
    getppids(1);
}

int main(void) {
    for (int call = 0; call < 10; call++) outer();
}
