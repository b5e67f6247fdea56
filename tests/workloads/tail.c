// A server whose requests all cost the same, but for a fault that is planted in 8 of 1,000.
#include <ktau.h>
#include <semaphore.h>

#include "workload.h"

enum { REQUESTS = 1000, FAULT_PERIOD = 125, FAULT_MS = 10, FAULT_PAGES = 2000 };

static void nothing(void) {}

// Keeps the machine's other work, which would be a true culprit too, off this thread's CPU.
static void take_priority(int level) {
    struct sched_param priority = {.sched_priority = level};
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority) != 0) setpriority(PRIO_PROCESS, 0, -20);
}

static void spin_ms(long ms) {
    for (long long end = clock_ns(CLOCK_MONOTONIC) + ms * 1000000; clock_ns(CLOCK_MONOTONIC) < end;) {
        compute(100000);
    }
}

// `before` runs ahead of each faulty request, and `inside` as a part of it.
static void serve_requests(void (*before)(void), void (*inside)(void)) {
    for (int request = 1; request <= REQUESTS; request++) {
        int faulty = request % FAULT_PERIOD == 0;
        if (faulty) before();
        REGION("handle", getppids(2); compute(10000); if (faulty) inside());
    }
}

static void serve(void (*before)(void), void (*inside)(void)) {
    take_priority(1);
    serve_requests(before, inside);
}

static void sound(void) { serve(nothing, nothing); }

static void spin(void) { spin_ms(FAULT_MS); }
static void user_code(void) { serve(nothing, spin); }

static sem_t wanted, done;
static void call_helper(void) { CHECK(sem_post(&wanted) == 0); }

static void *hog(void *unused) {
    name_thread("hog");
    while (sem_wait(&wanted) == 0) {
        spin();
        CHECK(sem_post(&done) == 0);
    }
    return unused;
}

static void yield_to_hog(void) {
    call_helper();
    while (sem_trywait(&done) != 0) sched_yield();
}

static void cpu_hog(void) {
    pin();
    // The hog inherits this, and the server then steps down.
    take_priority(2);
    start_thread(hog, 0);
    serve(nothing, yield_to_hog);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *holder(void *unused) {
    while (sem_wait(&wanted) == 0) {
        CHECK(pthread_mutex_lock(&mutex) == 0 && sem_post(&done) == 0);
        sleep_ms(FAULT_MS);
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
    return unused;
}

static void have_lock_held(void) {
    call_helper();
    CHECK(sem_wait(&done) == 0);
}

static void take_lock(void) { CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0); }

static void lock(void) {
    start_thread(holder, 0);
    serve(have_lock_held, take_lock);
}

static char *pages;
static void map_pages(void) { pages = fresh_pages(FAULT_PAGES); }
static void touch_pages(void) { touch(pages, FAULT_PAGES); }
static void page_faults(void) { serve(map_pages, touch_pages); }

static int file;

static void write_file(void) {
    static char block[4 << 20];
    CHECK(write(file, block, sizeof block) == sizeof block);
}

static void sync_file(void) { CHECK(fsync(file) == 0); }

static void disk(void) {
    char name[] = "/var/tmp/ktau-test-XXXXXX";
    CHECK((file = mkstemp(name)) >= 0 && unlink(name) == 0);
    serve(write_file, sync_file);
}

static void on_signal(int number) { compute(number * 100); }

static void raise_signals(void) {
    pid_t pid = getpid();
    for (int sent = 0; sent < 1000; sent++) syscall(SYS_tgkill, pid, pid, SIGUSR1);
}

static void signal_storm(void) {
    signal(SIGUSR1, on_signal);
    serve(nothing, raise_signals);
}

// The argument is a cgroup with a CPU quota, which binds no real-time task.
static void throttled(void) {
    CHECK(chdir(argument) == 0);
    int members = open("cgroup.procs", O_WRONLY);
    CHECK(members >= 0 && dprintf(members, "0") == 1);
    serve_requests(nothing, spin);
}

MAIN(MODE(sound), MODE(user_code), MODE(cpu_hog), MODE(lock), MODE(page_faults), MODE(disk),
     MODE(signal_storm), MODE(throttled))
