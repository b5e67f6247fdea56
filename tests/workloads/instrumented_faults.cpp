// Turns a fault in a function's first instruction into an exception.
// link: none
// flags: -O2 -fnon-call-exceptions
// only: x86_64
#include "workload.h"

PROBED long load(long *place) { return *place; }

PROBED long guarded(long *place, long *other) try {
    return load(place) + *(volatile long *)other;
} catch (int signal) {
    return -signal;
}

int main() {
    struct sigaction action = {};
    action.sa_handler = [](int signal) { throw signal; };
    action.sa_flags = SA_NODEFER;
    CHECK(sigaction(SIGSEGV, &action, nullptr) == 0);
    for (long call = 0; call < 10; call++) say("%ld", guarded(call % 2 ? &call : nullptr, call % 3 ? &call : nullptr));
}
