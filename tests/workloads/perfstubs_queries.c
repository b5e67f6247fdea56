// Asks for its own figures as PerfStubs does, and prints them.
#include <ktau.h>

#include "workload.h"

struct timers { unsigned timers, threads, metrics; char **names, **metric_names; double *values; };
struct counters { unsigned counters, threads; char **names; double *count, *sum, *min, *max, *squares; };
struct metadata { unsigned count; char **names, **values; };
void ps_tool_get_timer_data(struct timers *), ps_tool_free_timer_data(struct timers *);
void ps_tool_get_counter_data(struct counters *), ps_tool_free_counter_data(struct counters *);
void ps_tool_get_metadata(struct metadata *), ps_tool_free_metadata(struct metadata *);

static void *put(void *times) {
    for (long time = 1; time <= (long)times; time++) REGION("put", ktau_event("bytes", time));
    return NULL;
}

int main(void) {
    struct timers timers;
    struct counters counters;
    struct metadata metadata;
    ktau_metadata("engine", "file");
    put((void *)2);
    join(start_thread(put, 3));
    ps_tool_get_timer_data(&timers), ps_tool_get_counter_data(&counters), ps_tool_get_metadata(&metadata);
    CHECK(timers.timers == 2 && timers.threads == 2 && counters.counters == 1 && metadata.count == 1);
    for (unsigned thread = 0; thread < 2; thread++)
        say("%s %s %g, %s %g to %g", timers.names[1], timers.metric_names[0],
            timers.values[(2 + thread) * timers.metrics], counters.names[0], counters.sum[thread],
            counters.max[thread]);
    say("%s=%s", metadata.names[0], metadata.values[0]);
    ps_tool_free_timer_data(&timers), ps_tool_free_counter_data(&counters), ps_tool_free_metadata(&metadata);
    ps_tool_free_timer_data(&timers);
}
