// Takes four fifths of its CPU, in bursts.
// link: none
#include "workload.h"

int main(void) {
    say("ready");
    for (;;) {
        for (long long end = clock_ns(CLOCK_MONOTONIC) + 16000000; clock_ns(CLOCK_MONOTONIC) < end;) continue;
        sleep_ms(4);
    }
}
