// A program written against the release. It must use nothing that came later.
#include <ktau.h>

#include "workload.h"

PROBED void parse_request(void) {
    KTAU_SCOPE("parse");
    getppids(3);
}

static void handle(int request) {
    KTAU_SCOPE("handle");
    ktau_label("fast");
    ktau_event("size", request);
    getppids(2);
    parse_request();
    if (request % 5 == 0) ktau_flag_error();
}

static void *worker(void *unused) {
    WORK("in a thread", 7);
    return unused;
}

static void serve(void) {
    ktau_name_thread("server");
    ktau_metadata("mode", "test");
    for (int request = 0; request < 20; request++) handle(request);
    REGION("paused", ktau_pause(), getppids(100), ktau_resume());
    REGION("touch", touch(fresh_pages(8), 8), sleep_ms(1));
    join(start_thread(worker, 0));
    pid_t child = fork();
    if (child == 0) {
        WORK("in a child", 11);
        execl(program, program, "execed", NULL);
        _exit(1);
    }
    reap(child);
}

static void execed(void) { WORK("after an exec", 13); }

// One process, with two sites of one name.
static void alone(void) {
    for (int request = 0; request < 20; request++) handle(request);
    { KTAU_SCOPE("parse"); }
}

MAIN(MODE(serve), MODE(execed), MODE(alone))
