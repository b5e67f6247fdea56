// flags: -O2
// What a start and a stop cost, beside their floors.
// only: x86_64

#include <ktau.h>
#include <sys/resource.h>

#include "bench.h"

#define CALLS 10000

OPERATION(empty, )
OPERATION(cycles, TWO_CYCLE_READS)
OPERATION(scope, KTAU_SCOPE("scope"))
OPERATION(named, ktau_start("named"); ktau_stop("named"))
OPERATION(rusage, struct rusage usage; getrusage(RUSAGE_THREAD, &usage); getrusage(RUSAGE_THREAD, &usage))

// Ten sites on each of four levels make 10,000 leaf paths, and 11,110 calls.
#define TEN(each, next) \
    each(next, 0) each(next, 1) each(next, 2) each(next, 3) each(next, 4) \
    each(next, 5) each(next, 6) each(next, 7) each(next, 8) each(next, 9)
#define BRANCH(next, number) { KTAU_SCOPE(#next #number); next(); }
OPERATION(twig, TEN(BRANCH, empty))
OPERATION(branch, TEN(BRANCH, twig))
OPERATION(bough, TEN(BRANCH, branch))
OPERATION(trunk, TEN(BRANCH, bough))

static void paths_batch(long count) {
    (void)count;
    trunk();
}

// Two scopes. Which the second is changes every time, so it is never the expected one.
OPERATION(unforeseen, static int turn; KTAU_SCOPE("chooser"); if (turn ^= 1) { KTAU_SCOPE("odd"); } else { KTAU_SCOPE("even"); })

static void plain(void) {
    TIME_IN_TURN(TIMED(empty, CALLS), TIMED(cycles, CALLS), TIMED(scope, CALLS), TIMED(named, CALLS),
                 TIMED(paths, 11110), TIMED(unforeseen, CALLS), TIMED(rusage, CALLS / 100));
}

static volatile int finished;

static void *keep_company(void *unused) {
    while (!finished) cycles_batch(CALLS), named_batch(CALLS);
    return unused;
}

static void threads(void) {
    pthread_t other = start_thread(keep_company, 0);
    TIME_IN_TURN(TIMED(cycles, CALLS), TIMED(scope, CALLS));
    finished = 1;
    join(other);
}

static inline unsigned long long fenced_cycles(void) {
    _mm_lfence();
    unsigned long long now = __rdtsc();
    _mm_lfence();
    return now;
}

// The mean cycles between two fenced readings, of the samples that nothing interrupted.
#define SAMPLE(name, before, ...)                                             \
    do {                                                                      \
        double sum = 0, kept = 0;                                             \
        for (int sample = 0; sample < 100; sample++) {                        \
            before;                                                           \
            unsigned long long start = fenced_cycles(), length;               \
            { __VA_ARGS__; length = fenced_cycles() - start; }                \
            if (length < 2000) sum += length, kept++;                         \
        }                                                                     \
        name[batch] = sum / kept;                                             \
    } while (0)

// One start, timed by itself, since a system call beside it would drown it.
static void after_syscall(void) {
    static double nothing[BATCHES], quiet[BATCHES], noisy[BATCHES];
    KTAU_SCOPE("outer");
    for (int batch = 0; batch < BATCHES; batch++) {
        SAMPLE(nothing, getppid(), );
        SAMPLE(quiet, (getppid(), scope()), KTAU_SCOPE("quiet"));
        SAMPLE(noisy, getppid(), KTAU_SCOPE("noisy"));
    }
    say_quartile("nothing", nothing, BATCHES);
    say_quartile("quiet", quiet, BATCHES);
    say_quartile("noisy", noisy, BATCHES);
}

MAIN(MODE(plain), MODE(threads), MODE(after_syscall))
