// Has some memory for a while. Each process prints its pid and the kernel's VmHWM, in KiB.
#include <ktau.h>

#include "workload.h"

static void use_mib(long mib) {
    long pages = (mib << 20) / PAGE;
    char *memory = fresh_pages(pages);
    REGION("fill", touch(memory, pages));
    CHECK(munmap(memory, pages * PAGE) == 0);
}

static void say_peak(void) {
    char line[256];
    long kib;
    FILE *status = fopen("/proc/thread-self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &kib) == 1) say("%d %ld", getpid(), kib);
}

static pthread_t main_thread;

static void *outlive_main(void *unused) {
    join(main_thread);
    use_mib(40);
    say_peak();
    return unused;
}

// One child is killed, and the other's main thread ends first.
static void family(void) {
    if (fork() == 0) use_mib(20), say_peak(), raise(SIGKILL);
    if (fork() == 0) main_thread = pthread_self(), start_thread(outlive_main, 0), pthread_exit(0);
    while (wait(NULL) > 0) continue;
    use_mib(150);
    say_peak();
}

static void alone(void) { use_mib(30), say_peak(); }

static void waiting(void) { alone(), await_line(); }

static void small_after_large(void) {
    use_mib(100);
    execl(program, program, "alone", NULL);
}

MAIN(MODE(family), MODE(alone), MODE(waiting), MODE(small_after_large))
