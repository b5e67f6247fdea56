// Threads and children of every kind, whose regions sleep a known number of times.
#include <ktau.h>

#include "workload.h"

static void nap(void *times) {
    for (long done = 0; done < (long)times; done++) sleep_ms(5);
}

#define NAPS(name, times) REGION(name, nap((void *)(times)))

static void *in_thread(void *unused) {
    NAPS("thread", 2);
    return unused;
}

static void execed(void) { NAPS("after exec", 4); }

static pid_t by_vfork(void) {
    char *arguments[] = {program, "execed", NULL};
    pid_t child = vfork();
    if (child != 0) return child;
    WORK("inside vfork", 1);
    execv(program, arguments);
    _exit(98);
}

static void family(void) {
    NAPS("main", 1);
    join(start_thread(in_thread, 0));
    pid_t child = fork();
    if (child == 0) NAPS("child", 3), _exit(0);
    reap(child);
    // This region begins before the thread can have left its CPU again.
    child = by_vfork();
    NAPS("after vfork", 5);
    reap(child);
    say("measured %d", ktau_measure(nap, (void *)1).groups[KTAU_SCHED].calls > 0);
}

MAIN(MODE(family), MODE(execed))
