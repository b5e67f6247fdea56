// Jacobi iteration on a ring of ranks, with a halo exchange and a reduction in every step.
// It solves once for each line of input, and says how long that took.

#include <mpi.h>
#include <stdio.h>

#define CELLS 100000
#define STEPS 300

static double grid[2][CELLS + 2];

static void solve(int left, int right) {
    for (int cell = 1; cell <= CELLS; cell++) grid[0][cell] = 1 + cell % 7;
    for (int step = 0; step < STEPS; step++) {
        double *old = grid[step % 2], *new = grid[1 - step % 2], sum = 0;
        MPI_Sendrecv(&old[1], 1, MPI_DOUBLE, left, 0, &old[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&old[CELLS], 1, MPI_DOUBLE, right, 1, &old[0], 1, MPI_DOUBLE, left, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int cell = 1; cell <= CELLS; cell++) sum += new[cell] = (old[cell - 1] + old[cell + 1]) / 2;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, size, asked = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) dprintf(1, "ready\n");
    for (;;) {
        char line[32];
        if (rank == 0) asked = fgets(line, sizeof line, stdin) != NULL;
        MPI_Bcast(&asked, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (!asked) return MPI_Finalize();
        double start = MPI_Wtime();
        solve((rank + size - 1) % size, (rank + 1) % size);
        if (rank == 0) dprintf(1, "seconds %.6f\ndone\n", MPI_Wtime() - start);
    }
}
