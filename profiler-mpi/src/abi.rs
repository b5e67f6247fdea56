//! The constants and layouts of Open MPI and of MPICH, whose ABI Intel MPI, MVAPICH and Cray's share.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use ktau_preload::arch::call_with;
use ktau_preload::loaded;

/// A pointer in Open MPI, and an `int` in MPICH.
pub type Handle = usize;

/// Room for either `MPI_Status`.
pub type StatusRoom = [u64; 3];

pub struct Abi {
    is_open_mpi: bool,
    pub comm_world: Handle,
    pub comm_null: Handle,
    pub win_null: Handle,
    pub no_op: Handle,
    pub in_place: usize,
    pub status_ignore: usize,
    pub proc_null: c_int,
    pub root: c_int,
    /// What `MPI_Topo_test` says of a Cartesian topology, and of a graph.
    pub topologies: [c_int; 2],
    pub functions: Functions,
}

macro_rules! functions {
    ($($field:ident $name:literal)*) => {
        /// The addresses of those that are asked. None of them communicates, or is wrapped.
        pub struct Functions { $(pub $field: usize,)* }

        impl Functions {
            fn find() -> Option<Self> {
                Some(Self { $($field: loaded::symbol($name)?,)* })
            }
        }
    };
}

functions! {
    type_size c"PMPI_Type_size_x"
    comm_group c"PMPI_Comm_group"
    comm_remote_group c"PMPI_Comm_remote_group"
    comm_test_inter c"PMPI_Comm_test_inter"
    comm_rank c"PMPI_Comm_rank"
    comm_size c"PMPI_Comm_size"
    win_get_group c"PMPI_Win_get_group"
    group_size c"PMPI_Group_size"
    group_translate_ranks c"PMPI_Group_translate_ranks"
    group_free c"PMPI_Group_free"
    topo_test c"PMPI_Topo_test"
    cartdim_get c"PMPI_Cartdim_get"
    graph_neighbors_count c"PMPI_Graph_neighbors_count"
    dist_graph_neighbors_count c"PMPI_Dist_graph_neighbors_count"
}

pub struct Status {
    pub source: c_int,
    pub bytes: u64,
    pub is_cancelled: bool,
}

static ABI: OnceLock<Option<Abi>> = OnceLock::new();

impl Abi {
    /// `None` until MPI is initialised, and with any other implementation.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        ABI.get()?.as_ref()
    }

    /// Call it once MPI is initialised.
    pub fn detect() -> Option<&'static Self> {
        ABI.get_or_init(|| Self::open_mpi().or_else(Self::mpich)).as_ref()
    }

    fn open_mpi() -> Option<Self> {
        Some(Self {
            is_open_mpi: true,
            comm_world: loaded::symbol(c"ompi_mpi_comm_world")?,
            comm_null: loaded::symbol(c"ompi_mpi_comm_null")?,
            win_null: loaded::symbol(c"ompi_mpi_win_null")?,
            no_op: loaded::symbol(c"ompi_mpi_op_no_op")?,
            in_place: 1,
            status_ignore: 0,
            proc_null: -2,
            root: -4,
            topologies: [1, 2],
            functions: Functions::find()?,
        })
    }

    fn mpich() -> Option<Self> {
        /// `MPI_DUP_FN` expands to it, which makes it part of that ABI.
        const MARK: &CStr = c"MPIR_Dup_fn";
        loaded::symbol(MARK)?;
        Some(Self {
            is_open_mpi: false,
            comm_world: 0x4400_0000,
            comm_null: 0x0400_0000,
            win_null: 0x2000_0000,
            no_op: 0x5800_000e,
            in_place: usize::MAX,
            status_ignore: 1,
            proc_null: -1,
            root: -3,
            topologies: [2, 1],
            functions: Functions::find()?,
        })
    }

    /// The handle in an argument.
    #[inline]
    pub fn handle(&self, word: usize) -> Handle {
        if self.is_open_mpi { word } else { word as u32 as Handle }
    }

    /// # Safety
    ///
    /// `array` must hold that many handles.
    #[inline]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller vouches for it.
        unsafe {
            match self.is_open_mpi {
                true => *(array as *const Handle).add(index),
                false => *(array as *const u32).add(index) as Handle,
            }
        }
    }

    /// # Safety
    ///
    /// `array` must hold that many statuses.
    #[inline]
    pub unsafe fn status_at(&self, array: usize, index: usize) -> Status {
        if self.is_open_mpi {
            // SAFETY: the caller vouches for it.
            let [source, _tag, _error, cancelled, low, high] =
                unsafe { *(array as *const [u32; 6]).add(index) };
            let bytes = u64::from(high) << 32 | u64::from(low);
            Status { source: source as c_int, bytes, is_cancelled: cancelled != 0 }
        } else {
            // SAFETY: the caller vouches for it.
            let [low, high_and_cancelled, source, _tag, _error] =
                unsafe { *(array as *const [u32; 5]).add(index) };
            let bytes = u64::from(high_and_cancelled >> 1) << 32 | u64::from(low);
            Status { source: source as c_int, bytes, is_cancelled: high_and_cancelled & 1 != 0 }
        }
    }

    /// A datatype may be null where the count is 0, and is then not asked about.
    ///
    /// # Safety
    ///
    /// A call must have succeeded with these two.
    #[inline]
    pub unsafe fn bytes(&self, count: u64, datatype: Handle) -> u64 {
        // SAFETY: the caller vouches for the datatype.
        let size = || unsafe { ask::<i64>(self.functions.type_size, datatype) };
        if count == 0 { 0 } else { count.saturating_mul(size().unwrap_or(0).max(0) as u64) }
    }
}

/// Calls a function that takes a handle and a place for its answer. A handle that is an `int` fills
/// the lower half of a [`Handle`].
///
/// # Safety
///
/// The function must be such a one, and the handle valid for it.
#[inline]
pub unsafe fn ask<T: Default>(function: usize, handle: Handle) -> Option<T> {
    let mut answer = T::default();
    // SAFETY: the caller vouches for it.
    let error = unsafe { call_with(function, [handle, (&raw mut answer) as usize]) };
    (error as c_int == 0).then_some(answer)
}
