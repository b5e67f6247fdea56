// Changes all that a process passes on through an exec, or shows it on descriptor 7.
// link: none
#include <sys/stat.h>
#include <sys/time.h>

#include "workload.h"

#define OUT 7

static void change(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGUSR2);
    CHECK(sigprocmask(SIG_BLOCK, &blocked, NULL) == 0);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_IGN);
    struct rlimit descriptors = {300, 400};
    CHECK(setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    CHECK(setpriority(PRIO_PROCESS, 0, 3) == 0);
    umask(027);
    alarm(100000);
    close(0);
    close(1);
}

static void show(void) {
    for (int descriptor = 0; descriptor < 256; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) dprintf(OUT, "descriptor %d\n", descriptor);
    sigset_t blocked;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            dprintf(OUT, "ignores %d\n", number);
        if (sigismember(&blocked, number)) dprintf(OUT, "blocks %d\n", number);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        CHECK(getrlimit(resource, &limit) == 0);
        dprintf(OUT, "limit %d: %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
    }
    dprintf(OUT, "nice %d, umask %o, alarm %d\n", getpriority(PRIO_PROCESS, 0), umask(0), alarm(0) > 0);
}

// Takes `show`, or `keep` or `change` and then a command.
int main(int argc, char **argv) {
    if (argc == 2) return show(), 0;
    CHECK(dup2(1, OUT) == OUT);
    if (strcmp(argv[1], "change") == 0) change();
    CHECK(execvp(argv[2], argv + 2) == 0);
}
