// TAU's macros, with TAU's habits about semicolons. It is C++ too.
#include <Profile/Profiler.h>
#include <pthread.h>

#define CALLS(count) for (int call = 0; call < (count); call++) getppid()

TAU_GLOBAL_TIMER(shared, "global", "", TAU_USER)

static void solve(long size) {
    TAU_PROFILE("solve", "void (long)", TAU_USER)
    TAU_REGISTER_CONTEXT_EVENT(bytes, "bytes")
    TAU_PROFILE_PARAM1L(size, "size");
    CALLS(size);
    TAU_CONTEXT_EVENT(bytes, size)
    if (size == 5) TAU_DISABLE_CONTEXT_EVENT(bytes)
}

static void numbered(void) {
    TAU_DYNAMIC_PROFILE("call", "", TAU_USER)
    TAU_PROFILE_CREATE_DYNAMIC_AUTO(timer, "auto", "", TAU_USER)
    TAU_PROFILE_START(timer)
    TAU_PROFILE_STOP(timer)
}

static void timers(void) {
    TAU_PROFILE("main", "", TAU_DEFAULT)
    TAU_DYNAMIC_PHASE_START("step")
    solve(3), solve(3), numbered();
    TAU_DYNAMIC_PHASE_STOP("step")
    TAU_DYNAMIC_PHASE_START("step")
    solve(5), solve(3), numbered();
    TAU_DYNAMIC_PHASE_STOP("step")
    TAU_GLOBAL_TIMER_START(shared)
    TAU_GLOBAL_TIMER_STOP()

    TAU_PROFILE_TIMER(renamed, "old", "int ()", TAU_USER)
    TAU_PROFILE_TIMER_SET_NAME(renamed, "new")
    TAU_PROFILE_START(renamed)
    TAU_PROFILE_STOP(renamed)

    static int objects[2];
    TAU_MAPPING_CREATE("first object", "", (TauGroup_t)&objects[0], "TAU_USER", 0)
    for (int round = 0; round < 5; round++) {
        TAU_MAPPING_OBJECT(mapped)
        TAU_MAPPING_LINK(mapped, (TauGroup_t)&objects[round % 2])
        TAU_MAPPING_PROFILE(mapped)
        CALLS(1);
    }
    if (TAU_PROFILE_TIMER_GET_GROUP(renamed)) TAU_TRIGGER_EVENT("branch", 1);
    else TAU_TRIGGER_EVENT("branch", 2);
}

static void *in_groups(void *unused) {
    TAU_PROFILE("always", "", TAU_DEFAULT)
    TAU_PROFILE("io", "", TAU_GET_PROFILE_GROUP("io"))
    TAU_PROFILE("user", "", TAU_USER)
    CALLS(1);
    return unused;
}

static void groups(void) {
    pthread_t thread;
    in_groups(0);
    TAU_DISABLE_GROUP_NAME("io");
    in_groups(0), in_groups(0);
    pthread_create(&thread, 0, in_groups, 0), pthread_join(thread, 0);
    TAU_DISABLE_GROUP(TAU_USER)
    in_groups(0);
    {
        // It starts while disabled, and stops while enabled.
        TAU_PROFILE("user", "", TAU_USER)
        TAU_DISABLE_ALL_GROUPS();
        in_groups(0);
        TAU_ENABLE_ALL_GROUPS();
    }
    in_groups(0);
}

#ifndef KTAU_DISABLE
static void queries(void) {
    TAU_PROFILE("main", "int ()", TAU_DEFAULT)
    void *nap;
    TAU_PROFILER_CREATE(nap, "nap", "", TAU_USER)
    for (int round = 1; round <= 3; round++) {
        TAU_PROFILER_START(nap)
        TAU_TRIGGER_EVENT("round", round);
        usleep(2000);
        TAU_PROFILER_STOP(nap)
    }
    long calls;
    double time[TAU_MAX_COUNTERS];
    TAU_PROFILER_GET_CALLS(nap, &calls);
    TAU_PROFILER_GET_INCLUSIVE_VALUES(nap, &time)
    printf("%ld calls, %.3f us\n", calls, time[0]);

    const char **names, **metrics, *wanted[] = {"main", "never"}, *name;
    int count, metric_count, *counts, *subcalls;
    double **exclusive, **inclusive, *max, *min, *mean, *squares;
    TAU_GET_FUNC_NAMES(names, count)
    for (int index = 0; index < count; index++) printf("%s;", names[index]);
    TAU_GET_FUNC_VALS(wanted, 2, exclusive, inclusive, counts, subcalls, metrics, metric_count)
    printf("\n%d %s: %d %d %d\n", metric_count, metrics[0], counts[0], subcalls[0], counts[1]);
    TAU_GET_EVENT_NAMES(names, count)
    TAU_GET_EVENT_VALS(names, count, counts, max, min, mean, squares)
    if (count) printf("%s: %d %g %g %g %g\n", names[0], counts[0], max[0], min[0], mean[0], squares[0]);

    TAU_QUERY_DECLARE_EVENT(event)
    TAU_QUERY_GET_CURRENT_EVENT(event)
    while (event) {
        TAU_QUERY_GET_EVENT_NAME(event, name)
        printf("in %s\n", name);
        TAU_QUERY_GET_PARENT_EVENT(event)
    }
}
#endif

static void *volatile block;

static void descend(int depth) {
    TAU_PROFILE("descend", "", TAU_USER)
    if (depth > 0) descend(depth - 1);
    else TAU_TRIGGER_CONTEXT_EVENT("deep", 1);
}

static void facts(void) {
    TAU_PROFILE("main", "", TAU_DEFAULT)
    free(block = malloc(1));
    TAU_TRACK_MEMORY_HERE();
    block = malloc(8 << 20);
    TAU_TRACK_MEMORY_HERE();
    TAU_TRACK_MEMORY_FOOTPRINT_HERE();
    TAU_TRACK_MEMORY_HEADROOM_HERE();
    TAU_TRACK_POWER();
    TAU_TRACK_POWER();
    TAU_CONTEXT_METADATA("mesh", "coarse")
    TAU_METADATA_STRING(text, "a \"b\"")
    TAU_METADATA_INTEGER(number, 7)
    TAU_METADATA_ARRAY(list, 2)
    TAU_METADATA_ARRAY_PUT(list, 1, text)
    TAU_METADATA_OBJECT(object, "list", list)
    TAU_METADATA_OBJECT_PUT(object, "number", number)
    TAU_STRUCTURED_METADATA("input", object)
    descend(1000);
}

int main(int argc, char **argv) {
    TAU_PROFILE_INIT(argc, argv)
    TAU_PROFILE_SET_NODE(0)
    if (strcmp(argv[1], "timers") == 0) timers();
    if (strcmp(argv[1], "groups") == 0) groups();
    if (strcmp(argv[1], "facts") == 0) facts();
#ifndef KTAU_DISABLE
    if (strcmp(argv[1], "queries") == 0) queries();
#endif
}
