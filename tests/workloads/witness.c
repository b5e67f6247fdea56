// Asks the kernel's other counters what happened in each region, and prints a line
// `REGION GROUP ROUTINE LOW HIGH` for each. No counter can be read at the very instant when a
// region begins, so LOW is from readings just inside it and HIGH from readings just outside.
#include <ktau.h>
#include <sys/socket.h>

#include "rival.h"

static void compare_with_rusage(const char *region, void (*work)(void)) {
    struct rusage before = usage();
    ktau_start(region);
    struct rusage first = usage();
    work();
    struct rusage last = usage();
    ktau_stop(region);
    struct rusage after = usage();
#define TESTIFY(routine, field) say("%s " routine " %ld %ld", region, last.field - first.field, after.field - before.field)
    TESTIFY("EXCEPT minor_fault", ru_minflt);
    TESTIFY("EXCEPT major_fault", ru_majflt);
    TESTIFY("SCHED blocked", ru_nvcsw);
    TESTIFY("SCHED preempted", ru_nivcsw);
}

static void allocate(void) {
    for (int round = 0; round < 20; round++) {
        volatile char *block = malloc(50 * PAGE);
        touch(block, 50);
        free((void *)block);
    }
}

static void doze(void) {
    // On a virtual CPU, a nap may be over before the thread has left it.
    for (long end = usage().ru_nvcsw + 20; usage().ru_nvcsw < end;) sleep_ms(1);
}

static void compete(void) { spin_until_preempted(10); }

static void rusage(void) {
    // The first use of a region has costs that getrusage counts and ktau leaves out.
    WORK("warm-up", 1);
    compare_with_rusage("allocate", allocate);
    compare_with_rusage("doze", doze);
    pthread_t other = start_rival();
    compare_with_rusage("compete", compete);
    stop_rival(other);
}

enum { FILE_PAGES = 32 };
static volatile char *mapped;

static void read_mapped(void) {
    for (int page = 0; page < FILE_PAGES; page++) (void)mapped[page * PAGE];
}

// The argument is a directory on a disk.
static void disk(void) {
    int file = open(argument, O_TMPFILE | O_RDWR, 0600);
    CHECK(write(file, fresh_pages(FILE_PAGES), FILE_PAGES * PAGE) == FILE_PAGES * PAGE);
    CHECK(fsync(file) == 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    mapped = mmap(NULL, FILE_PAGES * PAGE, PROT_READ, MAP_SHARED, file, 0);
    CHECK(mapped != MAP_FAILED && madvise((void *)mapped, FILE_PAGES * PAGE, MADV_RANDOM) == 0);
    WORK("warm-up", 1);
    compare_with_rusage("disk", read_mapped);
}

// One CPU's column of the row that has this label, before or after its numbers.
static long read_table(const char *path, const char *label, int cpu) {
    static char text[1 << 20];
    int file = open(path, O_RDONLY);
    size_t length = 0;
    for (ssize_t got; (got = read(file, text + length, sizeof text - 1 - length)) > 0;) length += got;
    close(file);
    text[length] = 0;
    char *cursor = strstr(text, label);
    CHECK(cursor);
    while (cursor[-1] != '\n') cursor--;
    cursor = strchr(cursor, ':') + 1;
    while (cpu-- > 0) strtol(cursor, &cursor, 10);
    return strtol(cursor, NULL, 10);
}

static long switches(void) {
    struct rusage now = usage();
    return now.ru_nvcsw + now.ru_nivcsw;
}

// The CPU's interrupts are this thread's only while it holds the CPU, so a window in which it was
// switched out gives no lower bound.
static void compare_with_table(const char *path, const char *label, const char *routine, int cpu) {
    static int windows;
    for (long witnessed = 0; witnessed < 5;) {
        char region[32];
        snprintf(region, sizeof region, "window-%d", windows++);
        long before = read_table(path, label, cpu);
        ktau_start(region);
        long switched = switches(), first = read_table(path, label, cpu), last = first;
        while (last == first && switches() == switched) compute(20000), last = read_table(path, label, cpu);
        long low = switches() == switched ? last - first : 0;
        ktau_stop(region);
        say("%s %s %ld %ld", region, routine, low, read_table(path, label, cpu) - before);
        witnessed += low;
    }
}

static void *keep_a_timer_pending(void *unused) {
    // Unlike a sleep, a socket's timeout is a timer of the kind that the TIMER softirq runs.
    int pair[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval)) == 0);
    CHECK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0);
    while (read(pair[0], &byte, 1) < 0) continue;
    return unused;
}

static void interrupts(void) {
    int cpu = pin();
    start_thread(keep_a_timer_pending, 0);
    // On a busy machine, every tick would otherwise end this thread's turn.
    CHECK(setpriority(PRIO_PROCESS, gettid(), -15) == 0);
#ifdef __aarch64__
    compare_with_table("/proc/interrupts", "arch_timer", "IRQ arch_timer", cpu);
#else
    compare_with_table("/proc/interrupts", "LOC:", "IRQ local_timer", cpu);
#endif
    compare_with_table("/proc/softirqs", " TIMER:", "BH TIMER", cpu);
}

MAIN(MODE(rusage), MODE(disk), MODE(interrupts))
