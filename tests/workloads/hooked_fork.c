// Forks while another thread holds the lock on the loader's list of objects.
// link: shared
// flags: -finstrument-functions
#include <dlfcn.h>
#include <link.h>

#include "workload.h"

static pthread_barrier_t turn;

static int hold(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
    return 1;
}

static void *walk_objects(void *unused) {
    dl_iterate_phdr(hold, NULL);
    return unused;
}

PROBED void in_program(void) { getppids(3); }

// The argument is a library with hooks, and a function `in_library`.
int main(int argc, char **argv) {
    CHECK(argc == 2);
    void (*in_library)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "in_library");
    CHECK(in_library && pthread_barrier_init(&turn, NULL, 2) == 0);
    pthread_t holder = start_thread(walk_objects, 0);
    pthread_barrier_wait(&turn);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        in_program(), in_library();
        _exit(0);
    }
    pthread_barrier_wait(&turn);
    join(holder), reap(child);
}
