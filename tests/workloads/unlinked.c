// A program that knows nothing of ktau.
// link: none
#include <linux/io_uring.h>

#include "workload.h"

static void serve(void) {
    say("ready %d", getpid());
    for (long count; (count = await_line()) >= 0;) {
        getppids(count);
        say("done");
    }
}

static void *helper(void *name) {
    name_thread(name);
    getppids(200);
    return NULL;
}

static void family(void) {
    getppids(100);
    join(start_thread(helper, (long)"helper thread"));
    pid_t child = fork();
    if (child == 0) exit(helper("helper child") != NULL);
    reap(child);
}

// Writes to a file through an io_uring, in a way that the kernel's workers must carry out.
static void write_through_ring(unsigned flags) {
    struct io_uring_params ring = {.flags = flags};
    int descriptor = syscall(SYS_io_uring_setup, 1, &ring), file = memfd_create("written", 0);
    CHECK(descriptor >= 0 && file >= 0);
    int access = PROT_READ | PROT_WRITE;
    char *queues = mmap(NULL, PAGE, access, MAP_SHARED, descriptor, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, PAGE, access, MAP_SHARED, descriptor, IORING_OFF_SQES);
    CHECK(queues != MAP_FAILED && entry != MAP_FAILED);
    *entry = (struct io_uring_sqe){
        .opcode = IORING_OP_WRITE, .flags = IOSQE_ASYNC, .fd = file, .addr = (long)"data", .len = 4};
    __atomic_store_n((unsigned *)(queues + ring.sq_off.tail), 1, __ATOMIC_RELEASE);
    int wait = IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP;
    CHECK(syscall(SYS_io_uring_enter, descriptor, 1, 1, wait, NULL, 0) >= 0);
    CHECK(((struct io_uring_cqe *)(queues + ring.cq_off.cqes))->res == 4);
}

static void ring_workers(void) { write_through_ring(0); }
static void ring_poller(void) { write_through_ring(IORING_SETUP_SQPOLL); }

static void many_processes(void) {
    say("ready %d", getpid());
    for (volatile long count = await_line(); count > 0; count--) {
        pid_t child = vfork();
        if (child == 0) {
            getppids(1);
            _exit(0);
        }
        reap(child);
    }
    say("done");
}

MAIN(MODE(serve), MODE(family), MODE(ring_workers), MODE(ring_poller), MODE(many_processes))
