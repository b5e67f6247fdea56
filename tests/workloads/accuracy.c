// For `cargo xtask accuracy`: prints `REGION CPU_NS QUEUE_NS STEAL_NS` as the scheduler has them.
#include <ktau.h>

#include "rival.h"

static long long read_field(const char *path, const char *format, int lines_to_skip) {
    char line[512];
    long long value;
    FILE *file = fopen(path, "r");
    do CHECK(file && fgets(line, sizeof line, file));
    while (lines_to_skip-- > 0);
    CHECK(sscanf(line, format, &value) == 1 && fclose(file) == 0);
    return value;
}

static long long queue_ns(void) { return read_field("/proc/thread-self/schedstat", "%*s %lld", 0); }

static long long steal_ns(void) {
    long long ticks = read_field("/proc/stat", "%*s %*s %*s %*s %*s %*s %*s %*s %lld", 1 + sched_getcpu());
    return ticks * (1000000000 / sysconf(_SC_CLK_TCK));
}

static void measure(const char *region, void (*work)(void)) {
    ktau_start(region);
    long long steal = steal_ns(), queue = queue_ns(), cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    work();
    cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu, queue = queue_ns() - queue, steal = steal_ns() - steal;
    ktau_stop(region);
    say("%s %lld %lld %lld", region, cpu, queue, steal);
}

static void spin(void) { spin_for_cpu_ms(1000); }
static void call_getppid(void) { getppids(1000000); }

static void mix(void) {
    for (int round = 0; round < 500; round++) {
        char *pages = fresh_pages(100);
        touch(pages, 100);
        munmap(pages, 100 * PAGE);
        getppids(500);
        spin_for_cpu_ms(1);
        sleep_ms(1);
    }
}

static void all(void) {
    pin();
    measure("spin", spin);
    measure("mix", mix);
    measure("getppid", call_getppid);
    pthread_t other = start_rival();
    measure("contended-spin", spin);
    measure("contended-mix", mix);
    stop_rival(other);
}

MAIN(MODE(all))
