// Has no C library and no loader, so all its system calls are here, from the first instruction.
// link: none
// flags: -static -nostdlib -fno-stack-protector
#include <sys/syscall.h>

static void call(long number, long argument) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
}

void _start(void) {
    for (int count = 0; count < 3; count++) call(SYS_getppid, 0);
    call(SYS_exit_group, 0);
}
