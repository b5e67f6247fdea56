//! Every call of MPI 3.1 that can wait or move data.
//!
//! A row has the function, its arguments and its [`Action`](crate::signature::Action).
//! [`Signature`] knows the arguments that matter by their names.
//! A blocking collective ends in its name in Fortran.

use ktau_preload::{NamedRegion, Next, c_name, export};

use crate::signature::{Action::*, Shape::*, Signature};
use crate::wrapper::{self, FortranName, Function};

macro_rules! functions {
    ($($name:ident($($argument:ident)*) $action:expr $(, $fortran:ident)?;)*) => {$(
        const _: () = {
            static FUNCTION: Function = Function {
                region: NamedRegion::new(stringify!($name), 0),
                signature: Signature::new($action, &[$(stringify!($argument)),*]),
                next: Next::new(c_name(concat!(stringify!($name), "\0"))),
                next_profiling: Next::new(c_name(concat!("P", stringify!($name), "\0"))),
            };
            export!(stringify!($name), wrapper::standard, FUNCTION);
            export!(concat!("P", stringify!($name)), wrapper::profiling, FUNCTION);
            $(fortran_names!(FUNCTION $fortran: "_" "_f08_" "_f08ts_");)?
        };
    )*};
}

macro_rules! fortran_names {
    ($function:ident $name:ident: $($suffix:literal)*) => {$(
        const _: () = {
            static NAME: FortranName = FortranName {
                function: &$function,
                next: Next::new(c_name(concat!(stringify!($name), $suffix, "\0"))),
            };
            export!(concat!(stringify!($name), $suffix), wrapper::fortran, NAME);
        };
    )*};
}

functions! {
    // Starting and ending.
    MPI_Init(argc argv) Init;
    MPI_Init_thread(argc argv required provided) Init;
    MPI_Finalize() Wait;

    // Point to point. Calls that poll are here too, since a loop around them is a way of waiting.
    MPI_Send(buf count datatype dest tag comm) Transfer;
    MPI_Ssend(buf count datatype dest tag comm) Transfer;
    MPI_Bsend(buf count datatype dest tag comm) Transfer;
    MPI_Rsend(buf count datatype dest tag comm) Transfer;
    MPI_Isend(buf count datatype dest tag comm request) Transfer;
    MPI_Issend(buf count datatype dest tag comm request) Transfer;
    MPI_Ibsend(buf count datatype dest tag comm request) Transfer;
    MPI_Irsend(buf count datatype dest tag comm request) Transfer;
    MPI_Recv(buf count datatype source tag comm status) Transfer;
    MPI_Irecv(buf count datatype source tag comm request) Transfer;
    MPI_Mrecv(buf count datatype message status) Transfer;
    MPI_Imrecv(buf count datatype message request) Transfer;
    MPI_Sendrecv(sendbuf sendcount sendtype dest tag recvbuf recvcount recvtype source
        tag comm status) Transfer;
    MPI_Sendrecv_replace(buf count datatype dest tag source tag comm status) Transfer;
    MPI_Send_init(buf count datatype dest tag comm request) Persist;
    MPI_Ssend_init(buf count datatype dest tag comm request) Persist;
    MPI_Bsend_init(buf count datatype dest tag comm request) Persist;
    MPI_Rsend_init(buf count datatype dest tag comm request) Persist;
    MPI_Recv_init(buf count datatype source tag comm request) Persist;
    MPI_Start(request) Start;
    MPI_Startall(incount requests) Start;
    MPI_Wait(request status) Complete;
    MPI_Waitall(incount requests statuses) Complete;
    MPI_Waitany(incount requests index status) Complete;
    MPI_Waitsome(incount requests outcount indices statuses) Complete;
    MPI_Testsome(incount requests outcount indices statuses) Complete;
    MPI_Test(request flag status) Complete;
    MPI_Testall(incount requests flag statuses) Complete;
    MPI_Testany(incount requests index flag status) Complete;
    MPI_Request_free(request) FreeRequest;
    MPI_Request_get_status(request flag status) Wait;
    MPI_Cancel(request) Wait;
    MPI_Probe(source tag comm status) Wait;
    MPI_Iprobe(source tag comm flag status) Wait;
    MPI_Mprobe(source tag comm message status) MatchedProbe;
    MPI_Improbe(source tag comm flag message status) MatchedProbe;
    MPI_Buffer_detach(buffer size) Wait;
    MPI_Pack(inbuf incount datatype outbuf outsize position comm) Wait;
    MPI_Unpack(inbuf insize position outbuf outcount datatype comm) Wait;
    MPI_Pack_external(datarep inbuf incount datatype outbuf outsize position) Wait;
    MPI_Unpack_external(datarep inbuf insize position outbuf outcount datatype) Wait;

    // Collectives.
    MPI_Barrier(comm) Collective(Barrier), mpi_barrier;
    MPI_Ibarrier(comm request) Collective(Barrier);
    MPI_Bcast(buf count datatype root comm) Collective(Bcast), mpi_bcast;
    MPI_Ibcast(buf count datatype root comm request) Collective(Bcast);
    MPI_Reduce(sendbuf recvbuf count datatype op root comm) Collective(Reduce), mpi_reduce;
    MPI_Ireduce(sendbuf recvbuf count datatype op root comm request) Collective(Reduce);
    MPI_Allreduce(sendbuf recvbuf count datatype op comm) Collective(Allreduce), mpi_allreduce;
    MPI_Iallreduce(sendbuf recvbuf count datatype op comm request) Collective(Allreduce);
    MPI_Scan(sendbuf recvbuf count datatype op comm) Collective(Scan), mpi_scan;
    MPI_Iscan(sendbuf recvbuf count datatype op comm request) Collective(Scan);
    MPI_Exscan(sendbuf recvbuf count datatype op comm) Collective(Scan), mpi_exscan;
    MPI_Iexscan(sendbuf recvbuf count datatype op comm request) Collective(Scan);
    MPI_Reduce_scatter(sendbuf recvbuf recvcounts datatype op comm)
        Collective(ReduceScatter), mpi_reduce_scatter;
    MPI_Ireduce_scatter(sendbuf recvbuf recvcounts datatype op comm request)
        Collective(ReduceScatter);
    MPI_Reduce_scatter_block(sendbuf recvbuf recvcount datatype op comm)
        Collective(ReduceScatter), mpi_reduce_scatter_block;
    MPI_Ireduce_scatter_block(sendbuf recvbuf recvcount datatype op comm request)
        Collective(ReduceScatter);
    MPI_Gather(sendbuf sendcount sendtype recvbuf recvcount recvtype root comm)
        Collective(Gather), mpi_gather;
    MPI_Igather(sendbuf sendcount sendtype recvbuf recvcount recvtype root comm request)
        Collective(Gather);
    MPI_Gatherv(sendbuf sendcount sendtype recvbuf recvcounts displs recvtype root comm)
        Collective(Gather), mpi_gatherv;
    MPI_Igatherv(sendbuf sendcount sendtype recvbuf recvcounts displs recvtype root comm request)
        Collective(Gather);
    MPI_Scatter(sendbuf sendcount sendtype recvbuf recvcount recvtype root comm)
        Collective(Scatter), mpi_scatter;
    MPI_Iscatter(sendbuf sendcount sendtype recvbuf recvcount recvtype root comm request)
        Collective(Scatter);
    MPI_Scatterv(sendbuf sendcounts displs sendtype recvbuf recvcount recvtype root comm)
        Collective(Scatter), mpi_scatterv;
    MPI_Iscatterv(sendbuf sendcounts displs sendtype recvbuf recvcount recvtype root comm request)
        Collective(Scatter);
    MPI_Allgather(sendbuf sendcount sendtype recvbuf recvcount recvtype comm)
        Collective(Allgather), mpi_allgather;
    MPI_Iallgather(sendbuf sendcount sendtype recvbuf recvcount recvtype comm request)
        Collective(Allgather);
    MPI_Allgatherv(sendbuf sendcount sendtype recvbuf recvcounts displs recvtype comm)
        Collective(Allgather), mpi_allgatherv;
    MPI_Iallgatherv(sendbuf sendcount sendtype recvbuf recvcounts displs recvtype comm request)
        Collective(Allgather);
    MPI_Alltoall(sendbuf sendcount sendtype recvbuf recvcount recvtype comm)
        Collective(Alltoall), mpi_alltoall;
    MPI_Ialltoall(sendbuf sendcount sendtype recvbuf recvcount recvtype comm request)
        Collective(Alltoall);
    MPI_Alltoallv(sendbuf sendcounts displs sendtype recvbuf recvcounts displs recvtype comm)
        Collective(Alltoall), mpi_alltoallv;
    MPI_Ialltoallv(sendbuf sendcounts displs sendtype recvbuf recvcounts displs recvtype
        comm request) Collective(Alltoall);
    MPI_Alltoallw(sendbuf sendcounts displs sendtypes recvbuf recvcounts displs recvtypes comm)
        Collective(Alltoall), mpi_alltoallw;
    MPI_Ialltoallw(sendbuf sendcounts displs sendtypes recvbuf recvcounts displs
        recvtypes comm request) Collective(Alltoall);
    MPI_Neighbor_allgather(sendbuf sendcount sendtype recvbuf recvcount recvtype comm)
        Collective(NeighborAllgather), mpi_neighbor_allgather;
    MPI_Ineighbor_allgather(sendbuf sendcount sendtype recvbuf recvcount recvtype comm request)
        Collective(NeighborAllgather);
    MPI_Neighbor_allgatherv(sendbuf sendcount sendtype recvbuf recvcounts displs recvtype comm)
        Collective(NeighborAllgather), mpi_neighbor_allgatherv;
    MPI_Ineighbor_allgatherv(sendbuf sendcount sendtype recvbuf recvcounts displs
        recvtype comm request) Collective(NeighborAllgather);
    MPI_Neighbor_alltoall(sendbuf sendcount sendtype recvbuf recvcount recvtype comm)
        Collective(NeighborAlltoall), mpi_neighbor_alltoall;
    MPI_Ineighbor_alltoall(sendbuf sendcount sendtype recvbuf recvcount recvtype comm request)
        Collective(NeighborAlltoall);
    MPI_Neighbor_alltoallv(sendbuf sendcounts displs sendtype recvbuf recvcounts displs
        recvtype comm) Collective(NeighborAlltoall), mpi_neighbor_alltoallv;
    MPI_Ineighbor_alltoallv(sendbuf sendcounts displs sendtype recvbuf recvcounts displs
        recvtype comm request) Collective(NeighborAlltoall);
    MPI_Neighbor_alltoallw(sendbuf sendcounts displs sendtypes recvbuf recvcounts displs
        recvtypes comm) Collective(NeighborAlltoall), mpi_neighbor_alltoallw;
    MPI_Ineighbor_alltoallw(sendbuf sendcounts displs sendtypes recvbuf recvcounts displs
        recvtypes comm request) Collective(NeighborAlltoall);
    MPI_Reduce_local(inbuf inoutbuf count datatype op) Wait;

    // Communicators, topologies and other processes.
    MPI_Comm_dup(comm new) Wait;
    MPI_Comm_dup_with_info(comm info new) Wait;
    MPI_Comm_idup(comm new request) Wait;
    MPI_Comm_create(comm group new) Wait;
    MPI_Comm_create_group(comm group tag new) Wait;
    MPI_Comm_split(comm color key new) Wait;
    MPI_Comm_split_type(comm kind key info new) Wait;
    MPI_Comm_set_info(comm info) Wait;
    MPI_Intercomm_create(comm leader peer_comm remote_leader tag new) Wait;
    MPI_Intercomm_merge(comm high new) Wait;
    MPI_Cart_create(comm ndims dims periods reorder new) Wait;
    MPI_Cart_sub(comm remain_dims new) Wait;
    MPI_Graph_create(comm nnodes index edges reorder new) Wait;
    MPI_Dist_graph_create(comm n sources degrees destinations weights info reorder new) Wait;
    MPI_Dist_graph_create_adjacent(comm indegree sources weights outdegree destinations
        weights info reorder new) Wait;
    MPI_Comm_spawn(command argv maxprocs info root comm new errcodes) Wait;
    MPI_Comm_spawn_multiple(count commands argvs maxprocs infos root comm new errcodes) Wait;
    MPI_Comm_accept(port info root comm new) Wait;
    MPI_Comm_connect(port info root comm new) Wait;
    MPI_Comm_join(fd new) Wait;
    MPI_Open_port(info port) Wait;
    MPI_Close_port(port) Wait;
    MPI_Publish_name(service info port) Wait;
    MPI_Unpublish_name(service info port) Wait;
    MPI_Lookup_name(service info port) Wait;
    MPI_Comm_free(comm) Free;
    MPI_Comm_disconnect(comm) Free;

    // One-sided. What lies at the origin is named as a send, and the result as a receive.
    MPI_Put(sendbuf sendcount sendtype dest disp target_count target_type win) OneSided;
    MPI_Rput(sendbuf sendcount sendtype dest disp target_count target_type win request) OneSided;
    MPI_Get(recvbuf recvcount recvtype dest disp target_count target_type win) OneSided;
    MPI_Rget(recvbuf recvcount recvtype dest disp target_count target_type win request) OneSided;
    MPI_Accumulate(sendbuf sendcount sendtype dest disp target_count target_type op win) OneSided;
    MPI_Raccumulate(sendbuf sendcount sendtype dest disp target_count target_type op win request)
        OneSided;
    MPI_Get_accumulate(sendbuf sendcount sendtype recvbuf recvcount recvtype dest disp
        target_count target_type op win) OneSided;
    MPI_Rget_accumulate(sendbuf sendcount sendtype recvbuf recvcount recvtype dest disp
        target_count target_type op win request) OneSided;
    MPI_Fetch_and_op(sendbuf recvbuf datatype dest disp op win) OneSided;
    MPI_Compare_and_swap(sendbuf compare recvbuf datatype dest disp win) CompareAndSwap;
    MPI_Win_fence(assert win) Collective(Barrier), mpi_win_fence;
    MPI_Win_create(base size disp_unit info comm win) Wait;
    MPI_Win_allocate(size disp_unit info comm base win) Wait;
    MPI_Win_allocate_shared(size disp_unit info comm base win) Wait;
    MPI_Win_create_dynamic(info comm win) Wait;
    MPI_Win_attach(win base size) Wait;
    MPI_Win_detach(win base) Wait;
    MPI_Win_set_info(win info) Wait;
    MPI_Win_start(group assert win) Wait;
    MPI_Win_post(group assert win) Wait;
    MPI_Win_complete(win) Wait;
    MPI_Win_wait(win) Wait;
    MPI_Win_unlock_all(win) Wait;
    MPI_Win_flush_all(win) Wait;
    MPI_Win_flush_local_all(win) Wait;
    MPI_Win_sync(win) Wait;
    MPI_Win_test(win flag) Wait;
    MPI_Win_lock(kind rank assert win) Wait;
    MPI_Win_lock_all(assert win) Wait;
    MPI_Win_unlock(rank win) Wait;
    MPI_Win_flush(rank win) Wait;
    MPI_Win_flush_local(rank win) Wait;
    MPI_Win_free(win) Free;

    // Files.
    MPI_File_open(comm name mode info file) Wait;
    MPI_File_close(file) Wait;
    MPI_File_sync(file) Wait;
    MPI_File_delete(name info) Wait;
    MPI_File_set_size(file size) Wait;
    MPI_File_preallocate(file size) Wait;
    MPI_File_get_size(file size) Wait;
    MPI_File_set_info(file info) Wait;
    MPI_File_set_view(file disp etype filetype datarep info) Wait;
    MPI_File_set_atomicity(file flag) Wait;
    MPI_File_seek(file offset whence) Wait;
    MPI_File_seek_shared(file offset whence) Wait;
    MPI_File_get_position_shared(file offset) Wait;
    MPI_File_read(file buf count datatype status) Read;
    MPI_File_read_all(file buf count datatype status) Read;
    MPI_File_read_shared(file buf count datatype status) Read;
    MPI_File_read_ordered(file buf count datatype status) Read;
    MPI_File_read_at(file offset buf count datatype status) Read;
    MPI_File_read_at_all(file offset buf count datatype status) Read;
    MPI_File_iread(file buf count datatype request) Read;
    MPI_File_iread_all(file buf count datatype request) Read;
    MPI_File_iread_shared(file buf count datatype request) Read;
    MPI_File_iread_at(file offset buf count datatype request) Read;
    MPI_File_iread_at_all(file offset buf count datatype request) Read;
    MPI_File_read_all_begin(file buf count datatype) Wait;
    MPI_File_read_ordered_begin(file buf count datatype) Wait;
    MPI_File_read_at_all_begin(file offset buf count datatype) Wait;
    MPI_File_read_all_end(file buf status) Read;
    MPI_File_read_at_all_end(file buf status) Read;
    MPI_File_read_ordered_end(file buf status) Read;
    MPI_File_write(file buf count datatype status) Write;
    MPI_File_write_all(file buf count datatype status) Write;
    MPI_File_write_shared(file buf count datatype status) Write;
    MPI_File_write_ordered(file buf count datatype status) Write;
    MPI_File_write_at(file offset buf count datatype status) Write;
    MPI_File_write_at_all(file offset buf count datatype status) Write;
    MPI_File_iwrite(file buf count datatype request) Write;
    MPI_File_iwrite_all(file buf count datatype request) Write;
    MPI_File_iwrite_shared(file buf count datatype request) Write;
    MPI_File_iwrite_at(file offset buf count datatype request) Write;
    MPI_File_iwrite_at_all(file offset buf count datatype request) Write;
    MPI_File_write_all_begin(file buf count datatype) Wait;
    MPI_File_write_ordered_begin(file buf count datatype) Wait;
    MPI_File_write_at_all_begin(file offset buf count datatype) Wait;
    MPI_File_write_all_end(file buf status) Write;
    MPI_File_write_at_all_end(file buf status) Write;
    MPI_File_write_ordered_end(file buf status) Write;
}
