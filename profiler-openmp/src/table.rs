//! The runtimes' functions that this library stands in for, each with its number of arguments.

use ktau_preload::{Next, c_name, export};

use crate::task::{self, Creation};
use crate::team::{self, Fork};
use crate::wait::{self, ATOMIC, BARRIER, CRITICAL, LOCK, ORDERED, REDUCTION, TASKWAIT, Wait};

macro_rules! functions {
    ($($handler:path, $entry:ident $fields:tt: $($name:ident/$arguments:literal)+;)+) => {
        $($(functions!(@one $handler, $entry $fields $name $arguments);)+)+
    };
    (@one $handler:path, $entry:ident { $($field:tt)* } $name:ident $arguments:literal) => {
        const _: () = {
            static ENTRY: $entry = $entry {
                next: Next::new(c_name(concat!(stringify!($name), "\0"))),
                arguments: $arguments,
                $($field)*
            };
            export!(stringify!($name), $handler, ENTRY);
        };
    };
}

// GCC's, since 4.9. LLVM's runtime has them too.
functions! {
    team::of_gcc, Fork {}: GOMP_parallel/4 GOMP_parallel_sections/5
        GOMP_parallel_loop_static/8 GOMP_parallel_loop_dynamic/8 GOMP_parallel_loop_guided/8
        GOMP_parallel_loop_nonmonotonic_dynamic/8 GOMP_parallel_loop_nonmonotonic_guided/8
        GOMP_parallel_loop_runtime/7 GOMP_parallel_loop_nonmonotonic_runtime/7
        GOMP_parallel_loop_maybe_nonmonotonic_runtime/7;
    team::of_gcc_with_reductions, Fork {}: GOMP_parallel_reductions/4;
    task::of_gcc, Creation {}: GOMP_task/10 GOMP_taskloop/11 GOMP_taskloop_ull/11;
    wait::wrap, Wait { region: &BARRIER }: GOMP_barrier/0 GOMP_barrier_cancel/0
        GOMP_loop_end/0 GOMP_loop_end_cancel/0 GOMP_sections_end/0 GOMP_sections_end_cancel/0
        GOMP_single_copy_start/0 GOMP_single_copy_end/1;
    wait::wrap, Wait { region: &REDUCTION }: GOMP_workshare_task_reduction_unregister/1;
    wait::wrap, Wait { region: &CRITICAL }: GOMP_critical_start/0 GOMP_critical_name_start/1;
    wait::wrap, Wait { region: &ATOMIC }: GOMP_atomic_start/0;
    wait::wrap, Wait { region: &ORDERED }: GOMP_ordered_start/0;
    wait::wrap, Wait { region: &TASKWAIT }: GOMP_taskwait/0 GOMP_taskwait_depend/1
        GOMP_taskgroup_end/0;
}

// LLVM's, which are also Intel's.
functions! {
    team::of_llvm, Fork {}: __kmpc_fork_call/3;
    task::of_llvm, Creation {}: __kmpc_omp_task_alloc/6;
    wait::wrap, Wait { region: &BARRIER }: __kmpc_barrier/2 __kmpc_cancel_barrier/2
        __kmpc_copyprivate/6;
    wait::wrap, Wait { region: &REDUCTION }: __kmpc_reduce/7 __kmpc_reduce_nowait/7
        __kmpc_end_reduce/3;
    wait::wrap, Wait { region: &CRITICAL }: __kmpc_critical/3 __kmpc_critical_with_hint/4;
    wait::wrap, Wait { region: &ORDERED }: __kmpc_ordered/2 __kmpc_doacross_wait/3;
    wait::wrap, Wait { region: &TASKWAIT }: __kmpc_omp_taskwait/2 __kmpc_end_taskgroup/2
        __kmpc_omp_wait_deps/6;
}

// The standard's, for C and for Fortran.
functions! {
    wait::wrap, Wait { region: &LOCK }: omp_set_lock/1 omp_set_lock_/1 omp_set_nest_lock/1
        omp_set_nest_lock_/1;
}
