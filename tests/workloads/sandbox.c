// Runs under seccomp filters.
#include <ktau.h>

#include "filter.h"

// Allows what this program and its loader need, and kills it for anything else.
static void kill_by_default(void) {
    static const int calls[] = {
        SYS_getppid,  SYS_read,    SYS_write,      SYS_exit,   SYS_exit_group,      SYS_execve,
        SYS_brk,      SYS_mmap,    SYS_munmap,     SYS_mprotect, SYS_madvise,       SYS_faccessat,
        SYS_openat,   SYS_close,   SYS_newfstatat, SYS_fstat,  SYS_pread64,         SYS_lseek,
        SYS_clock_gettime, SYS_rseq, SYS_prlimit64,  SYS_futex,  SYS_set_tid_address, SYS_set_robust_list,
        SYS_getrandom, SYS_clone,  SYS_clone3,     SYS_wait4,  SYS_rt_sigaction,    SYS_rt_sigprocmask,
#ifdef __x86_64__
        SYS_access,   SYS_arch_prctl,
#endif
    };
    install_filter(calls, COUNT(calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

static void *in_thread(void *unused) {
    WORK("new thread", 30);
    return unused;
}

static void work(void) {
    WORK("same thread", 30);
    join(start_thread(in_thread, 0));
    pid_t child = fork();
    if (child == 0) {
        WORK("new child", 30);
        _exit(0);
    }
    reap(child);
    say("survived");
}

static void filter_after_first_region(void) {
    WORK("before", 10);
    kill_by_default();
    // So many new call paths make the tree grow.
    for (int number = 0; number < 3000; number++) {
        char name[32];
        snprintf(name, sizeof name, "path %d", number);
        WORK(name, 0);
    }
    work();
}

static void filter_before_first_region(void) { kill_by_default(), work(); }

static void filter_before_exec(void) {
    kill_by_default();
    execl(program, program, "work", NULL);
}

static void filter_before_attach(void) {
    kill_by_default();
    say("ready");
    await_line();
    work();
}

static void strict_mode(void) {
    WORK("before", 10);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    for (int call = 0; call < 10; call++) REGION("strict", CHECK(write(1, "\n", 1) == 1));
    syscall(SYS_exit, 0);
}

// As in a container: a few calls fail, and the rest are allowed.
static void lenient_filter(void) {
    install_filter((int[]){SYS_getuid}, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    REGION("denied", for (int call = 0; call < 10; call++) CHECK(syscall(SYS_getuid) == -1));
    work();
}

// The child of a raw clone has not registered when it installs its filter, unless there is an argument.
static void filter_in_child(void) {
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        if (argument) WORK("before", 0);
        kill_by_default();
        _exit(0);
    }
    reap(child);
    work();
}

static void *fork_and_filter(void *unused) {
    pid_t child = fork();
    if (child == 0) kill_by_default(), _exit(0);
    reap(child);
    return unused;
}

// The thread that forks has never entered a region.
static void filter_in_threads_child(void) {
    join(start_thread(fork_and_filter, 0));
    work();
}

MAIN(MODE(filter_in_threads_child),
     MODE(work), MODE(filter_in_child), MODE(filter_after_first_region), MODE(filter_before_first_region),
     MODE(filter_before_exec), MODE(filter_before_attach), MODE(strict_mode), MODE(lenient_filter))
