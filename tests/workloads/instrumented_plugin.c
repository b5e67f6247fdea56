// A library for dlopen, whose constructor calls a function too.
// link: none
// flags: -O2 -shared -fPIC
// only: x86_64
#include "counted.h"

PROBED static void plugin_step(void) { COUNTS; }

PROBED __attribute__((constructor)) static void plugin_start(void) {
    COUNTS;
    plugin_step();
}

void plugin_run(void) {
    COUNTS;
    plugin_step();
    say_calls();
}
