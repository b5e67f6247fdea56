// A victim that always wants its CPU, and rivals that take it. Each rival prints its name and the
// time on its own CPU clock, all of which the victim has spent waiting.
#include "workload.h"

static pid_t victim;
static int batons[2][2];

static void rival(const char *name, void (*work)(int), int number) {
    if (fork() != 0) return;
    name_thread(name);
    work(number);
    say("%s %lld", name, clock_ns(CLOCK_THREAD_CPUTIME_ID));
    _exit(0);
}

static void become_victim(void) {
    name_thread("victim");
    victim = getpid();
    CHECK(pipe(batons[0]) == 0 && pipe(batons[1]) == 0);
}

PROBED void work(void) { compute(100000); }

// A low priority makes each wait long.
static void outlast_rivals(void) {
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10);
    while (waitpid(-1, NULL, WNOHANG) >= 0) work();
}

static void hog(int ms) { spin_us(ms * 1000); }

static void blip(int naps) {
    while (naps-- > 0) usleep(1000);
}

static void take_baton(int side) { CHECK(read(batons[side][0], &(char){0}, 1) == 1); }
static void pass_baton(int side) { CHECK(write(batons[!side][1], "", 1) == 1); }

// These two switch far more often in one wait than a CPU's log holds.
static void ping_pong(int side) {
    if (side == 0) pass_baton(1);
    for (int round = 0; round < 15000; round++) take_baton(side), compute(side * 1000), pass_baton(side);
}

static void several_at_once(void) {
    pin();
    become_victim();
    rival("hog", hog, 150);
    rival("small hog", hog, 60);
    rival("blip", blip, 100);
    rival("ping", ping_pong, 0);
    rival("pong", ping_pong, 1);
    outlast_rivals();
}

static int cpus[2];

// Holds its CPU, and then sends the waiting victim to the other's.
static void relay(int side) {
    pin_to(cpus[side]);
    if (side == 0) pass_baton(1);
    cpu_set_t other;
    CPU_ZERO(&other);
    CPU_SET(cpus[!side], &other);
    for (int round = 0; round < 20; round++) {
        take_baton(side);
        spin_us(2000 + side * 4000);
        CHECK(sched_setaffinity(victim, sizeof other, &other) == 0);
        pass_baton(side);
    }
}

static void across_cpus(void) {
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2);
    for (int cpu = 0, found = 0; found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed)) cpus[found++] = cpu;
    pin_to(cpus[0]);
    become_victim();
    rival("left", relay, 0);
    rival("right", relay, 1);
    outlast_rivals();
}

// More culprits than a thread can name. Prints how long the victim has lived.
static void crowd(void) {
    long long start = clock_ns(CLOCK_MONOTONIC);
    pin();
    become_victim();
    if (fork() == 0) {
        fork_spinners(400);
        _exit(0);
    }
    outlast_rivals();
    say("%lld", clock_ns(CLOCK_MONOTONIC) - start);
}

static long switches(void) {
    struct rusage usage = usage_of(RUSAGE_THREAD);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

// Prints how often the kernel has switched it out, before its naps and after them.
static void naps(void) {
    long before = switches();
    become_victim();
    blip(600);
    say("%ld %ld", before, switches());
}

// Under its last name it has no long turn, which would get it named at once.
static void burst(int times) {
    set_real_time(2);
    take_baton(0);
    name_thread("bursts");
    while (times-- > 0) usleep(500), spin_us(12);
}

// Bursts of about 30 us, which begin once the victim has had as many kinds of event as an MPI rank
// has after MPI_Init. At an ordinary priority, the machine's other tasks could use up the names.
static void short_bursts(void) {
    pin();
    become_victim();
    set_real_time(1);
    rival("rival", burst, 1000);
    for (int child = 0; child < 130; child++) {
        pid_t pid = fork();
        if (pid == 0) name_thread("passing"), spin_us(100), _exit(0);
        while (waitpid(pid, NULL, WNOHANG) == 0) sched_yield();
    }
    pass_baton(1);
    outlast_rivals();
}

MAIN(MODE(short_bursts), MODE(naps), MODE(several_at_once), MODE(across_cpus), MODE(crowd))
