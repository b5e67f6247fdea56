// flags: -O2
// Starts and stops in a thread that dies of any system call, allocation or write to a global.
// The last rules out locks.

#include <ktau.h>
#include <stdint.h>

#include "workload.h"

#define ROUNDS 100000

extern char __data_start[], _end[];
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static volatile long allocations;

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }

static void protect_globals(int protection) {
    uintptr_t start = (uintptr_t)__data_start / PAGE * PAGE;
    CHECK(mprotect((void *)start, (uintptr_t)_end - start, protection) == 0);
}

// Every kind of boundary: expected and unexpected, quiet and after a system call.
PROBED static void round_of(long round, const ktau_region *handle, volatile char *calls) {
    KTAU_SCOPE("round");
    if (round % 2) {
        KTAU_SCOPE("odd");
    } else {
        REGION("even", );
    }
    ktau_region_start(handle);
    char before = *calls;
    *calls = SYSCALL_DISPATCH_FILTER_ALLOW;
    getppids(1);
    *calls = before;
    ktau_region_stop(handle);
}

// Unlike a seccomp filter, this ban is unknown to ktau, which therefore behaves as always.
static void under_bans(void (*offence)(void)) {
    const ktau_region *handle = ktau_region_get("handle", NULL, 0, 0);
    volatile char calls = SYSCALL_DISPATCH_FILTER_ALLOW;
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &calls) == 0);
    for (long round = 0; round < 4; round++) round_of(round, handle, &calls);
    protect_globals(PROT_READ);
    calls = SYSCALL_DISPATCH_FILTER_BLOCK;
    for (long round = 4; round < ROUNDS; round++) round_of(round, handle, &calls);
    if (offence) offence();
    calls = SYSCALL_DISPATCH_FILTER_ALLOW;
    protect_globals(PROT_READ | PROT_WRITE);
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0);
}

static void call(void) { getppids(1); }
static void allocate(void) { CHECK(malloc(1) != (void *)allocations); }

static void lawful(void) { under_bans(NULL); }
static void calling(void) { under_bans(call); }
static void allocating(void) { under_bans(allocate); }

MAIN(MODE(lawful), MODE(calling), MODE(allocating))
