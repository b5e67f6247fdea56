// Changes its descriptors, credentials, namespaces and memory under ktau's feet. Every mode then
// works in the same thread, in a new thread and in a new child.
#include <grp.h>
#include <ktau.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "workload.h"

static void *work_in(void *region) {
    WORK(region, 30);
    return NULL;
}

static void work_in_child(void) {
    pid_t child = fork();
    if (child == 0) _exit(work_in("new child") != NULL);
    reap(child);
}

static void before(void) { WORK("before", 10); }

static void after(void) {
    work_in("same thread");
    join(start_thread(work_in, (long)"new thread"));
    work_in_child();
}

static int highest_descriptor(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit.rlim_cur < 4096 ? limit.rlim_cur - 1 : 4095;
}

static void closes_descriptors(void) {
    before();
    CHECK(syscall(SYS_close_range, 3, ~0U, 0) == 0);
    after();
}

// Whatever descriptor ktau believes to be its own is now the program's socket.
static void replaces_descriptors(void) {
    before();
    int pair[2], highest = highest_descriptor() - 16, unread;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    for (int number = 3; number <= highest; number++) CHECK(number == pair[1] || dup2(pair[0], number) == number);
    after();
    CHECK(ioctl(pair[1], FIONREAD, &unread) == 0 && unread == 0);
    for (int number = 3; number <= highest; number++) CHECK(fcntl(number, F_GETFD) == 0);
}

// Programs rely on getting the lowest free descriptor.
static void numbers_descriptors(void) {
    before();
    after();
    say("next %d", dup(1));
    CHECK(close(0) == 0);
    join(start_thread(work_in, (long)"without stdin"));
    say("next %d", dup(1));
}

static void runs_out_of_descriptors(void) {
    before();
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    while (dup(1) >= 0) continue;
    after();
}

static void drops_root(void) {
    before();
    CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    after();
}

static void changes_root(void) {
    before();
    CHECK(chroot(argument) == 0 && chdir("/") == 0);
    after();
}

static void starts_session(void) {
    before();
    pid_t child = fork();
    if (child == 0) {
        CHECK(setsid() > 0 && clearenv() == 0);
        after();
        _exit(0);
    }
    reap(child);
}

static void unshares(int namespaces) {
    before();
    CHECK(unshare(namespaces) == 0);
    after();
}

static void leaves_network(void) { unshares(CLONE_NEWNET); }
static void leaves_mounts(void) { unshares(CLONE_NEWNS); }
static void leaves_users(void) { unshares(CLONE_NEWUSER); }

// New PID and time namespaces are for children only.
static void continue_in_child(void) {
    pid_t child = fork();
    if (child == 0) after(), _exit(0);
    reap(child);
}

static void leaves_pids(void) {
    before();
    CHECK(unshare(CLONE_NEWPID) == 0);
    continue_in_child();
}

static void leaves_time(void) {
    before();
    ktau_start("across");
    CHECK(unshare(CLONE_NEWTIME) == 0);
    CHECK(dprintf(open("/proc/self/timens_offsets", O_WRONLY), "monotonic 100000000 0") > 0);
    continue_in_child();
    ktau_stop("across");
}

static void locks_memory(void) {
    before();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    after();
    // getrusage would give the peak of whatever ran before the exec, which is the test itself.
    long resident_pages;
    FILE *memory = fopen("/proc/self/statm", "r");
    CHECK(memory && fscanf(memory, "%*d %ld", &resident_pages) == 1);
    // A call tree's whole reserve would be far more.
    CHECK(resident_pages * PAGE < 128 << 20);
}

static void limits_memory(void) {
    before();
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}) == 0);
    after();
}

// A file that grows past this limit raises SIGXFSZ, and shared memory is a file.
static void limits_files(void) {
    before();
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    after();
}

static void *keep_errno(void *region) {
    errno = EDOM;
    ktau_start(region);
    CHECK(errno == EDOM);
    getppids(30);
    ktau_stop(region);
    ktau_stop("never started");
    CHECK(errno == EDOM);
    return NULL;
}

static void keeps_errno(void) {
    keep_errno("same thread");
    join(start_thread(keep_errno, (long)"new thread"));
    pid_t child = fork();
    if (child == 0) _exit(keep_errno("new child") != NULL);
    reap(child);
}

MAIN(MODE(closes_descriptors), MODE(replaces_descriptors), MODE(numbers_descriptors),
     MODE(runs_out_of_descriptors), MODE(drops_root), MODE(changes_root), MODE(starts_session),
     MODE(leaves_network), MODE(leaves_mounts), MODE(leaves_users), MODE(leaves_pids), MODE(leaves_time),
     MODE(locks_memory), MODE(limits_memory), MODE(limits_files), MODE(keeps_errno))
