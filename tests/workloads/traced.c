// Work for traces and counters.
#include <ktau.h>

#include "workload.h"

static void recurse(int depth) {
    KTAU_SCOPE("recurse");
    getppids(1);
    if (depth > 1) recurse(depth - 1);
}

static void *worker(void *count) {
    for (long call = 0; call < (long)count; call++) WORK("worker", 2);
    return NULL;
}

static void varied(void) {
    char *pages = fresh_pages(100);
    ktau_start("main");
    pthread_t thread = start_thread(worker, 300);
    REGION("outer", touch(pages, 60), REGION("inner", touch(pages + 60 * PAGE, 40), getppids(7)));
    REGION("naps", for (int nap = 0; nap < 5; nap++) sleep_ms(20));
    recurse(5);
    ktau_start("crossed"), ktau_start("left open"), ktau_stop("crossed");
    pid_t child = fork();
    if (child == 0) {
        WORK("child", 11);
        execl(program, program, "after_exec", NULL);
    }
    reap(child), join(thread);
}

static void after_exec(void) { WORK("after exec", 13); }

static void controls(void) {
    ktau_start("whole");
    WORK("forgotten", 3);
    ktau_reset();
    REGION("allocates", ktau_allocated(100, "a.c", 1), ktau_allocated(23, "a.c", 2));
    REGION("labelled", ktau_label("avx2"), getppids(2));
    REGION("pauses", getppids(1), ktau_pause(), getppids(50), ktau_resume(), getppids(1));
    ktau_stop("whole");
}

PROBED void probed_step(void) { WORK("linked inside", 2), getppids(1); }

static void mixed(void) { REGION("linked outside", probed_step(), probed_step()); }

// Many times more boundaries than a ring holds.
static void hot(void) {
    for (long call = 0; call < 100000; call++) WORK("hot", call % 10 == 0);
}

static void *spawner(void *unused) {
    (void)unused;
    for (int round = 0; round < 20; round++) join(start_thread(worker, 3));
    return NULL;
}

static void short_threads(void) { join(start_thread(spawner, 0)); }

MAIN(MODE(varied), MODE(after_exec), MODE(controls), MODE(mixed), MODE(hot), MODE(short_threads))
