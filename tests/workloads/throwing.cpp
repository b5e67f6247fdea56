// Leaves probed functions by exceptions.
// link: none
// flags: -O2
#include "workload.h"

namespace shop {
PROBED void leaf(int code) {
    getppids(1);
    if (code >= 0) throw code;
}

PROBED void mid(int code) { leaf(code), getppids(1000); }

PROBED void catcher() {
    int caught = 0;
    for (int call = 0; call < 100; call++) {
        try {
            mid(call);
        } catch (int) {
            caught++;
        }
    }
    sleep_ms(50);
    say("caught %d", caught);
}
}  // namespace shop

int main() { shop::catcher(); }
