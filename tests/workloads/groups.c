// Known work for every group but those of the network.
#include <ktau.h>

#include "rival.h"

static void ignore(int signal) { (void)signal; }

static void raise_many(int signal, int count) {
    pid_t pid = getpid();
    while (count-- > 0) syscall(SYS_tgkill, pid, pid, signal);
}

static void fault_pages(const char *region, long count) {
    char *pages = fresh_pages(count);
    REGION(region, touch(pages, count));
}

// The kernel touches these pages for the program, so the faults nest in the system call.
static void fault_in_read(const char *region, long count) {
    char *pages = fresh_pages(count);
    int zero = open("/dev/zero", O_RDONLY);
    REGION(region, CHECK(read(zero, pages, count * PAGE) == count * PAGE));
}

static void all(void) {
    signal(SIGUSR1, ignore);
    signal(SIGUSR2, ignore);
    // The first pass through any code faults its pages in.
    fault_pages("warm-up", 1);
    fault_in_read("warm-up", 1);
    sleep_ms(1);

    WORK("syscalls", 1000);
    fault_pages("faults", 256);
    fault_in_read("faults in read", 64);
    REGION("signals", raise_many(SIGUSR1, 100), raise_many(SIGUSR2, 7));
    REGION("sleep", sleep_ms(200));
    REGION("spin", spin_for_cpu_ms(100));
    pthread_t other = start_rival();
    REGION("preempted", spin_until_preempted(5));
    stop_rival(other);
}

// Waits for the end of the input, by when the test has brought that CPU online.
static void on_second_cpu(void) {
    say("ready");
    await_line();
    pin_to(1);
    WORK("syscalls", 1000);
}

static int alarm_pipe[2];
static long long waking_ns, woken_ns, leaving_ns;

// It first gets the CPU when its creator has fallen asleep.
static void *wake_and_stay(void *unused) {
    sleep_ms(30);
    set_real_time(2);
    waking_ns = clock_ns(CLOCK_MONOTONIC);
    CHECK(write(alarm_pipe[1], "", 1) == 1);
    woken_ns = clock_ns(CLOCK_MONOTONIC);
    spin_for_cpu_ms(20);
    leaving_ns = clock_ns(CLOCK_MONOTONIC);
    return unused;
}

// Prints the least and the most that it can have waited for its CPU, by its own clock.
static void woken_early(void) {
    pin();
    WORK("warm-up", 1);
    set_real_time(1);
    CHECK(pipe(alarm_pipe) == 0);
    pthread_t waker = start_thread(wake_and_stay, 0);
    REGION("sleep", CHECK(read(alarm_pipe[0], &(char){0}, 1) == 1));
    say("%lld %lld", leaving_ns - woken_ns, clock_ns(CLOCK_MONOTONIC) - waking_ns);
    join(waker);
}

MAIN(MODE(all), MODE(on_second_cpu), MODE(woken_early))
