// Works when the test says so: each line of input is a number of getppid calls.
#include <ktau.h>

#include "workload.h"

static void serve(void) {
    say("ready %d", getpid());
    for (long count; (count = await_line()) >= 0;) {
        WORK("round", count);
        say("done");
    }
}

// A region is open when the test attaches.
static void inside_region(void) { REGION("outer", serve()); WORK("later", 30); }

// A region begins under one ktaud, and ends under the next.
static void inside_while_attached(void) {
    say("ready %d", getpid());
    await_line();
    REGION("outer", serve());
    WORK("later", 30);
}

static int gate[2];

static void *wait_then_work(void *region) {
    char byte;
    CHECK(read(gate[0], &byte, 1) == 1);
    WORK(region, 30);
    return NULL;
}

static pid_t fork_to_wait(char *region) {
    pid_t child = fork();
    if (child == 0) exit(wait_then_work(region) != NULL);
    return child;
}

// A thread and a child exist before the test attaches, and one of each comes later.
static void old_and_new(void) {
    CHECK(pipe(gate) == 0);
    pid_t old_child = fork_to_wait("old child");
    pthread_t old_thread = start_thread(wait_then_work, (long)"old thread");
    say("ready %d", getpid());
    await_line();
    pid_t new_child = fork_to_wait("new child");
    pthread_t new_thread = start_thread(wait_then_work, (long)"new thread");
    CHECK(write(gate[1], "open", 4) == 4);
    join(old_thread), join(new_thread);
    reap(old_child), reap(new_child);
    say("finished");
}

MAIN(MODE(serve), MODE(inside_region), MODE(inside_while_attached), MODE(old_and_new))
