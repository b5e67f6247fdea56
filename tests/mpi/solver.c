// A bulk-synchronous solver: each step computes, exchanges a halo, and agrees on a residual.
// With -DREGIONS it marks its own regions, and must be linked with ktau.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef REGIONS
#include <ktau.h>
#else
#define KTAU_SCOPE(name)
#endif

// The same 20 ms of processor time on every rank, however long it takes to get them.
static void relax(void) {
    KTAU_SCOPE("relax");
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;) {
        for (volatile int cell = 0; cell < 100000;) cell = cell + 1;
    }
}

int main(int argc, char **argv) {
    int rank, ranks, steps = argc > 1 ? atoi(argv[1]) : 50;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Barrier(MPI_COMM_WORLD);

    long total = 0;
    for (int step = 0; step < steps; step++) {
        long edge = rank + step, halo, residual;
        relax();
        MPI_Sendrecv(&edge, 1, MPI_LONG, (rank + 1) % ranks, 7, &halo, 1, MPI_LONG,
                     (rank + ranks - 1) % ranks, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&halo, &residual, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        total += residual;
    }
    if (rank == 0) printf("residual %ld\n", total);
    return MPI_Finalize();
}
