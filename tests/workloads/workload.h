// What the workloads share. Their known work is mostly getppid, which no library calls by itself.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                     \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            dprintf(2, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, strerror(errno)); \
            _exit(99);                                                                       \
        }                                                                                    \
    } while (0)

#define COUNT(array) (sizeof(array) / sizeof *(array))

#ifdef __aarch64__
#define LARGEST_PAGE 65536
#define PAGE page_bytes
static long page_bytes;
__attribute__((constructor(101))) static void find_page_bytes(void) { page_bytes = getpagesize(); }
#else
#define LARGEST_PAGE 4096
#define PAGE 4096
#endif

// Unbuffered, so that the test sees a line at once and no child inherits it.
#define say(format, ...) dprintf(1, format "\n", ##__VA_ARGS__)

static inline void getppids(long count) {
    while (count-- > 0) syscall(SYS_getppid);
    __asm__ volatile("");  // Keeps the last one from being a tail call, which would end the caller.
}

// Waits for the test's next line and returns the number on it, or -1 at the end of the input.
static inline long await_line(void) {
    char line[32] = {0};
    for (size_t length = 0; length < sizeof line - 1; length++) {
        if (read(0, &line[length], 1) != 1) return -1;
        if (line[length] == '\n') break;
    }
    return atol(line);
}

static inline void sleep_ms(long ms) {
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    CHECK(nanosleep(&time, NULL) == 0);
}

static inline long long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline struct rusage usage_of(int who) {
    struct rusage usage;
    CHECK(getrusage(who, &usage) == 0);
    return usage;
}

static inline void compute(long steps) {
    for (volatile long step = 0; step < steps;) step = step + 1;
}

static inline void name_thread(const char *name) { CHECK(prctl(PR_SET_NAME, name) == 0); }

static inline pthread_t start_thread(void *(*body)(void *), long argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, (void *)argument) == 0);
    return thread;
}

static inline void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

static inline void reap(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, __WALL) == child && status == 0);
}

static inline void spin_us(long us) {
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + us * 1000;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end) compute(1000);
}

// Children in turn, each of which holds the CPU for long enough to be named as a culprit.
static inline void fork_spinners(int count) {
    while (count-- > 0) {
        pid_t pid = fork();
        if (pid == 0) spin_us(200), _exit(0);
        reap(pid);
    }
}

// Keeps this thread, and those that it starts, on one CPU. Returns that CPU.
static inline int pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only) == 0);
    return cpu;
}

static inline int pin(void) { return pin_to(sched_getcpu()); }

static inline void set_real_time(int priority) {
    struct sched_param parameters = {priority};
    CHECK(sched_setscheduler(0, SCHED_FIFO, &parameters) == 0);
}

// Memory that faults once for each page.
static inline char *fresh_pages(long count) {
    void *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
    return (char *)pages;
}

static inline void touch(volatile char *pages, long count) {
    for (long page = 0; page < count; page++) pages[page * PAGE] = 1;
}

// Keeps a function whole, under its own name, and called each time that the source calls it.
#define PROBED __attribute__((noipa))

// These two need ktau.h.
#define REGION(name, ...) (ktau_start(name), ({ __VA_ARGS__; }), ktau_stop(name))
#define WORK(name, count) REGION(name, getppids(count))

struct mode {
    const char *name;
    void (*run)(void);
};

// The program's path, and the argument after its mode.
static __attribute__((unused)) char *program, *argument;

// Runs the mode that the first argument names. With WORKLOAD_WAITS set, it first gives the test
// time to attach.
static inline int run_mode(char **argv, const struct mode *modes, size_t count) {
    if (getenv("WORKLOAD_WAITS")) {
        unsetenv("WORKLOAD_WAITS");
        say("ready");
        await_line();
    }
    CHECK(argv[1]);
    program = argv[0];
    argument = argv[2];
    size_t index = 0;
    while (index < count && strcmp(argv[1], modes[index].name) != 0) index++;
    CHECK(index < count);
    modes[index].run();
    return 0;
}

#define MODE(function) {#function, function}
#define MAIN(...)                                          \
    int main(int argc, char **argv) {                      \
        static const struct mode modes[] = {__VA_ARGS__};  \
        (void)argc;                                        \
        return run_mode(argv, modes, COUNT(modes));        \
    }
