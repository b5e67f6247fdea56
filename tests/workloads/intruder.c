// Tries what a profiled process must not manage with the memory that ktau shares with it.
#include <ktau.h>

#include "workload.h"

// Calls `visit` for each shared mapping whose name contains `kind`, and returns how many there are.
static int each_mapping(const char *kind, void (*visit)(char *, size_t, int)) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512], access[5], *start, *end; fgets(line, sizeof line, maps);) {
        CHECK(sscanf(line, "%p-%p %4s", (void **)&start, (void **)&end, access) == 3);
        if (access[3] != 's' || !strstr(line, kind)) continue;
        visit(start, end - start, access[1] == 'w');
        count++;
    }
    fclose(maps);
    return count;
}

static void try_to_write(char *start, size_t size, int writable) {
    CHECK(!writable && mprotect(start, size, PROT_READ | PROT_WRITE) != 0);
    int memory = open("/proc/self/mem", O_RDWR);
    CHECK(pwrite(memory, "x", 1, (off_t)start) != 1);
}

static void write_counters(void) {
    WORK("honest", 30);
    say("mappings %d", each_mapping("bpf-map", try_to_write));
}

// Changes anything from a few words to all of them, near the start of the mapping.
static void scribble_on(char *start, size_t size, int writable) {
    long *words = (long *)start, count = (size < 65536 ? size : 65536) / sizeof(long);
    int rarity = 1 << lrand48() % 8;
    for (long index = 0; writable && index < count; index++)
        if (lrand48() % rarity == 0) words[index] = lrand48() % 2 ? lrand48() % 256 : mrand48() * lrand48();
}

// The argument is the number of children, each of which ruins its own call tree in another way.
static void scribble(void) {
    for (int seed = atoi(argument); seed > 0; seed--) {
        pid_t child = fork();
        if (child == 0) {
            for (int call = 0; call < 3; call++) REGION("outer", WORK("inner", 1));
            ktau_start("open");
            srand48(seed);
            _exit(each_mapping("memfd:", scribble_on) == 0);
        }
        reap(child);
    }
    WORK("honest", 30);
}

static void leave_alone(char *start, size_t size, int writable) { (void)start, (void)size, (void)writable; }

// For a copy of this program that is setuid root.
static void privileged(void) {
    WORK("secret", 777);
    say("euid %d mappings %d", geteuid(), each_mapping("bpf-map", leave_alone));
}

MAIN(MODE(write_counters), MODE(scribble), MODE(privileged))
