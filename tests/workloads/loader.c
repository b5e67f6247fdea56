// Does not link ktau, but loads and unloads a plugin that does, in a thread that outlives it.
// link: none
#include <dlfcn.h>

#include "workload.h"

static void *load_and_run(void *unused) {
    for (int time = 0; time < 2; time++) {
        void *plugin = dlopen(argument, RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "run"))();
        CHECK(dlclose(plugin) == 0);
    }
    return unused;
}

// A thread's exit, a fork and the program's exit all run handlers that the library may have left.
static void unload(void) {
    join(start_thread(load_and_run, 0));
    pid_t child = fork();
    if (child == 0) exit(0);
    reap(child);
}

MAIN(MODE(unload))
