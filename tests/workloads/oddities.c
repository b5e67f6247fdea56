// Unusual ways into the kernel, and unusual names.
#include <ktau.h>
#include <setjmp.h>

#include "workload.h"

// Only x86_64 lets a program use both ABIs. In the 64-bit table, this number is semget.
static void compat_calls(void) {
    ktau_start("both abis");
#ifdef __x86_64__
    enum { I386_GETPPID = 64 };
    for (int call = 0; call < 100; call++) {
        long number = I386_GETPPID;
        __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
    }
#endif
    getppids(10);
    ktau_stop("both abis");
}

static void unknown_calls(void) {
    long numbers[] = {-1, 1000, 100000, 0x7fffffff};
    ktau_start("unknown");
    for (size_t index = 0; index < COUNT(numbers); index++) CHECK(syscall(numbers[index]) == -1);
    ktau_stop("unknown");
    WORK("later", 30);
}

static sigjmp_buf landing;

static void escape(int signal) { siglongjmp(landing, signal); }

// These faults begin and never complete, and their handlers never return.
static void bad_addresses(void) {
    signal(SIGSEGV, escape);
    static int attempts;
    ktau_start("bad addresses");
    while (attempts++ < 10) {
        volatile int *volatile nowhere = NULL;
        if (sigsetjmp(landing, 1) == 0) *nowhere = 1;
    }
    ktau_stop("bad addresses");
    int zero = open("/dev/zero", O_RDONLY);
    REGION("bad buffer", CHECK(syscall(SYS_read, zero, NULL, 1) == -1 && errno == EFAULT));
    REGION("later", getppids(30), sleep_ms(50));
}

static void odd_names(void) {
    static char longest[2][4097];
    for (int index = 0; index < 2; index++) {
        memset(longest[index], 'x', 4095);
        longest[index][4095] = 'a' + index;
    }
    const char *names[] = {"quote\"d", "new\nline", "new\tline", "semi;colon", "<&>", "a => b", "a C b",
                           "[{brace}]", "bad\xff", "bad\xfe", " ", longest[0], longest[1]};
    name_thread("\"a\"\n=>\xff<&");
    for (size_t index = 0; index < COUNT(names); index++) WORK(names[index], index + 1);
}

// Names are copied, and are known by their text rather than by their address.
static void reused_buffer(void) {
    char name[16];
    for (int number = 1; number <= 3; number++) {
        snprintf(name, sizeof name, "name %d", number);
        WORK(name, number);
    }
    strcpy(name, "name 1");
    ktau_start(name);
    ktau_stop("name 1");
    REGION("", (void)0);
    ktau_start(NULL);
    ktau_stop(NULL);
}

// Every region is new, so ktau has memory to find and names to copy all the time.
static void new_regions(void) {
    static char names[2000][16];
    for (size_t index = 0; index < COUNT(names); index++) snprintf(names[index], sizeof *names, "new %zu", index);
    ktau_start("parent");
    for (size_t index = 0; index < COUNT(names); index++) REGION(names[index], (void)0);
    ktau_stop("parent");
}

MAIN(MODE(compat_calls), MODE(unknown_calls), MODE(bad_addresses), MODE(odd_names), MODE(reused_buffer),
     MODE(new_regions))
