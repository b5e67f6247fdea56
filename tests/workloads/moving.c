// Moves its own code to anonymous memory, as loaders that put code on huge pages do.
// link: none
// flags: -O2
#include "workload.h"

PROBED __attribute__((aligned(LARGEST_PAGE), section("moved"))) long triple(long n) { return n * 3 + 1; }

// Keeps other code off that page.
PROBED __attribute__((aligned(LARGEST_PAGE), section("unmoved"))) long unused(void) { return 0; }

static void move_code(void) {
    char *copy = fresh_pages(1);
    memcpy(copy, (void *)triple, PAGE);
    CHECK(mprotect(copy, PAGE, PROT_READ | PROT_EXEC) == 0);
    CHECK(mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)triple) != MAP_FAILED);
}

static void at_once(void) {
    move_code();
    say("done %ld", triple(1));
}

// A line of 1 moves the code first.
static void serve(void) {
    say("ready");
    for (long moves; (moves = await_line()) >= 0; say("done %ld", triple(1)))
        if (moves) move_code();
}

static void *serve_and_exit(void *unused) {
    serve();
    exit(unused != NULL);
}

static void without_first_thread(void) {
    start_thread(serve_and_exit, 0);
    pthread_exit(NULL);
}

MAIN(MODE(at_once), MODE(serve), MODE(without_first_thread))
