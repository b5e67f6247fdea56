! A ring of ranks, through the binding that -DBINDING chooses: 77, 90 or 2008.
program ring
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
#if BINDING == 2008
  type(MPI_Request) :: requests(2)
#else
  integer :: requests(2)
#endif
  integer :: rank, error, sent(5), received(50), total(1)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  sent = rank + 1
  call MPI_Irecv(received, 50, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(sent, 5, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Allreduce(received, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error) ! the sum
  if (rank == 0) print '(i0)', total(1)
  call MPI_Finalize(error)
end program ring
