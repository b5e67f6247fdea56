// Has no C library and no loader, so all its system calls are here, from the first instruction.
// link: none
// flags: -static -nostdlib -fno-stack-protector
#include <sys/syscall.h>

static void call(long number, long argument) {
#ifdef __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = argument;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8) : "memory");
#else
    __asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
#endif
}

void _start(void) {
    for (int count = 0; count < 3; count++) call(SYS_getppid, 0);
    call(SYS_exit_group, 0);
}
