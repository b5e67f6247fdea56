// Starts threads and children that record, for a daemon that is dead, stopped or just busy.
#include <ktau.h>

#include "workload.h"

static void *record(void *count) {
    WORK("thread", (long)count);
    return NULL;
}

static void start_child(void) {
    pid_t child = fork();
    if (child == 0) WORK("child", 1), _exit(0);
    reap(child);
}

static void start_program(void) {
    pid_t child = vfork();
    if (child == 0) execl(program, program, "nothing", NULL), _exit(1);
    reap(child);
}

static void nothing(void) {}

// Of this process's threads, and of the children that it has reaped.
static long voluntary_switches(void) {
    return usage_of(RUSAGE_SELF).ru_nvcsw + usage_of(RUSAGE_CHILDREN).ru_nvcsw;
}

// Records nothing itself. For each line it prints the most sleeps that one offspring cost.
static void on_request(void) {
    say("ready");
    while (await_line() >= 0) {
        long most = 0;
        for (int turn = 0; turn < 6; turn++) {
            long before = voluntary_switches();
            if (turn % 3 == 0) start_child();
            if (turn % 3 == 1) join(start_thread(record, 1));
            if (turn % 3 == 2) start_program();
            long sleeps = voluntary_switches() - before;
            if (sleeps > most) most = sleeps;
        }
        say("sleeps %ld", most);
    }
}

static long minor_faults(void) { return usage_of(RUSAGE_SELF).ru_minflt; }

// Thread N makes N calls. A new arena takes about ten faults, and a spare none. A process that
// profiles itself takes one or two more, to keep the profile of the thread that has ended.
static void in_turn(void) {
    int with_spare = 0;
    for (long number = 1; number <= 300; number++) {
        long before = minor_faults();
        join(start_thread(record, number));
        with_spare += minor_faults() - before <= 2;
        if (number == 200) start_child();
    }
    say("%d", with_spare);
}

MAIN(MODE(nothing), MODE(on_request), MODE(in_turn))
