// Makes each kind of MPI call on three ranks, and prints what a profile must say of it:
// RANK FUNCTION PEER CALLS SENT RECEIVED, with a peer of -1 for none.

#include <assert.h>
#include <mpi.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
#define GARBAGE 12345, MPI_DATATYPE_NULL

static int rank, left, right, out[4096], in[4096];

static void expect(const char *function, int peer, int calls, int sent, int received) {
    dprintf(1, "%d %s %d %d %d %d\n", rank, function, peer, calls, sent, received);
}

static void point_to_point(void) {
    // Ranks are in the opposite order here, and a receive has room to spare.
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    for (int round = 0; round < 5; round++) {
        MPI_Irecv(in, 4096, MPI_INT, MPI_ANY_SOURCE, 0, reversed, &requests[1]);
        MPI_Irecv(in, 9, MPI_INT, MPI_PROC_NULL, 0, reversed, &requests[2]);
        MPI_Isend(out, 10 + rank, MPI_INT, 2 - right, 0, reversed, &requests[3]);
        int done = 0, index, indices[4];
        MPI_Status statuses[4];
        if (round == 0) MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        if (round == 1) do MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE); while (index >= 0);
        if (round == 2) do MPI_Waitsome(4, requests, &done, indices, statuses); while (done >= 0);
        if (round == 3) do MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE); while (!done);
        if (round == 4) {
            // The receive outlives its communicator, whose handle the next one may get.
            MPI_Comm_free(&reversed);
            MPI_Waitall(4, requests, statuses);
            assert(statuses[1].MPI_SOURCE == 2 - left);
        }
    }
    expect("MPI_Isend", right, 5, 5 * 4 * (10 + rank), 0);
    expect("MPI_Irecv", left, 5, 0, 5 * 4 * (10 + left));

    MPI_Comm same;
    MPI_Comm_dup(WORLD, &same);
    MPI_Datatype strided;
    MPI_Type_vector(3, 2, 10, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(out, 2, strided, right, 1, in, 99, MPI_INT, left, 1, same, MPI_STATUS_IGNORE);
    expect("MPI_Sendrecv", right, 1, 48, 0);
    expect("MPI_Sendrecv", left, 1, 0, 48);
    MPI_Sendrecv_replace(in, 3, MPI_INT, rank, 2, rank, 2, same, MPI_STATUS_IGNORE);
    expect("MPI_Sendrecv_replace", rank, 1, 12, 12);
    MPI_Send(out, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);

    MPI_Send_init(out, 7, MPI_CHAR, left, 3, WORLD, &requests[0]);
    MPI_Recv_init(in, 70, MPI_CHAR, right, 3, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    expect("MPI_Startall", left, 2, 14, 0);
    expect("MPI_Startall", right, 2, 0, 14);

    MPI_Irecv(in, 1, MPI_INT, left, 99, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Message message;
    MPI_Issend(out, 0, MPI_INT, right, 4, same, &requests[0]);
    MPI_Mprobe(MPI_ANY_SOURCE, 4, same, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 8, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    expect("MPI_Issend", right, 1, 0, 0);
    expect("MPI_Mrecv", left, 1, 0, 0);

    // A call that fails moves nothing, and returns its error.
    MPI_Comm_set_errhandler(same, MPI_ERRORS_RETURN);
    assert(MPI_Send(out, 1, MPI_INT, 77, 0, same) != MPI_SUCCESS);
}

static void collectives(void) {
    int counts[] = {1, 2, 3}, mine[] = {rank + 1, rank + 1, rank + 1}, places[] = {0, 16, 32};
    int is_root = rank == 1;
    MPI_Barrier(WORLD);
    expect("MPI_Barrier", -1, 1, 0, 0);
    MPI_Bcast(in, 5, MPI_DOUBLE, 1, WORLD);
    expect("MPI_Bcast", -1, 1, is_root ? 40 : 0, is_root ? 0 : 40);
    MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, 1, WORLD);
    expect("MPI_Reduce", -1, 1, 8, is_root ? 8 : 0);
    MPI_Allreduce(MPI_IN_PLACE, in, 3, MPI_INT, MPI_SUM, WORLD);
    expect("MPI_Allreduce", -1, 1, 12, 12);
    // What MPI ignores on a rank is not valid there.
    if (is_root) MPI_Gatherv(MPI_IN_PLACE, GARBAGE, in, counts, places, MPI_INT, 1, WORLD);
    else MPI_Gatherv(out, rank + 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1, WORLD);
    expect("MPI_Gatherv", -1, 1, 4 * (rank + 1), is_root ? 24 : 0);
    if (is_root) MPI_Scatter(out, 2, MPI_INT, MPI_IN_PLACE, GARBAGE, 1, WORLD);
    else MPI_Scatter(NULL, GARBAGE, in, 2, MPI_INT, 1, WORLD);
    expect("MPI_Scatter", -1, 1, is_root ? 24 : 0, 8);
    MPI_Request request;
    MPI_Iallgather(MPI_IN_PLACE, GARBAGE, in, 2, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect("MPI_Iallgather", -1, 1, 8, 24);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, mine, places, MPI_INT, WORLD);
    expect("MPI_Alltoallv", -1, 1, 24, 12 * (rank + 1));
    MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
    MPI_Datatype own[] = {types[rank], types[rank], types[rank]};
    MPI_Alltoallw(out, counts, places, types, in, mine, places, own, WORLD);
    expect("MPI_Alltoallw", -1, 1, 1 + 4 + 12, 3 * (rank + 1) * (1 << rank));
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    expect("MPI_Reduce_scatter", -1, 1, 24, 4 * (rank + 1));

    MPI_Comm ring, star;
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){1}, 0, &ring);
    MPI_Neighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, ring);
    expect("MPI_Neighbor_alltoall", -1, 1, 24, 24);
    MPI_Dist_graph_create_adjacent(WORLD, rank ? 0 : 2, (int[]){1, 2}, counts, rank ? 1 : 0, (int[]){0},
                                   counts, MPI_INFO_NULL, 0, &star);
    MPI_Neighbor_allgather(out, 5, MPI_INT, in, 5, MPI_INT, star);
    expect("MPI_Neighbor_allgather", -1, 1, rank ? 20 : 0, rank ? 0 : 40);
}

// Between rank 0 and the other two.
static void between_groups(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank > 0 ? 0 : 1, 5, &inter);
    if (rank == 0) MPI_Ssend(out, 6, MPI_INT, 1, 0, inter), expect("MPI_Ssend", 2, 1, 24, 0);
    if (rank == 2) MPI_Recv(in, 60, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    if (rank == 2) expect("MPI_Recv", 0, 1, 0, 24);
    MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, rank == 0 ? MPI_ROOT : 0, inter);
    expect("MPI_Gather", -1, 1, rank == 0 ? 0 : 4, rank == 0 ? 8 : 0);
}

static void one_sided(void) {
    MPI_Win window;
    int *base;
    MPI_Win_allocate(4096, 4, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 4, MPI_INT, right, 0, 4, MPI_INT, window);
    MPI_Get(in, 6, MPI_INT, left, 100, 6, MPI_INT, window);
    MPI_Get_accumulate(NULL, 0, MPI_INT, in + 50, 2, MPI_INT, left, 200, 2, MPI_INT, MPI_NO_OP, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect("MPI_Put", right, 1, 16, 0);
    expect("MPI_Get", left, 1, 0, 24);
    expect("MPI_Get_accumulate", left, 1, 0, 8);
    expect("MPI_Win_fence", -1, 2, 0, 0);
}

// What the implementation sends to do this is no call of the program's.
static void files(void) {
    MPI_File file;
    MPI_File_open(WORLD, "traffic.data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect("MPI_File_write_at_all", -1, 1, 40, 0);
    MPI_File_open(WORLD, "traffic.data", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_read_at(file, 100, in, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect("MPI_File_read_at", -1, 1, 0, 20);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + 2) % 3, right = (rank + 1) % 3;
    point_to_point();
    collectives();
    between_groups();
    one_sided();
    files();
    return MPI_Finalize();
}
