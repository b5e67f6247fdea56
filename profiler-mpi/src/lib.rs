//! Makes regions of MPI calls through the profiling interface: each `MPI_X` here calls `PMPI_X`.
//!
//! Implementations disagree on what a handle is, but every argument of these calls is an integer
//! or a pointer, and takes one register or stack slot. So passing on the right number of words
//! serves them all, with no `mpi.h`.

mod loaded;
mod regions;

use std::ffi::{CStr, c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;

use self::regions::Regions;

/// `MPI_ERR_OTHER` in MPICH. It is an error in every implementation.
const FAILED: c_int = 15;

/// Runs `call`, with the address of the implementation's function, as a region.
#[inline(always)]
fn wrap(
    real_name: &'static CStr,
    real: &OnceLock<Option<usize>>,
    call: impl FnOnce(*const c_void) -> c_int,
) -> c_int {
    let Some(address) = *real.get_or_init(|| loaded::symbol(real_name)) else {
        complain(&format!("the MPI library has no {real_name:?}: run without --mpi"));
        return FAILED;
    };
    let Some(regions) = Regions::get() else { return call(address as _) };
    let name = &real_name[1..];
    regions.start(name);
    let status = call(address as _);
    regions.stop(name);
    status
}

fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "ktau: {message}");
}

macro_rules! wrappers {
    ($($arguments:tt: $($name:ident)+;)+) => { $($(wrappers!(@one $name $arguments);)+)+ };
    (@one $name:ident ($($argument:ident)*)) => {
        /// # Safety
        ///
        /// As the MPI standard says.
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name($($argument: usize),*) -> c_int {
            const REAL_NAME: &CStr =
                match CStr::from_bytes_until_nul(concat!("P", stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                };
            static REAL: OnceLock<Option<usize>> = OnceLock::new();
            type Real = unsafe extern "C-unwind" fn($($argument: usize),*) -> c_int;
            // SAFETY: the standard gives both functions this many arguments, of a word each.
            wrap(REAL_NAME, &REAL, |real| unsafe {
                std::mem::transmute::<*const c_void, Real>(real)($($argument),*)
            })
        }
    };
}

// By their number of arguments. Calls that poll, such as MPI_Test, are here too, since a loop
// around them is a way of waiting.
wrappers! {
    (): MPI_Finalize;
    (a): MPI_Barrier MPI_Start MPI_File_close MPI_File_sync;
    (a b): MPI_Init MPI_Wait MPI_Startall MPI_Ibarrier MPI_Comm_dup MPI_Win_fence MPI_Win_unlock
        MPI_Win_flush;
    (a b c): MPI_Waitall MPI_Test MPI_Comm_create;
    (a b c d): MPI_Init_thread MPI_Waitany MPI_Testall MPI_Probe MPI_Comm_split MPI_Win_lock;
    (a b c d e): MPI_Bcast MPI_Waitsome MPI_Testany MPI_Testsome MPI_Iprobe MPI_File_open
        MPI_File_read MPI_File_write MPI_File_read_all MPI_File_write_all;
    (a b c d e f): MPI_Send MPI_Ssend MPI_Bsend MPI_Rsend MPI_Allreduce MPI_Scan MPI_Exscan
        MPI_Reduce_scatter MPI_Reduce_scatter_block MPI_Ibcast MPI_File_read_at MPI_File_write_at
        MPI_File_read_at_all MPI_File_write_at_all;
    (a b c d e f g): MPI_Recv MPI_Isend MPI_Issend MPI_Irecv MPI_Reduce MPI_Iallreduce
        MPI_Allgather MPI_Alltoall MPI_Neighbor_allgather MPI_Neighbor_alltoall;
    (a b c d e f g h): MPI_Gather MPI_Scatter MPI_Allgatherv MPI_Put MPI_Get;
    (a b c d e f g h i): MPI_Gatherv MPI_Scatterv MPI_Alltoallv MPI_Alltoallw MPI_Sendrecv_replace
        MPI_Accumulate MPI_Neighbor_alltoallv;
    (a b c d e f g h i j k l): MPI_Sendrecv;
}
