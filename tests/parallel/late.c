// Rank 1 sleeps before one collective, and rank 0 works before another. Each rank prints its own
// clock's nanoseconds before the first and inside it.

#include <mpi.h>
#include <stdio.h>
#include <time.h>

static long now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(int argc, char **argv) {
    int rank, sum = 1;
    long before_ns = 0, inside_ns = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 2; round++) {
        long left_ns = now_ns(CLOCK_MONOTONIC);
        if (rank == 1) nanosleep(&(struct timespec){.tv_nsec = 250000000}, NULL);
        long came_ns = now_ns(CLOCK_MONOTONIC);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // after sleep
        before_ns += came_ns - left_ns, inside_ns += now_ns(CLOCK_MONOTONIC) - came_ns;
        long until_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + (rank == 0 ? 100000000 : 0);
        while (now_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
            for (volatile int spin = 0; spin < 100000; spin++) continue;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); // after work
    }
    dprintf(1, "%d %ld %ld\n", rank, before_ns, inside_ns);
    return MPI_Finalize();
}
