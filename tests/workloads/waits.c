// Waits with known causes. Each mode prints the nanoseconds that its victim waited by its own clock.
// link: none
#include <arpa/inet.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "workload.h"

#ifndef MARK
#define MARK(name)
#endif
#define NOT_A_TAIL_CALL __asm__ volatile("")

// aarch64 has only the newer forms of these calls.
#ifdef SYS_poll
#define POLL(...) syscall(SYS_poll, __VA_ARGS__, -1)
#define SELECT(...) syscall(SYS_select, __VA_ARGS__, NULL, NULL, NULL)
#define EPOLL_WAIT(...) syscall(SYS_epoll_wait, __VA_ARGS__, 1, -1)
#else
#define POLL(...) syscall(SYS_ppoll, __VA_ARGS__, NULL, NULL, 0)
#define SELECT(...) syscall(SYS_pselect6, __VA_ARGS__, NULL, NULL, NULL, NULL)
#define EPOLL_WAIT(...) syscall(SYS_epoll_pwait, __VA_ARGS__, 1, -1, NULL, 0)
#endif

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static volatile int is_over, is_held, is_wanted;
static long long waited_ns;

#define TIMED(...)                                   \
    do {                                             \
        waited_ns -= clock_ns(CLOCK_MONOTONIC);      \
        __VA_ARGS__;                                 \
        waited_ns += clock_ns(CLOCK_MONOTONIC);      \
    } while (0)

PROBED static void *await_work(void *unused) {
    name_thread("idler");
    pthread_mutex_lock(&work_lock);
    while (!is_over) pthread_cond_wait(&work_ready, &work_lock);
    pthread_mutex_unlock(&work_lock);
    return unused;
}

// Runs `body` beside threads that wait for work all along, and so are blocked for longest.
static void among_idlers(void (*body)(void)) {
    pthread_t idlers[] = {start_thread(await_work, 0), start_thread(await_work, 0)};
    body();
    pthread_mutex_lock(&work_lock);
    is_over = 1;
    pthread_cond_broadcast(&work_ready);
    pthread_mutex_unlock(&work_lock);
    for (size_t index = 0; index < COUNT(idlers); index++) join(idlers[index]);
    say("%lld", waited_ns);
}

PROBED static void take_lock(void) {
    MARK("take_lock");
    pthread_mutex_lock(&queue_lock);
    pthread_mutex_unlock(&queue_lock);
    NOT_A_TAIL_CALL;
}

PROBED static void handle(void) {
    MARK("handle");
    TIMED(take_lock());
}

static void *handler(void *unused) {
    name_thread("handler");
    while (!is_held) sched_yield();
    is_wanted = 1;
    handle();
    return unused;
}

PROBED static void flush_log(int log) {
    MARK("flush_log");
    static char block[1 << 20];
    pthread_mutex_lock(&queue_lock);
    for (is_held = 1; !is_wanted;) sched_yield();
    for (long long end = clock_ns(CLOCK_MONOTONIC) + 300000000; clock_ns(CLOCK_MONOTONIC) < end;) {
        CHECK(pwrite(log, block, sizeof block, 0) == sizeof block && fdatasync(log) == 0);
    }
    pthread_mutex_unlock(&queue_lock);
    NOT_A_TAIL_CALL;
}

static void *writer(void *unused) {
    name_thread("writer");
    int log = open(argument, O_WRONLY | O_CREAT, 0600);
    CHECK(log >= 0);
    flush_log(log);
    return unused;
}

static void lock_and_sync(void) {
    pthread_t threads[] = {start_thread(handler, 0), start_thread(writer, 0)};
    for (size_t index = 0; index < COUNT(threads); index++) join(threads[index]);
}

static void mutex_across_sync(void) { among_idlers(lock_and_sync); }

static int results[2], orders[2];

PROBED static void *fetch(void *unused) {
    MARK("fetch");
    char byte;
    name_thread("fetcher");
    pthread_mutex_lock(&queue_lock);
    is_held = 1;
    CHECK(read(results[0], &byte, 1) == 1);
    // The threads that it has waited for end meanwhile, and ktaud learns of that.
    sleep_ms(150);
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

PROBED static void *relay(void *unused) {
    char byte;
    name_thread("relay");
    CHECK(read(orders[0], &byte, 1) == 1 && write(results[1], "r", 1) == 1);
    return unused;
}

PROBED static void *dawdle(void *unused) {
    name_thread("dawdler");
    while (!is_wanted) sched_yield();
    sleep_ms(300);
    CHECK(write(orders[1], "o", 1) == 1);
    return unused;
}

static void run_chain(void) {
    CHECK(pipe(results) == 0 && pipe(orders) == 0);
    void *(*bodies[])(void *) = {relay, handler, dawdle, fetch};
    pthread_t threads[COUNT(bodies)];
    for (size_t index = 0; index < COUNT(bodies); index++) threads[index] = start_thread(bodies[index], 0);
    for (size_t index = 0; index < COUNT(bodies); index++) join(threads[index]);
}

static void chain(void) { among_idlers(run_chain); }

PROBED static void consume(int input) {
    static char bytes[64 << 10];
    do sleep_ms(20);
    while (read(input, bytes, sizeof bytes) > 0);
}

PROBED static void produce(int output) {
    static char bytes[1 << 20];
    TIMED(CHECK(write(output, bytes, sizeof bytes) == sizeof bytes));
}

static void fill_pipe(void) {
    CHECK(pipe(results) == 0);
    pid_t child = fork();
    if (child == 0) {
        name_thread("consumer");
        close(results[1]);
        consume(results[0]);
        _exit(0);
    }
    produce(results[1]);
    close(results[1]);
    reap(child);
}

static void full_pipe(void) { among_idlers(fill_pipe); }

static int listen_on_loopback(struct sockaddr_in *address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t length = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(bind(listener, (void *)address, length) == 0 && listen(listener, 8) == 0);
    CHECK(getsockname(listener, (void *)address, &length) == 0);
    return listener;
}

// On a slow machine the answer could otherwise be there before anybody waits for it.
static void await_sleep_of(pid_t pid) {
    char path[32], state = 0;
    sprintf(path, "/proc/%d/stat", pid);
    for (; state != 'S'; sched_yield()) {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1 && fclose(file) == 0);
    }
}

PROBED static void answer_slowly(int client) {
    char byte;
    while (read(client, &byte, 1) == 1) {
        await_sleep_of(getppid());
        sleep_ms(60);
        CHECK(write(client, "a", 1) == 1);
    }
}

// Asks four times, and waits for the answer in another way each time.
PROBED static void ask_upstream(int server) {
    int quiet[2], instance = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(pipe(quiet) == 0 && epoll_ctl(instance, EPOLL_CTL_ADD, quiet[0], &event) == 0);
    CHECK(epoll_ctl(instance, EPOLL_CTL_ADD, server, &event) == 0);
    for (int way = 0; way < 4; way++) {
        struct pollfd both[] = {{quiet[0], POLLIN, 0}, {server, POLLIN, 0}};
        fd_set set;
        char byte;
        FD_ZERO(&set);
        FD_SET(quiet[0], &set);
        FD_SET(server, &set);
        CHECK(write(server, "q", 1) == 1);
        TIMED({
            if (way == 1) CHECK(POLL(both, 2) == 1);
            if (way == 2) CHECK(SELECT(64, &set) == 1);
            if (way == 3) CHECK(EPOLL_WAIT(instance, &event) == 1);
            CHECK(read(server, &byte, 1) == 1);
        });
    }
}

// Prints the server's port first.
static void call_upstream(void) {
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    say("%d", ntohs(address.sin_port));
    pid_t child = fork();
    if (child == 0) {
        name_thread("upstream");
        answer_slowly(accept(listener, NULL, NULL));
        _exit(0);
    }
    // Its wait for this client is longer than any other, and is idle.
    sleep_ms(300);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(server, (void *)&address, sizeof address) == 0);
    ask_upstream(server);
    close(server);
    reap(child);
}

static void slow_upstream(void) { among_idlers(call_upstream); }

PROBED static void *spin(void *unused) {
    name_thread("bystander");
    while (!is_over) compute(1000);
    return unused;
}

// Every timer's interrupt lands on the other thread.
static void naps_beside_a_spinner(void) {
    pin();
    pthread_t spinner = start_thread(spin, 0);
    name_thread("napper");
    for (int nap = 0; nap < 20; nap++) sleep_ms(2);
    is_over = 1;
    join(spinner);
}

PROBED static void read_pages(volatile char *pages, long count) {
    for (long page = 0; page < count; page++) (void)pages[page * PAGE];
}

static void mapped_file(void) {
    static char bytes[1 << 20] = {1};
    int file = open(argument, O_RDWR | O_CREAT, 0600);
    CHECK(write(file, bytes, sizeof bytes) == sizeof bytes && fsync(file) == 0);
    CHECK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    char *pages = mmap(NULL, sizeof bytes, PROT_READ, MAP_SHARED, file, 0);
    CHECK(pages != MAP_FAILED && close(file) == 0 && madvise(pages, sizeof bytes, MADV_RANDOM) == 0);
    read_pages(pages, sizeof bytes / PAGE);
}

PROBED static void grow(long count) { touch(fresh_pages(count), count); }

// The argument is the `cgroup.procs` of a cgroup whose `memory.high` is 8 MiB.
static void past_memory_limit(void) {
    int members = open(argument, O_WRONLY);
    CHECK(write(members, "0", 1) == 1);
    grow((9 << 20) / PAGE);
}

static void *bounce(void *unused) {
    char byte;
    while (read(orders[0], &byte, 1) == 1) CHECK(write(results[1], &byte, 1) == 1);
    return unused;
}

// As many round trips as the argument says, each on two new pipes.
static void many_pipes(void) {
    for (long round = atol(argument); round > 0; round--) {
        char byte;
        CHECK(pipe(orders) == 0 && pipe(results) == 0);
        struct pollfd never = {results[0], POLLIN, 0};
        struct timespec instant = {0, 20000};
        CHECK(ppoll(&never, 1, &instant, NULL) == 0);
        CHECK(write(orders[1], "o", 1) == 1 && read(orders[0], &byte, 1) == 1);
        for (int end = 0; end < 2; end++) CHECK(close(orders[end]) == 0 && close(results[end]) == 0);
    }
}

// For each line of input, prints the nanoseconds of a switch between two threads that wake each other.
static void ping_pong(void) {
    pin();
    CHECK(pipe(orders) == 0 && pipe(results) == 0);
    start_thread(bounce, 0);
    for (say("ready"); await_line() >= 0;) {
        long long best_ns = 1LL << 62;
        for (int batch = 0; batch < 50; batch++) {
            char byte;
            waited_ns = 0;
            TIMED(for (int trip = 0; trip < 200; trip++)
                      CHECK(write(orders[1], "o", 1) == 1 && read(results[0], &byte, 1) == 1));
            if (waited_ns < best_ns) best_ns = waited_ns;
        }
        say("switch %f", best_ns / 400.0);
        say("done");
    }
}

// Files in the argument's directory whose descriptors and inodes are reused, and calls that fail.
static void files_and_errors(void) {
    static char bytes[5000];
    CHECK(chdir(argument) == 0);
    for (int round = 1; round <= 60; round++) {
        char name[32];
        snprintf(name, sizeof name, "file %d", round % 40);
        int file = open(name, O_RDWR | O_CREAT, 0600), copy = open("copy", O_WRONLY | O_CREAT, 0600);
        CHECK(write(file, bytes, 50 * round) == 50 * round && pread(file, bytes, 70, 0) > 0);
        CHECK(read(copy, bytes, 1) < 0 && sendfile(copy, file, &(off_t){0}, 7) == 7);
        CHECK(close(file) == 0 && close(copy) == 0 && unlink(name) == 0);
        CHECK(open(name, O_RDONLY) < 0 && mkdir(".", 0700) < 0);
        if (round % 3 == 0) CHECK(open("copy/below", O_RDONLY) < 0);
    }
}

// Waits for a lock on the argument, which the test holds.
static void locked_file(void) {
    int file = open(argument, O_RDONLY);
    say("ready");
    CHECK(flock(file, LOCK_EX) == 0);
}

MAIN(MODE(mutex_across_sync), MODE(chain), MODE(full_pipe), MODE(slow_upstream),
     MODE(naps_beside_a_spinner), MODE(mapped_file), MODE(past_memory_limit), MODE(many_pipes),
     MODE(ping_pong), MODE(files_and_errors), MODE(locked_file))
