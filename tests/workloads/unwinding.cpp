// Leaves regions by exception.
#include <ktau.h>

#include "workload.h"

static void leaf() {
    KTAU_SCOPE("leaf");
    getppids(1);
    throw 1;
}

static void mid() {
    KTAU_SCOPE("mid");
    leaf();
}

static void throws() {
    KTAU_SCOPE("outer");
    int caught = 0;
    for (int time = 0; time < 100; time++) {
        try {
            mid();
        } catch (int one) {
            caught += one;
        }
    }
    sleep_ms(50);
    say("caught %d", caught);
}

MAIN(MODE(throws))
