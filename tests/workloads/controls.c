// Settings, controls and bad input of the library.
#include <ktau.h>

#include "workload.h"

static void leaf(void) {
    KTAU_SCOPE("leaf");
    getppids(1);
}

static void nested(void) {
    KTAU_SCOPE("outer");
    for (int round = 0; round < 3; round++) {
        ktau_start("middle");
        getppids(10);
        leaf();
        ktau_stop("middle");
    }
    { KTAU_SCOPE("leaf"); }
}

static void hot(void) {
    KTAU_SCOPE("outer");
    for (int round = 0; round < 1000; round++) leaf();
}

static pthread_barrier_t turn;

static void *follower(void *unused) {
    KTAU_SCOPE("follower");
    for (int phase = 0; phase < 4; phase++) {
        pthread_barrier_wait(&turn);
        for (int round = 0; round <= phase; round++) leaf();
        pthread_barrier_wait(&turn);
    }
    return unused;
}

// The main thread controls one that is inside a region all along.
static void remote(void) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(follower, 0);
    for (int phase = 0; phase < 4; phase++) {
        // As many resets as an attach state has forms must not look like none.
        for (int reset = 0; phase == 1 && reset < 128; reset++) ktau_reset();
        ktau_set_enabled(phase != 2);
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    pthread_join(thread, NULL);
}

// Regions that straddle a pause, and a program that ends in one.
static void straddle(void) {
    ktau_start("before");
    getppids(1);
    ktau_pause();
    sleep_ms(50);
    ktau_stop("before");
    ktau_start("during");
    getppids(100);
    ktau_resume();
    leaf();
    ktau_stop("during");
    ktau_pause();
    getppids(100);
}

static void *stop_elsewhere(void *unused) {
    ktau_stop("travelling");
    return unused;
}

static void bad_input(void) {
    ktau_start("travelling");
    pthread_join(start_thread(stop_elsewhere, 0), NULL);
    for (int round = 0; round < 3; round++) {
        errno = EDOM;
        ktau_label(NULL);
        ktau_event("", 1);
        ktau_event("infinite", __builtin_inf());
        ktau_metadata(NULL, NULL);
        ktau_region_start(NULL);
        const ktau_region *nameless = ktau_region_get(NULL, NULL, 0, 0);
        ktau_region_start(nameless);
        ktau_region_stop(nameless);
        { KTAU_SCOPE("caf\xe9"); }
        ktau_snapshot_free(NULL);
        ktau_snapshot_free(ktau_snapshot_take(1));
        CHECK(errno == EDOM);
        leaf();
    }
    ktau_stop("travelling");
}

static void new_paths(void *unused) {
    (void)unused;
    for (int index = 0; index < 3000; index++) {
        char name[16];
        snprintf(name, sizeof name, "path %d", index);
        ktau_start(name);
        ktau_stop(name);
    }
}

// New call paths make ktau grow its memory, with system calls that are not the program's.
static void measure(void) {
    do {
        uint64_t calls = ktau_measure(new_paths, NULL).groups[KTAU_SYSCALL].calls;
        say("system calls: %lld", (long long)calls);
    } while (await_line() > 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"nested", nested},     {"hot", hot},       {"remote", remote},
                 {"straddle", straddle}, {"bad", bad_input}, {"measure", measure}};
    for (size_t index = 0; index < COUNT(modes); index++) {
        if (strcmp(argv[1], modes[index].name) == 0) return modes[index].run(), 0;
    }
    return 2;
}
