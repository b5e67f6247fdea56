// Uses libktau.so, and loads plugins that use it too.
// link: shared
#include <dlfcn.h>
#include <ktau.h>

#include "workload.h"

static void *in_thread(void *unused) {
    WORK("in thread", 20);
    return unused;
}

static void regions(void) {
    REGION("outer", getppids(10), WORK("inner", 5));
    join(start_thread(in_thread, 0));
}

static void *run_plugin(const char *letter) {
    char path[4096];
    snprintf(path, sizeof path, "%s/plugin_%s", argument, letter);
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    void (*run)(void) = dlsym(plugin, "run");
    run();
    CHECK(dlclose(plugin) == 0);
    return run;
}

// The second plugin's names lie where the first one's did.
static void plugins(void) {
    WORK("host", 1);
    void *first = run_plugin("a");
    CHECK(run_plugin("b") == first);
}

MAIN(MODE(regions), MODE(plugins))
