// Prints the nanoseconds that MPI calls and a parallel construct take, each in its best batch, and
// those of a step of a solver that uses both.

#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CELLS 1000000

static double grid[2][CELLS + 2], one, other;
static int rank, size;

static void exchange(MPI_Comm comm) {
    MPI_Request requests[2];
    MPI_Irecv(&one, 1, MPI_DOUBLE, 0, 0, comm, &requests[0]);
    MPI_Isend(&other, 1, MPI_DOUBLE, 0, 0, comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void nonblocking(void) { exchange(WORLD); }
static void other_communicator(void) { exchange(MPI_COMM_SELF); }
static void collective(void) { MPI_Allreduce(&one, &other, 1, MPI_DOUBLE, MPI_SUM, WORLD); }

static void blocking(void) {
    MPI_Send(&one, 1, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Recv(&other, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void construct(void) {
#pragma omp parallel
    __asm__ volatile("");
}

// Jacobi iteration on a ring of ranks, with a halo exchange and a reduction.
static void step(void) {
    static int turn;
    turn = 1 - turn;
    double *old = grid[1 - turn], *new = grid[turn], sum = 0;
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Sendrecv(&old[1], 1, MPI_DOUBLE, left, 0, &old[CELLS + 1], 1, MPI_DOUBLE, right, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&old[CELLS], 1, MPI_DOUBLE, right, 1, &old[0], 1, MPI_DOUBLE, left, 1, WORLD,
                 MPI_STATUS_IGNORE);
#pragma omp parallel for reduction(+ : sum)
    for (int cell = 1; cell <= CELLS; cell++) sum += new[cell] = (old[cell - 1] + old[cell + 1]) / 2;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void measure(const char *name, void (*work)(void), int calls_in_work, int rounds, int batch) {
    double best = 1e9;
    for (int round = 0; round < rounds; round++) {
        double start = MPI_Wtime();
        for (int turn = 0; turn < batch; turn++) work();
        double seconds = MPI_Wtime() - start;
        if (seconds < best) best = seconds;
    }
    if (rank == 0) printf("%s %.1f\n", name, 1e9 * best / batch / calls_in_work);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (strcmp(argv[1], "solver") == 0) {
        for (int cell = 1; cell <= CELLS; cell++) grid[0][cell] = 1 + cell % 7;
        measure("step", step, 1, 40, 30);
    } else {
        measure("blocking", blocking, 2, 200, 2000);
        measure("nonblocking", nonblocking, 3, 200, 2000);
        measure("other_communicator", other_communicator, 3, 200, 2000);
        measure("collective", collective, 1, 200, 2000);
        measure("construct", construct, 1, 200, 2000);
    }
    return MPI_Finalize();
}
