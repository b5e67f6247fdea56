/* A program written for TAU. It is valid C and C++.
 *
 *     cc solver.c $(pkg-config --cflags --libs ktau) -o solver && PROFILEDIR=out ./solver
 */
#include <TAU.h>
#include <unistd.h>

static void relax(int sweep) {
    TAU_PROFILE_TIMER(timer, "relax", "void (int)", TAU_USER);
    TAU_REGISTER_EVENT(residual, "residual");
    TAU_REGISTER_CONTEXT_EVENT(bytes, "bytes");
    TAU_PROFILE_START(timer);
    getppid();
    TAU_EVENT(residual, 8 >> sweep);
    TAU_CONTEXT_EVENT(bytes, 64);
    TAU_PROFILE_STOP(timer);
}

int main(int argc, char **argv) {
    TAU_PROFILE("main", "", TAU_DEFAULT);
    TAU_INIT(&argc, &argv);
    TAU_PROFILE_SET_NODE(3);
    TAU_REGISTER_THREAD();
    TAU_METADATA("solver", "jacobi");

    TAU_STATIC_PHASE_START("set up");
    TAU_TRIGGER_EVENT("grid", 1024);
    TAU_STATIC_PHASE_STOP("set up");
    TAU_DB_DUMP();

    for (int sweep = 0; sweep < 2; sweep++) {
        TAU_DYNAMIC_PHASE_START("sweep");
        relax(sweep);
        TAU_DYNAMIC_PHASE_STOP("sweep");
    }
    TAU_START("write");
    TAU_STOP("write");
    TAU_PROFILE_EXIT("done");
    return 0;
}
