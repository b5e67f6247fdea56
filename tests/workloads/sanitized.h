// Uses the library from several threads and a child, with no race and no leak of its own.
#include <ktau.h>

#include "workload.h"

static void *work(void *unused) {
    KTAU_SCOPE("work");
    char name[] = "inner";
    ktau_metadata("key", "value");
    ktau_metadata("key", "another value");
    ktau_start(name);
    ktau_label("label");
    ktau_stop(name);
    ktau_snapshot_free(ktau_snapshot_take(1));
    return unused;
}

int main(void) {
    for (int round = 0; round < 5; round++) {
        pthread_t threads[4];
        for (size_t index = 0; index < COUNT(threads); index++) threads[index] = start_thread(work, 0);
        for (size_t index = 0; index < COUNT(threads); index++) join(threads[index]);
    }
    pid_t child = fork();
    if (child == 0) work(NULL), exit(0);
    reap(child);
}
