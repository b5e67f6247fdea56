/* Looks for a tool as PerfStubs does, and so is not linked with ktau.
 *
 *     cc stubs.c -ldl -o stubs && sudo ktaud -- env LD_PRELOAD=libktau.so ./stubs
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define TOOL(result, name, ...) ((result (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, "ps_tool_" #name))

int main(void) {
    if (!TOOL(void, initialize, void)) return puts("no tool"), 0;
    TOOL(void, initialize, void)();
    void *timer = TOOL(void *, timer_create, const char *)("put [{engine.c} {42,0}]");
    void *counter = TOOL(void *, create_counter, const char *)("bytes");
    TOOL(void, set_metadata, const char *, const char *)("engine", "file");

    for (int step = 0; step < 3; step++) {
        if (step == 2) TOOL(void, pause_measurement, void)();
        TOOL(void, dynamic_phase_start, const char *, int)("step", step);
        TOOL(void, timer_start, const void *)(timer);
        getppid();
        TOOL(void, sample_counter, const void *, double)(counter, 100);
        TOOL(void, timer_stop, const void *)(timer);
        TOOL(void, resume_measurement, void)();
        TOOL(void, dynamic_phase_stop, const char *, int)("step", step);
    }
    TOOL(void, start_string, const char *)("close");
    TOOL(void, stop_current, void)();
    TOOL(void, finalize, void)();
    return 0;
}
