// Asks for a snapshot inside a region, far more often than one could be written.

#include <ktau.h>

#include "workload.h"

int main(void) {
    ktau_start("open");
    getppids(7);
    for (int time = 0; time < 1000; time++) CHECK(ktau_dump() == 0);
    await_line();
    ktau_stop("open");
}
