// OpenMP's constructs on two threads. A sleep stands for work, so that the machine's load does not
// matter. Lines that begin with "clock" give what the program has measured of itself.

#include <omp.h>
#include <stdio.h>
#include <time.h>

#define APART __attribute__((noinline))

static void work(long ms) { nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL); }

APART static void uneven(void) {
    double began[2], ended[2];
#pragma omp parallel num_threads(2) // uneven
    {
        int thread = omp_get_thread_num();
        began[thread] = omp_get_wtime();
        work(thread == 0 ? 600 : 200);
        ended[thread] = omp_get_wtime();
    }
    printf("clock %.0f %.0f %.0f\n", 1e9 * (ended[0] - began[0]), 1e9 * (ended[1] - began[1]),
           1e9 * (ended[0] - ended[1]));
    // The worker is idle now, which is no wait of that construct's.
    work(300);
}

APART static int locks(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    int count = 0;
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 0) omp_set_lock(&lock);
#pragma omp barrier
        if (omp_get_thread_num() == 0) work(100);
        else omp_set_lock(&lock);
        omp_unset_lock(&lock);
#pragma omp critical
        count++;
    }
    return count;
}

APART static int tasks(void) {
    int done[8] = {0}, count = 0;
#pragma omp parallel num_threads(2)
#pragma omp single nowait
    for (int task = 0; task < 8; task++) {
#pragma omp task shared(done)
        work(10), done[task] = task;
    }
    for (int task = 0; task < 8; task++) count += done[task];
    return count;
}

// It has more variables than fit into registers, and is too short for the runtime's barrier.
APART static long loops(long a, long b, long c, long d, long e, long f, long g) {
    long sum = 0;
    for (int round = 0; round < 50; round++) {
#pragma omp parallel for num_threads(2) schedule(dynamic, 7) reduction(+ : sum)
        for (int i = 0; i < 100; i++) sum += i * a + b - c + d * e - f + 2 * g;
    }
    return sum;
}

APART static int nested(void) {
    int count = 0;
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2) reduction(task, + : count)
#pragma omp parallel num_threads(2)
#pragma omp atomic
    count++;
    return count;
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc == 1) uneven();
    long sum = loops(argc, argc + 1, argc + 2, argc + 3, argc + 4, argc + 5, argc + 6);
    int locked = locks(), done = tasks();
    printf("results %ld %d %d %d\n", sum, locked, done, nested());
}
