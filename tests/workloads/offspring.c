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

// Records nothing itself. For each line it prints how long its slowest offspring took, in ms.
static void on_request(void) {
    say("ready");
    while (await_line() >= 0) {
        long long slowest = 0;
        for (int turn = 0; turn < 6; turn++) {
            long long start = clock_ns(CLOCK_MONOTONIC);
            if (turn % 3 == 0) start_child();
            if (turn % 3 == 1) join(start_thread(record, 1));
            if (turn % 3 == 2) start_program();
            long long length = clock_ns(CLOCK_MONOTONIC) - start;
            if (length > slowest) slowest = length;
        }
        say("slowest %lld", slowest / 1000000);
    }
}

static long minor_faults(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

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
