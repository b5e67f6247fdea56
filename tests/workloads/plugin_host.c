// For each line of input, loads the library that the line names in place of the last one, or runs
// it if the line is empty.
// link: none
#include <dlfcn.h>

#include "workload.h"

int main(void) {
    void *plugin = NULL;
    char line[4096];
    say("ready");
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        if (line[0]) {
            CHECK(!plugin || dlclose(plugin) == 0);
            CHECK((plugin = dlopen(line, RTLD_NOW)));
        }
        void (*run)(void) = *(void (**)(void))dlsym(plugin, "entry");
        if (!line[0]) run();
        // A breakpoint is an int3 among the function's first bytes.
        say("done %p %s", (void *)run, memchr((void *)run, 0xcc, 8) ? "probed" : "untouched");
    }
}
