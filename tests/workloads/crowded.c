// A region that touches no memory, while it waits behind so many tasks that its slot fills up.
#include <ktau.h>

#include "workload.h"

static int orders[2];
static volatile int *is_over;

static void be_crowd(void) {
    for (int round = 0; round < 2; round++, *is_over = 1) {
        CHECK(read(orders[0], &(char){0}, 1) == 1);
        fork_spinners(200);
    }
    _exit(0);
}

static void await_crowd(void) {
    CHECK(write(orders[1], "", 1) == 1);
    while (!*is_over) continue;
}

static void *be_crowded(void *name) {
    *is_over = 0;
    REGION(name, await_crowd());
    return NULL;
}

// The first round faults the library's code in. The second has a slot of its own.
static void twice(void) {
    pin();
    is_over = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(is_over != MAP_FAILED && pipe(orders) == 0);
    pid_t crowd = fork();
    if (crowd == 0) be_crowd();
    be_crowded("warm-up");
    join(start_thread(be_crowded, (long)"crowded"));
    reap(crowd);
}

MAIN(MODE(twice))
