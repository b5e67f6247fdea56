// Every function of a program and its plugins, with no change to their source.
//
//     cc -finstrument-functions -shared -fPIC -DWORK=encode plugin.c -o encode.so
//     c++ -finstrument-functions host.cpp $(pkg-config --libs ktau) -ldl -o host
//     sudo ktaud -- ./host ./encode.so
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

namespace app {

template <typename Number> Number factorial(Number n) {
    getppid();
    return n < 2 ? 1 : n * factorial(n - 1);
}

static bool run_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) return fprintf(stderr, "%s\n", dlerror()), false;
    reinterpret_cast<void (*)()>(dlsym(plugin, "run"))();
    return dlclose(plugin) == 0;
}

} // namespace app

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        if (!app::run_plugin(argv[index])) return 1;
    }
    printf("%d\n", app::factorial(5));
}
