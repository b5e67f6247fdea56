// Functions to probe, for traces and counters.
// link: none
#include "workload.h"

PROBED void step_inner(char *pages) { touch(pages, 3), getppids(2); }

PROBED void step_outer(char *pages) { step_inner(pages), getppids(1); }

int main(void) {
    char *pages = fresh_pages(3 * 20);
    for (int round = 0; round < 20; round++) step_outer(pages + 3 * round * PAGE);
    return 0;
}
