/* A plugin for host.cpp. -DWORK=name names its inner function. */
#include <unistd.h>

static void WORK(void) { getppid(); }

void run(void) {
    WORK();
    WORK();
}
