// Threads and processes that end with regions open, or open regions as they end.
#include <ktau.h>

#include "workload.h"

static void get_to_work(void) {
    for (int call = 0; call < 3; call++) WORK("finished", 10);
    ktau_start("unfinished");
    getppids(5);
}

static void killed(void) { get_to_work(), raise(SIGKILL); }
static void exits(void) { get_to_work(), _exit(3); }

static void crashes(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    get_to_work();
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

static void destructor(void *unused) {
    (void)unused;
    WORK("destructor", 4);
}

static void at_exit(void) { WORK("at exit", 6); }
static pthread_key_t key;

static void *exit_three_deep(void *unused) {
    CHECK(pthread_setspecific(key, &key) == 0);
    ktau_start("one"), ktau_start("two"), ktau_start("three");
    getppids(3);
    pthread_exit(unused);
}

static void teardown(void) {
    CHECK(pthread_key_create(&key, destructor) == 0 && atexit(at_exit) == 0);
    join(start_thread(exit_three_deep, 0));
    REGION("after the thread", sleep_ms(50));
}

static void *work_until_cancelled(void *unused) {
    // Cancellation is pending, so any cancellation point inside ktau would act on it.
    CHECK(pthread_cancel(pthread_self()) == 0);
    WORK("before cancellation", 30);
    pthread_testcancel();
    return unused;
}

static void cancelled(void) {
    join(start_thread(work_until_cancelled, 0));
    WORK("later", 30);
}

static void on_signal(int signal) { _exit(signal); }

// Ends with the number of the signal that it is sent.
static void awaits_signal(void) {
    int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t index = 0; index < COUNT(signals); index++) signal(signals[index], on_signal);
    get_to_work();
    say("ready");
    for (;;) pause();
}

MAIN(MODE(killed), MODE(exits), MODE(crashes), MODE(teardown), MODE(cancelled), MODE(awaits_signal))
