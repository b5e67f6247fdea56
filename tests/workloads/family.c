// Nested functions, threads, and children made in every way.
// flags: -O2
#include <ktau.h>
#include <spawn.h>

#include "workload.h"

// The compiler inlines this into itself, so that several open scopes share one frame.
static inline void recurse(int depth) {
    KTAU_SCOPE("recurse");
    getppids(1);
    if (depth > 1) recurse(depth - 1);
}

static void nested(void) {
    getppids(1);
    ktau_start("outer");
    getppids(10);
    for (int call = 0; call < 3; call++) REGION("inner", getppids(20), WORK("leaf", 5));
    WORK("leaf", 7);
    ktau_stop("outer");
    recurse(50);
}

static void *worker(void *number) {
    char name[16];
    snprintf(name, sizeof name, "worker %ld", (long)number);
    name_thread(name);
    getppids(1);
    WORK("work", 100 * (long)number);
    return NULL;
}

static void threads(void) {
    pthread_t workers[4];
    ktau_start("parent");
    for (size_t index = 0; index < COUNT(workers); index++) workers[index] = start_thread(worker, index + 1);
    for (size_t index = 0; index < COUNT(workers); index++) join(workers[index]);
    ktau_stop("parent");
}

// What a child does; after an exec, as a mode of its own.
static void child_work(const char *region) {
    WORK(region, 30);
}

static void execed(void) { child_work(argument); }

static pid_t by_vfork(void) {
    char *arguments[] = {program, "execed", "after vfork", NULL};
    pid_t child = vfork();
    if (child != 0) return child;
    // This runs in the parent's memory, so it is not to be recorded there.
    WORK("inside vfork", 4);
    execv(program, arguments);
    _exit(98);
}

static void children(void) {
    WORK("before", 11);
    ktau_start("open");
    getppids(5);

    pid_t child = fork();
    if (child == 0) {
        child_work("after fork");
        getppids(2);
        ktau_stop("open");
        exit(0);
    }
    reap(child);

    // The C library knows nothing of this child, and runs no fork handlers.
    child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        child_work("after clone");
        _exit(0);
    }
    reap(child);

    reap(by_vfork());

    char *arguments[] = {program, "execed", "after spawn", NULL};
    CHECK(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0);
    reap(child);

    getppids(5);
    ktau_stop("open");
}

static void grandchild(void) {
    pid_t child = fork();
    if (child == 0) {
        pid_t next = fork();
        if (next == 0) child_work("grandchild");
        else reap(next);
        exit(0);
    }
    reap(child);
}

static void exec_in_place(void) {
    WORK("before exec", 11);
    ktau_start("open at exec");
    execl(program, program, "execed", "after exec", NULL);
    CHECK(!"exec returned");
}

static void failed_exec(void) {
    REGION("failed exec", CHECK(execl("/nonexistent", "nothing", NULL) == -1));
    WORK("later", 30);
}

static void *exec_from_here(void *unused) {
    exec_in_place();
    return unused;
}

static void exec_from_thread(void) {
    WORK("leader", 7);
    join(start_thread(exec_from_here, 0));
}

static void *outlive(void *leader) {
    join((pthread_t)leader);
    WORK("survivor", 30);
    return NULL;
}

static void leader_exits_first(void) {
    WORK("leader", 7);
    start_thread(outlive, (long)pthread_self());
    pthread_exit(NULL);
}

MAIN(MODE(nested), MODE(threads), MODE(children), MODE(execed), MODE(grandchild), MODE(exec_in_place),
     MODE(failed_exec), MODE(exec_from_thread), MODE(leader_exits_first))
