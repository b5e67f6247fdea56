/* Tags, events, controls and queries in C.
 *
 *     cc features.c $(pkg-config --cflags --libs ktau) -pthread -o features && ./features
 */
#include <ktau.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* Stands for work: so many system calls. */
static void work(int calls) {
    while (calls-- > 0) getppid();
}

static void blur(int width) {
    KTAU_FUNCTION();
    work(1);
    ktau_label(width % 4 == 0 ? "avx2" : "scalar");
    if (width == 8) ktau_label("threads");
    if (width == 3) ktau_flag_error();
    ktau_event("width", width);
    work(2);
}

static void *worker(void *unused) {
    ktau_name_thread("the worker with a long name");
    blur(4);
    return unused;
}

static void three_calls(void *unused) {
    (void)unused;
    work(3);
}

int main(void) {
    ktau_collect();
    KTAU_SCOPE_WITH("main", KTAU_KIND_GENERAL);
    ktau_metadata("filter", "gaussian");

    ktau_start("warm up");
    blur(100);
    ktau_stop("warm up");
    ktau_reset();

    for (int width = 1; width <= 8; width++) blur(width);
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);

    /* What happens in a pause is part of no cost. */
    ktau_pause();
    blur(100);
    ktau_resume();

    struct ktau_cost cost = ktau_measure(three_calls, NULL);
    if (cost.groups[KTAU_SYSCALL].calls == KTAU_NOT_MEASURED) {
        puts("system calls: not measured");
    } else {
        printf("system calls: %llu\n", (unsigned long long)cost.groups[KTAU_SYSCALL].calls);
    }

    struct ktau_snapshot *snapshot = ktau_snapshot_take(1);
    for (size_t index = 1; snapshot && index < snapshot->count; index++) {
        const struct ktau_call *call = &snapshot->calls[index];
        printf("%u %s: %llu calls, %u threads%s\n", call->depth, call->name,
               (unsigned long long)call->calls, call->threads, call->is_open ? ", open" : "");
    }
    ktau_snapshot_free(snapshot);
    ktau_print(1);
    return 0;
}
