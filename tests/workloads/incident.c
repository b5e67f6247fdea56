// A server whose requests are quick, until one meets a writer that sleeps with the lock.
// link: none
#include "workload.h"

#ifndef MARK
#define MARK(name)
#endif

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int orders[2], replies[2];

PROBED static void flush_log(void) {
    MARK("flush_log");
    pthread_mutex_lock(&table_lock);
    CHECK(write(replies[1], "", 1) == 1);
    // glibc marks the lock with 2 once a thread is about to sleep on it.
    do sleep_ms(1);
    while (*(volatile int *)&table_lock != 2);
    sleep_ms(300);
    pthread_mutex_unlock(&table_lock);
    __asm__ volatile("");
}

static void *writer(void *unused) {
    name_thread("writer");
    while (read(orders[0], &(char){0}, 1) == 1) flush_log();
    return unused;
}

PROBED static void handle(long count) {
    MARK("handle");
    pthread_mutex_lock(&table_lock);
    getppids(count);
    pthread_mutex_unlock(&table_lock);
    __asm__ volatile("");
}

// A line with a number is so many requests of ten system calls each, and 0 is the slow one.
static void serve(void) {
    CHECK(pipe(orders) == 0 && pipe(replies) == 0);
    start_thread(writer, 0);
    say("ready");
    for (long count; (count = await_line()) >= 0; say("done")) {
        if (count == 0) {
            CHECK(write(orders[1], "", 1) == 1 && read(replies[0], &(char){0}, 1) == 1);
            handle(10);
        }
        while (count-- > 0) handle(10);
    }
}

PROBED static void in_user(void) {
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 400000000;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        compute(1000000);
}

PROBED static void in_kernel(void) {
    static char bytes[1 << 20];
    int random = open("/dev/urandom", O_RDONLY);
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 400000000;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        CHECK(read(random, bytes, sizeof bytes) > 0);
}

static void both_modes(void) {
    in_user();
    in_kernel();
    say("done");
    await_line();
}

static void forks(void) {
    for (long count = atol(argument); count > 0; count--) {
        pid_t child = fork();
        if (child == 0) getppids(3), _exit(0);
        reap(child);
    }
}

MAIN(MODE(serve), MODE(both_modes), MODE(forks))
